//! Tests of the help. `UPDATE_EXPECT=1 cargo test -p inquest` rewrites the snapshots and the command reference.

use clap::Command;
use expect_test::expect_file;

use super::{examples, groups::GROUPS, reference};
use crate::cli::definition;

const COLUMNS: usize = 100;

fn visible_commands() -> Vec<Command> {
    definition().get_subcommands().filter(|it| !it.is_hide_set()).cloned().collect()
}

/// Returns what `inquest ARGUMENTS` prints, regardless of the terminal and the environment.
fn printed_help(arguments: &[&str]) -> String {
    let root =
        definition().term_width(COLUMNS).mut_subcommands(|it| it.mut_args(|it| it.hide_env_values(true)));
    root.try_get_matches_from([&["inquest"], arguments].concat()).unwrap_err().to_string()
}

#[test]
fn the_definition_is_consistent() {
    definition().debug_assert();
}

#[test]
fn every_visible_command_is_in_exactly_one_group() {
    let mut grouped: Vec<_> = GROUPS.iter().flat_map(|(_, names)| *names).copied().collect();
    let mut visible: Vec<_> = visible_commands().iter().map(|it| it.get_name().to_owned()).collect();
    grouped.sort_unstable();
    visible.sort_unstable();
    assert_eq!(grouped, visible);
}

#[test]
fn every_example_is_a_valid_call() {
    for line in examples::EXAMPLES.lines() {
        let parsed = definition().try_get_matches_from(["inquest"].into_iter().chain(line.split(' ')));
        assert_eq!(parsed.err().map(|error| error.to_string()), None, "{line}");
    }
}

#[test]
fn every_command_has_examples() {
    for command in visible_commands() {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        assert!(help.contains(examples::HEADING), "{}", command.get_name());
    }
}

#[test]
fn the_top_level_help_matches_its_snapshot() {
    let help = printed_help(&["--help"]);
    expect_file!["snapshots/inquest.txt"].assert_eq(&help);
    assert_eq!(printed_help(&["help"]), help);
    // clap does not wrap the lists of commands, so each description must fit on its line.
    assert_eq!(help.lines().find(|line| line.len() > COLUMNS), None);
}

#[test]
fn the_help_of_investigate_matches_its_snapshot() {
    let help = printed_help(&["investigate", "--help"]);
    expect_file!["snapshots/investigate.txt"].assert_eq(&help);
    assert_eq!(printed_help(&["help", "investigate"]), help);
}

#[test]
fn the_command_reference_is_up_to_date() {
    expect_file!["../../../docs/reference/commands.md"].assert_eq(&reference::render(definition()));
}
