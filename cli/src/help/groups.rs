//! Groups the top-level commands by what a user wants to do.

use std::fmt::Write;

use clap::Command;

/// Each group's title and commands, in the order in which the help lists them.
pub(super) const GROUPS: [(&str, &[&str]); 7] = [
    ("Investigate a crash", &["demo", "investigate", "check-fix", "analyze"]),
    (
        "Generate tests, and rank lines or commits",
        &["explore", "replay", "export", "jobs", "localize", "spectra", "suspects", "index"],
    ),
    ("Send reports", &["report", "run", "symbols"]),
    (
        "Triage on a server",
        &["buckets", "stats", "investigations", "sessions", "rules", "notifications", "events", "mcp"],
    ),
    ("Connect programs and builds", &["programs", "builds", "commits", "alerts"]),
    (
        "Run and administer a server",
        &[
            "up",
            "serve",
            "projects",
            "tokens",
            "apply",
            "services",
            "dead-letters",
            "backup",
            "restore",
            "erase",
            "blobs",
        ],
    ),
    ("Set up", &["init", "doctor", "completions"]),
];

/// Replaces clap's single list of commands with a list for each group. clap cannot group subcommands itself, so the
/// lists become part of the help template.
pub(crate) fn with_groups(root: Command) -> Command {
    let (header, literal) = (root.get_styles().get_header(), root.get_styles().get_literal());
    let width = GROUPS.iter().flat_map(|(_, names)| *names).map(|name| name.len()).max().unwrap_or(0);
    let mut template = "{about-with-newline}\n{usage-heading} {usage}\n".to_owned();
    for (title, names) in GROUPS {
        let _ = writeln!(template, "\n{header}{title}:{header:#}");
        for command in names.iter().filter_map(|name| root.find_subcommand(name)) {
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            let _ = writeln!(template, "  {literal}{:width$}{literal:#}  {about}", command.get_name());
        }
    }
    let _ = write!(template, "\n{header}Options:{header:#}\n{{options}}{{after-help}}");
    root.help_template(template)
}
