//! The examples at the end of commands' help, for those whose own text has none.

use clap::Command;

const EXAMPLES: &str = include_str!("examples.txt");

pub(crate) fn add(command: Command) -> Command {
    let own = EXAMPLES.lines().filter(|line| line.split(' ').next() == Some(command.get_name()));
    let lines: String = own.flat_map(|line| ["\n  inquest ", line]).collect();
    if lines.is_empty() {
        return command;
    }
    let before = command.get_after_help().map(|text| format!("{text}\n\n")).unwrap_or_default();
    command.after_help(format!("{before}Examples:{lines}"))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use crate::Cli;

    #[test]
    fn every_example_is_a_valid_call() {
        let failure = |line: &str| {
            Cli::command().try_get_matches_from(["inquest"].into_iter().chain(line.split(' '))).err()
        };
        let failures: Vec<_> =
            super::EXAMPLES.lines().filter_map(|line| Some(format!("{line}: {}", failure(line)?))).collect();
        assert!(failures.is_empty(), "{}", failures.concat());
    }

    #[test]
    fn every_command_shows_one() {
        for command in Cli::command().get_subcommands().filter(|it| !it.is_hide_set()) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.to_lowercase().contains("example"), "{}", command.get_name());
        }
    }
}
