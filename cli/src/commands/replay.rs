//! `inquest replay`: runs tests in the sandbox, and shows how each run ended.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use console::style;
use inquest_local::replay::{OutcomeKind, Replayed, Tests};
use inquest_stacktrace::{FaultKind, HANG};

use crate::{
    args::RunArgs,
    interrupt::until_interrupted,
    output::{Output, PROGRESS, Table, ignore_closed_stdout, plain, plain_lines},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  inquest replay inquest-out/crashes/4f1c09a2e7b3d580 --binary ./ledger
  inquest replay inquest-out --rev v1.1 --check")]
pub(crate) struct Args {
    #[command(flatten)]
    tests: RunArgs,
    /// Exit with status 1 if any test crashes, hangs or is stopped
    #[arg(long)]
    check: bool,
    /// Also write the tests' coverage to this file, as LCOV. The binary must be instrumented
    #[arg(long, value_name = "FILE")]
    lcov: Option<PathBuf>,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let Args { tests, check, lcov } = args;
    let (paths, settings) = tests.into_parts();
    let tests = Tests::read(&paths, PROGRESS)?;
    let all =
        until_interrupted(move |cancel| tests.replay(&settings, lcov.as_deref(), cancel, PROGRESS)).await??;
    if out.is_json() || all.len() == 1 {
        ignore_closed_stdout(all.iter().try_for_each(|replayed| out.show(replayed, || describe(replayed))))?;
    } else {
        ignore_closed_stdout(out.show(&(), || describe_all(&all)))?;
    }
    let failed = all.iter().filter(|replayed| replayed.exit_code.is_none()).count();
    ensure!(!check || failed == 0, "the program did not exit on {failed} of {} tests", all.len());
    Ok(())
}

fn describe(replayed: &Replayed) -> String {
    let mut text = String::new();
    for (title, stream) in [("Standard output", &replayed.stdout), ("Standard error", &replayed.stderr)] {
        if !stream.trim().is_empty() {
            text += &format!("{}\n{}\n\n", style(title).dim(), plain_lines(stream.trim_end(), "  "));
        }
    }
    let kind = plain(replayed.kind.as_deref().unwrap_or_default());
    text += &match replayed.exit_code {
        Some(code) => format!("The program exited with status {code}; it did not crash.\n"),
        None if replayed.outcome == OutcomeKind::Stopped => format!("The program {kind}.\n"),
        None if kind == HANG => format!("The program {}.\n", style("hangs").red().bold()),
        None => format!("The program crashed: {}\n", style(kind).red().bold()),
    };
    let needs_sanitizer = replayed.recorded_fault.as_ref().is_some_and(FaultKind::needs_sanitizer);
    if let Some(kind) = replayed.exit_code.and(replayed.recorded_kind.as_deref()).filter(|_| needs_sanitizer)
    {
        text +=
            &format!("It once showed a {}, which only a build with AddressSanitizer sees.\n", plain(kind));
    }
    for (depth, frame) in replayed.frames.iter().enumerate() {
        text += &format!("  #{depth} {}\n", plain(&frame.to_string()));
    }
    text
}

/// Summarizes many tests. It lists only the tests that crash now or crashed before.
fn describe_all(all: &[Replayed]) -> String {
    let mut table = Table::new(["test", "before", "now", "in"]);
    let (mut still, mut new, mut fixed) = (0, 0, 0);
    for Replayed { test, kind, recorded_kind, frames, .. } in all {
        match (recorded_kind, kind) {
            (Some(_), Some(_)) => still += 1,
            (None, Some(_)) => new += 1,
            (Some(_), None) => fixed += 1,
            (None, None) => continue,
        }
        let location = frames.first().map(ToString::to_string).unwrap_or_default();
        table.row([
            test,
            &recorded_kind.as_deref().unwrap_or("-"),
            &kind.as_deref().unwrap_or("exits"),
            &location,
        ]);
    }
    match still + new + fixed {
        0 => format!("The program exits on all {} tests.", all.len()),
        _ => format!(
            "{table}\n{} tests. Still crashing: {still}. Newly crashing: {new}. Fixed: {fixed}.",
            all.len()
        ),
    }
}
