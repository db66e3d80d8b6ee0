//! Shows progress on standard error: a spinner on a terminal, and only the lasting lines anywhere else.
//!
//! The state is global because there is only one standard error, and everything that prints must hide the spinner
//! first.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    sync::Mutex,
    time::{Duration, Instant},
};

use console::style;
use indicatif::{ProgressBar, ProgressStyle};
use inquest_client::Progress;
use inquest_platform::lock;
use inquest_proto::{
    stages::Stage,
    v1::{StageOutcome, Verification, VerificationStep, stage_outcome::Status, verification_step},
};

use super::text::{plain, plain_lines, short_sha};

/// The receiver of progress that commands pass to the libraries.
pub(crate) const PROGRESS: &dyn Progress = &Stderr;

/// Without a terminal, a status is first printed after this time, and then at doubling intervals.
const FIRST_STATUS_DELAY: Duration = Duration::from_secs(2);
const MAX_STATUS_INTERVAL: Duration = Duration::from_secs(60);
const SUBJECT_COLUMNS: usize = 40;

/// The spinner, from the first activity until [`clear`].
static SPINNER: Mutex<Option<Spinner>> = Mutex::new(None);
/// The result that was last printed for each commit of a verification.
static PRINTED_COMMITS: Mutex<BTreeMap<String, verification_step::Result>> = Mutex::new(BTreeMap::new());

struct Stderr;

struct Spinner {
    bar: ProgressBar,
    first_status: Option<Instant>,
    /// How long after the first status the next one is printed as a line.
    next_status_line: Duration,
}

impl Spinner {
    fn start() -> Self {
        let style = ProgressStyle::with_template("{spinner:.cyan} {elapsed:>3.dim} {wide_msg}");
        let bar =
            ProgressBar::new_spinner().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        bar.enable_steady_tick(Duration::from_millis(120));
        Self { bar, first_status: None, next_status_line: FIRST_STATUS_DELAY }
    }
}

impl Progress for Stderr {
    fn activity(&self, text: &str) {
        lock(&SPINNER).get_or_insert_with(Spinner::start).bar.set_message(plain(text).into_owned());
    }

    fn status(&self, text: &str) {
        let mut spinner = lock(&SPINNER);
        let spinner = spinner.get_or_insert_with(Spinner::start);
        spinner.bar.set_message(plain(text).into_owned());
        let elapsed = spinner.first_status.get_or_insert_with(Instant::now).elapsed();
        if spinner.bar.is_hidden() && elapsed >= spinner.next_status_line {
            write_line(&format!("{:>5} s  {}", elapsed.as_secs(), plain(text)));
            spinner.next_status_line = elapsed + elapsed.min(MAX_STATUS_INTERVAL);
        }
    }

    fn note(&self, text: &str) {
        print_line(&plain(text));
    }

    fn stage_ended(&self, name: &str, outcome: &StageOutcome) {
        print_line(&stage_line(name, outcome));
    }

    /// Prints a line when a commit is first tried, and again if further runs change its result.
    fn commits_tried(&self, so_far: &Verification) {
        let mut printed = lock(&PRINTED_COMMITS);
        if printed.is_empty() && !so_far.steps.is_empty() {
            print_line(&format!("  {:<8} trying commits", Stage::Verification.name()));
        }
        for step in &so_far.steps {
            if printed.insert(step.sha.clone(), step.result()) != Some(step.result()) {
                let subject = console::truncate_str(&step.subject, SUBJECT_COLUMNS, "...");
                let line = format!("{:11}{} ({subject}) {}", "", short_sha(&step.sha), result_in_words(step));
                print_line(&style(plain(&line)).dim().for_stderr().to_string());
            }
        }
    }
}

/// Prints a lasting line above the spinner. Users' data in it must already be sanitized.
pub(crate) fn print_line(line: &str) {
    match &*lock(&SPINNER) {
        Some(spinner) => spinner.bar.suspend(|| write_line(line)),
        None => write_line(line),
    }
}

/// Removes the spinner. The next activity starts a new one.
pub(crate) fn clear() {
    if let Some(spinner) = lock(&SPINNER).take() {
        spinner.bar.finish_and_clear();
    }
}

fn write_line(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

fn stage_line(name: &str, outcome: &StageOutcome) -> String {
    let mark = match outcome.status() {
        Status::Succeeded => style("✓").green(),
        Status::Partial => style("~").yellow(),
        Status::Failed => style("✗").red(),
        Status::Skipped | Status::Unspecified => style("-").dim(),
    };
    let line = format!("{} {name:<8} {}", mark.for_stderr(), plain(&outcome.summary));
    match outcome.detail.trim() {
        "" => line,
        detail => format!("{line}\n{}", style(plain_lines(detail, "           ")).dim().for_stderr()),
    }
}

fn result_in_words(step: &VerificationStep) -> String {
    match step.result() {
        verification_step::Result::Passes => "passes".to_owned(),
        verification_step::Result::Fails if step.failure_count == step.run_count => "fails".to_owned(),
        verification_step::Result::Fails => {
            format!("fails in {} of {} runs", step.failure_count, step.run_count)
        }
        _ => format!("is skipped: {}", step.reason),
    }
}
