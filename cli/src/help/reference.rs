//! Renders the command reference, `docs/reference/commands.md`, from clap's definitions.

use clap::{Arg, Args, Command};

use super::{examples, groups::GROUPS};
use crate::args::{ProcessArgs, ServerArgs};

const INTRODUCTION: &str = "\
# Commands

<!-- Generated from the help texts. To update it, run: UPDATE_EXPECT=1 cargo test -p inquest -->

This page lists every command with its options. `inquest help COMMAND` prints the same help.
A `TIME` is a number with a unit, such as `90s`, `5m` or `7d`. An option takes precedence over its environment variable.
";

/// Options that many commands share, and that the reference lists only once.
struct SharedOptions {
    title: &'static str,
    introduction: &'static str,
    command: Command,
}

pub(super) fn render(mut root: Command) -> String {
    root.build();
    let shared = [
        SharedOptions::of::<ServerArgs>(
            "Connection options",
            "Every command that calls a server takes these options.",
        ),
        SharedOptions::of::<ProcessArgs>(
            "Server process options",
            "`inquest up` and `inquest serve` take these options.",
        ),
    ];
    let mut blocks = vec![INTRODUCTION.trim_end().to_owned()];
    let link = |name: &&str| format!("[`{name}`](#inquest-{name})");
    let row = |(title, names): (&str, &[&str])| {
        format!("| {title} | {} |", names.iter().map(link).collect::<Vec<_>>().join(", "))
    };
    blocks.push(format!("| Group | Commands |\n|---|---|\n{}", GROUPS.map(row).join("\n")));
    blocks.extend(after_help(&root).into_iter().skip(1));
    blocks.push("Every command takes this option:".to_owned());
    blocks.extend(table(&own_arguments(&root, None)));
    for (title, names) in GROUPS {
        blocks.push(format!("## {title}"));
        for name in names {
            section(root.find_subcommand(name).expect("the command exists"), &root, &shared, &mut blocks);
        }
    }
    blocks.push("## Shared options".to_owned());
    for SharedOptions { title, introduction, command } in &shared {
        blocks.extend([format!("### {title}"), (*introduction).to_owned()]);
        blocks.extend(table(&own_arguments(command, None)));
    }
    blocks.join("\n\n") + "\n"
}

impl SharedOptions {
    fn of<A: Args>(title: &'static str, introduction: &'static str) -> Self {
        let mut command = A::augment_args(Command::new("shared"));
        command.build();
        Self { title, introduction, command }
    }

    /// Removes these options from `arguments` if it has all of them, and returns whether it did.
    fn remove_from(&self, arguments: &mut Vec<&Arg>) -> bool {
        let shared = own_arguments(&self.command, None);
        let has_all = shared.iter().all(|one| arguments.iter().any(|it| it.get_id() == one.get_id()));
        arguments.retain(|it| !has_all || shared.iter().all(|one| it.get_id() != one.get_id()));
        has_all
    }
}

/// Appends the Markdown blocks for a command and its subcommands.
fn section(command: &Command, parent: &Command, shared: &[SharedOptions], blocks: &mut Vec<String>) {
    let name = command.get_bin_name().expect("the command is built");
    let about = command.get_about().unwrap_or_else(|| panic!("{name} has no description"));
    let usage = command.clone().render_usage().to_string().replace("Usage: ", "").replace("\n       ", "\n");
    blocks.extend([format!("### {name}"), sentence(&about.to_string()), format!("```text\n{usage}\n```")]);

    let (mut arguments, mut links) = (own_arguments(command, Some(parent)), Vec::new());
    for options in shared.iter().filter(|options| options.remove_from(&mut arguments)) {
        links.push(format!("the [{}](#{})", options.title.to_lowercase(), anchor(options.title)));
    }
    blocks.extend(table(&arguments));
    let subcommands: Vec<_> =
        command.get_subcommands().filter(|it| !it.is_hide_set() && it.get_name() != "help").collect();
    if let Some(parent) = parent.get_bin_name().filter(|name| name.contains(' ')) {
        links.push(format!("the options of [`{parent}`](#{})", anchor(parent)));
    }
    if !links.is_empty() {
        blocks.push(format!(
            "It {}takes {}.",
            if arguments.is_empty() { "" } else { "also " },
            links.join(" and ")
        ));
    }
    // A command with subcommands repeats their examples, which the reference shows with each subcommand.
    blocks.extend(
        after_help(command)
            .into_iter()
            .take_while(|block| subcommands.is_empty() || block != examples::HEADING),
    );
    for subcommand in subcommands {
        section(subcommand, command, shared, blocks);
    }
}

/// Returns a command's visible arguments, without `--help`, `--version` and the options that it inherits.
fn own_arguments<'c>(command: &'c Command, parent: Option<&Command>) -> Vec<&'c Arg> {
    use clap::ArgAction::{Help, Version};
    let is_inherited = |argument: &Arg| {
        let mut of_parent = parent.into_iter().flat_map(Command::get_arguments);
        argument.is_global_set() && of_parent.any(|it| it.get_id() == argument.get_id())
    };
    let mut arguments: Vec<_> = command.get_arguments().collect();
    arguments
        .retain(|it| !it.is_hide_set() && !is_inherited(it) && !matches!(it.get_action(), Help | Version));
    arguments.sort_by_key(|it| !it.is_positional());
    arguments
}

fn table(arguments: &[&Arg]) -> Option<String> {
    let row = |argument: &&Arg| {
        let short = argument.get_short().map(|short| format!("`-{short}`, ")).unwrap_or_default();
        format!("\n| {short}`{argument}` | {} |", describe(argument).replace('|', "\\|"))
    };
    (!arguments.is_empty()).then(|| {
        "| Argument | Description |\n|---|---|".to_owned() + &arguments.iter().map(row).collect::<String>()
    })
}

/// Returns an argument's help, followed by its values, its default, its aliases and its variable.
fn describe(argument: &Arg) -> String {
    let help = argument.get_help().unwrap_or_else(|| panic!("{argument} has no help")).to_string();
    // A default that clap cannot know is written at the end of the help, in the form in which clap shows its own.
    let (help, written_default) = match help.split_once(" [default: ") {
        Some((help, default)) => (help, Some(escape(default.trim_end_matches(']')))),
        None => (help.as_str(), None),
    };
    let mut parts = vec![sentence(help)];
    let mut add = |title: &str, separator: &str, items: Vec<String>| {
        parts.extend((!items.is_empty()).then(|| format!("{title}: {}.", items.join(separator))));
    };
    if argument.get_action().takes_values() {
        let values = argument.get_possible_values();
        let separator = if values.iter().any(|value| value.get_help().is_some()) { ",<br>" } else { ", " };
        let value = |value: &clap::builder::PossibleValue| match value.get_help() {
            Some(help) => format!("`{}` ({})", value.get_name(), escape(&help.to_string())),
            None => format!("`{}`", value.get_name()),
        };
        add("Values", separator, values.iter().filter(|it| !it.is_hide_set()).map(value).collect());
        let defaults = argument.get_default_values().iter().filter(|_| !argument.is_hide_default_value_set());
        add(
            "Default",
            ", ",
            defaults.map(|it| format!("`{}`", it.display())).chain(written_default).collect(),
        );
    }
    add(
        "Separator for several values",
        "",
        argument.get_value_delimiter().iter().map(|it| format!("`{it}`")).collect(),
    );
    add(
        "Alias",
        ", ",
        argument.get_visible_aliases().iter().flatten().map(|it| format!("`--{it}`")).collect(),
    );
    add("Variable", ", ", argument.get_env().iter().map(|it| format!("`{}`", it.display())).collect());
    parts.join(" ")
}

/// Converts the text after a command's options to Markdown blocks. Indented lines become code.
fn after_help(command: &Command) -> Vec<String> {
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let mut blocks = Vec::new();
    for paragraph in text.split_terminator("\n\n") {
        let lines: Vec<_> = paragraph.lines().collect();
        for run in lines.chunk_by(|a, b| a.starts_with("  ") == b.starts_with("  ")) {
            blocks.push(match run[0].starts_with("  ") {
                true => format!(
                    "```text\n{}```",
                    run.iter().flat_map(|line| [&line[2..], "\n"]).collect::<String>()
                ),
                false => escape(&run.join(" ")),
            });
        }
    }
    blocks
}

fn sentence(help: &str) -> String {
    escape(help.trim_end_matches('.')) + "."
}

/// Escapes Markdown's special characters outside of code spans, and sets options such as `--bad` as code.
fn escape(text: &str) -> String {
    let word = |word: &str| {
        let option = word.trim_end_matches(['.', ',', ';', ':']);
        match option.starts_with("--") {
            true => format!("`{option}`{}", &word[option.len()..]),
            false => word.replace('<', "\\<").replace('*', "\\*").replace('~', "\\~").replace('$', "\\$"),
        }
    };
    let part = |(index, part): (usize, &str)| match index % 2 {
        0 => part.split(' ').map(word).collect::<Vec<_>>().join(" "),
        _ => part.to_owned(),
    };
    text.split('`').enumerate().map(part).collect::<Vec<_>>().join("`")
}

fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(' ', "-")
}
