//! Appends examples to the help of each command.

use clap::Command;

/// One example per line, without the leading `inquest`.
pub(super) const EXAMPLES: &str = include_str!("examples.txt");
pub(super) const HEADING: &str = "Examples:";

/// Gives every command the examples that start with its name, unless its own help already has examples.
pub(crate) fn with_examples(root: Command) -> Command {
    root.mut_subcommands(|command| add(command, ""))
}

/// `parents` has the names of the enclosing commands, each followed by a space.
fn add(command: Command, parents: &str) -> Command {
    let prefix = format!("{parents}{} ", command.get_name());
    let command = command.mut_subcommands(|inner| add(inner, &prefix));
    let own = EXAMPLES.lines().filter(|line| format!("{line} ").starts_with(&prefix));
    let lines: String = own.flat_map(|line| ["\n  inquest ", line]).collect();
    let before = command.get_after_help().map(|text| format!("{text}\n\n")).unwrap_or_default();
    if lines.is_empty() || before.contains(HEADING) {
        return command;
    }
    command.after_help(format!("{before}{HEADING}{lines}"))
}
