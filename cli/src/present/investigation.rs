//! Prints an investigation's verdict.

use std::path::Path;

use anyhow::Result;
use console::style;
use inquest_client::{
    investigations::reproducer,
    json::{self, SavedFiles, enum_word},
};
use inquest_local::saved::{Saved, script};
use inquest_proto::{
    names::id_of,
    stages::Stage,
    v1::{Investigation, Match, Narrowing, RankedElement, Suspect, TestInput, stage_outcome::Status},
};
use inquest_runtimes::quote;

use super::sections::{SCRIPT_LINES_SHOWN, section, test_rows};
use crate::output::{Output, plain, plain_lines, short_sha};

const LINES_SHOWN: usize = 5;
const COMMITS_SHOWN: usize = 5;
const HUNKS_SHOWN: usize = 2;
const REASONS_SHOWN: usize = 3;
const SOURCE_COLUMNS: usize = 80;

/// Prints the current state of a server's investigation. Its JSON is the API's `Investigation`.
pub(crate) fn show(investigation: &Investigation, out: Output) -> Result<()> {
    out.show(investigation, || render(investigation, None))
}

/// Prints the result of `investigate`, with the files that it saved.
pub(crate) fn show_saved(investigation: &Investigation, saved: Option<&Saved>, out: Output) -> Result<()> {
    let directory = saved.map(|it| it.path.to_string_lossy()).unwrap_or_default();
    let patch = saved.and_then(|it| it.patch.as_deref()).map(Path::to_string_lossy);
    let files = SavedFiles {
        directory: &directory,
        patch: patch.as_deref(),
        replay_command: saved.and_then(|it| it.replay.as_deref()),
        check_command: saved.and_then(|it| it.check.as_deref()),
    };
    out.show(&json::investigation(investigation, &files), || render(investigation, saved))
}

fn render(it: &Investigation, saved: Option<&Saved>) -> String {
    let verdict = it.verdict.clone().unwrap_or_default();
    let headline = match verdict.summary.as_str() {
        "" => format!("Investigation {} is {}.", id_of(&it.name), enum_word(it.state().as_str_name())),
        summary => plain(summary).into_owned(),
    };
    let bug = it.bucket.iter().map(|bucket| plain(&bucket.signature).into_owned()).collect();
    let test_file = script(it).map(|(name, _)| name);
    let input_rows = |input: &TestInput| test_rows(input, test_file.unwrap_or_default());
    let download = format!("inquest investigations download {}", id_of(&it.name));
    let mut input = reproducer(it).and_then(|test| test.input.as_ref()).map(input_rows).unwrap_or_default();
    let generated = it.reproduction.as_ref().and_then(|part| part.tests.as_ref());
    if let Some(similar) = generated.filter(|tests| tests.r#match() == Match::Similar) {
        input.insert(0, format!("causes only a similar crash: {}", plain(&similar.difference)));
    }
    if !input.is_empty() {
        input.push(command_row(saved.and_then(|saved| saved.replay.as_ref()).unwrap_or(&download)));
    }
    // The culprit may show the bug only with another input, which the verification found.
    let further = it.verification.as_ref().and_then(|part| part.further_inputs.last());
    let why = || "this shows the bug at the earlier commits, where the one above does not".to_owned();
    let further = further.map(|input| [input_rows(input), vec![why()]].concat());
    let mut sections = vec![
        style(headline).bold().to_string(),
        section("Bug", bug),
        section(if test_file.is_some() { "Test" } else { "Input" }, input),
        section("Earlier", further.unwrap_or_default()),
        section("Lines", line_rows(&verdict.lines)),
        section("Commits", commit_rows(&verdict.commits, it.narrowing().is_none())),
        section("Cause", it.narrowing().map(cause_rows).unwrap_or_default()),
        section("Fix", fix_rows(it, saved, &download)),
        section("Console", it.console_uri.lines().map(|uri| plain(uri).into_owned()).collect()),
    ];
    if it.verdict.is_none() {
        let ended = Stage::ALL.iter().filter_map(|stage| Some((stage.name(), stage.outcome(it)?)));
        sections.push(section(
            "So far",
            ended.map(|(name, it)| format!("{name}: {}", plain(&it.summary))).collect(),
        ));
    }
    sections.retain(|section| !section.is_empty());
    sections.join("\n\n")
}

fn line_rows(lines: &[RankedElement]) -> Vec<String> {
    let lines = &lines[..lines.len().min(LINES_SHOWN)];
    let location = |line: &RankedElement| format!("{}:{}", plain(&line.file), line.line);
    let width = lines.iter().map(|line| location(line).chars().count()).max().unwrap_or(0);
    let mut rows = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let source = plain(line.source.trim());
        let source = console::truncate_str(&source, SOURCE_COLUMNS, "...");
        let location = style(format!("{:width$}", location(line)));
        rows.push(
            format!("{}  {source}", if index == 0 { location.red().bold() } else { location })
                .trim_end()
                .to_owned(),
        );
        if index == 0 {
            let counts = (line.failing_count > 0).then(|| {
                format!("run by {} failing and {} passing tests", line.failing_count, line.passing_count)
            });
            let evidence: Vec<String> = counts.into_iter().chain(line.reasons.iter().cloned()).collect();
            rows.extend(reason_rows(&evidence));
        }
    }
    rows
}

fn commit_rows(commits: &[Suspect], shows_hunk: bool) -> Vec<String> {
    // Once a commit is verified, the other commits are no longer suspects.
    let shown = if commits.first().is_some_and(|first| first.verified) { 1 } else { COMMITS_SHOWN };
    let mut rows = Vec::new();
    for (index, commit) in commits.iter().take(shown).enumerate() {
        let mark =
            if commit.verified { format!("  {}", style("verified").green().bold()) } else { String::new() };
        let author = style(format!("({})", plain(&commit.author))).dim();
        rows.push(format!(
            "{}  {} {author}{mark}",
            style(short_sha(&commit.sha)).yellow(),
            plain(&commit.subject)
        ));
        if index == 0 {
            rows.extend(reason_rows(&commit.reasons));
            if let Some(hunk) = commit.hunk.as_ref().filter(|hunk| shows_hunk && !hunk.text.is_empty()) {
                rows.push(format!("  {}", style(format!("{}:{}", plain(&hunk.file), hunk.line)).dim()));
                rows.extend(plain_lines(&hunk.text, "").lines().map(diff_row));
            }
        }
    }
    rows
}

fn cause_rows(narrowing: &Narrowing) -> Vec<String> {
    let mut rows = Vec::new();
    for it in narrowing.hunks.iter().filter(|hunk| hunk.decisive).take(HUNKS_SHOWN) {
        rows.push(style(plain(&it.location())).bold().to_string());
        rows.extend(
            it.hunk
                .iter()
                .flat_map(|hunk| plain_lines(&hunk.text, "").lines().map(diff_row).collect::<Vec<_>>()),
        );
    }
    let others = narrowing.positions.len()
        - narrowing.hunks.iter().filter(|hunk| hunk.decisive).count().min(HUNKS_SHOWN);
    rows.extend(
        (others > 0).then(|| style(format!("with {others} more of the commit's hunks")).dim().to_string()),
    );
    rows
}

fn fix_rows(it: &Investigation, saved: Option<&Saved>, download: &str) -> Vec<String> {
    let mut rows = Vec::new();
    let without_patch = it.fix_proposal.iter().filter(|fix| fix.patch.is_empty());
    if without_patch.filter_map(|fix| fix.outcome.as_ref()).any(|it| it.status() == Status::Partial) {
        rows.push("No patch was found.".to_owned());
    }
    if let Some(fix) = it.fix_proposal.as_ref().filter(|fix| !fix.patch.is_empty()) {
        rows.extend(
            [&fix.description, &fix.gives_up]
                .into_iter()
                .filter(|it| !it.is_empty())
                .map(|it| plain(it).into_owned()),
        );
        // A new file in the patch is the regression test, which is already shown above.
        let changes = fix
            .patch
            .split("diff --git ")
            .filter(|file| !file.contains("\n--- /dev/null\n"))
            .flat_map(str::lines);
        let changes: Vec<&str> =
            changes.filter(|line| line.starts_with(['+', '-', '@']) && !line.starts_with("--- a/")).collect();
        rows.extend(changes.iter().take(SCRIPT_LINES_SHOWN).map(|line| diff_row(&plain_lines(line, ""))));
        rows.extend((changes.len() > SCRIPT_LINES_SHOWN).then(|| "  ...".to_owned()));
        let apply =
            saved.and_then(|saved| saved.patch.as_deref()).map(|path| format!("git apply {}", quote(path)));
        rows.push(command_row(apply.as_deref().unwrap_or(download)));
    }
    let on_server = (saved.is_none() && it.verdict.is_some() && it.can_check_fixes())
        .then(|| format!("inquest check-fix {}", id_of(&it.name)));
    if let Some(check) = saved.and_then(|saved| saved.check.clone()).or(on_server) {
        rows.push(format!("Check your own with {}", command_row(&check)));
    }
    rows
}

fn command_row(command: &str) -> String {
    style(plain(command)).cyan().to_string()
}

fn reason_rows(reasons: &[String]) -> impl Iterator<Item = String> {
    reasons.iter().take(REASONS_SHOWN).map(|reason| style(format!("  {}", plain(reason))).dim().to_string())
}

fn diff_row(line: &str) -> String {
    let row = style(format!("  {line}"));
    match line.chars().next() {
        Some('+') => row.green().to_string(),
        Some('-') => row.red().to_string(),
        _ => row.to_string(),
    }
}
