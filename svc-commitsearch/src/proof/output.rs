//! Compares failures by a test's output, when the output has no stack trace.

use std::collections::HashSet;
use std::sync::LazyLock;

use inquest_proto::v1::CheckResult;
use inquest_stacktrace::{Comparison, FaultKind, Trace, message_pattern};
use regex::Regex;

/// How many of a failure's last error lines another failure must repeat to count as the same.
const MAX_ERROR_LINES: usize = 5;

/// Matches the errors of compilers, loaders and package managers that stop a test before it reaches the program.
static BROKEN_TEST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        r"ModuleNotFoundError|ImportError|No module named|SyntaxError|IndentationError|can't open file",
        r"Cannot find (?:module|package)|ClassNotFoundException|NoClassDefFoundError|cannot load such file",
        r"\[(?:build|setup) failed\]|no required module provides|could not compile|COMPILATION ERROR",
        r"Compilation failed|Could not resolve (?:dependencies|all)|in offline mode|no matching package named",
        r"(?m)^\S+:\d+(?::\d+)?: (?:fatal )?error: |error TS\d+:|undefined reference to|No rule to make target",
        r"error while loading shared libraries|(?m): (?:command )?not found$",
    ])
});
static ERROR_LINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[r"(?i)fail|error|assert|expect|\bwant|\bgot\b|not ok|mismatch|wrong|differ|_test\.go:\d+"])
});
static EXCEPTION: LazyLock<Regex> = LazyLock::new(|| pattern(&[r"\b([A-Z]\w*(?:Error|Exception))\b"]));
/// Matches paths, which are ignored because temporary directories have a different name in each run.
static PATH: LazyLock<Regex> = LazyLock::new(|| pattern(&[r"\S*/\S*"]));

/// A failure without a stack trace.
pub(crate) struct OutputFailure {
    exit_code: i32,
    /// The normalised last error lines, or the last line if there are no error lines.
    error_lines: Vec<String>,
}

impl OutputFailure {
    pub(crate) fn of(check: &CheckResult) -> Self {
        let error_lines = error_lines(&check.log).take(MAX_ERROR_LINES).map(line_pattern).collect();
        Self { exit_code: check.exit_code, error_lines }
    }

    pub(crate) fn compare(&self, check: &CheckResult) -> Comparison {
        let lines: HashSet<String> = check.log.lines().map(line_pattern).collect();
        let has_error_lines = match self.error_lines.is_empty() {
            true => check.log.trim().is_empty(),
            false => self.error_lines.iter().all(|line| lines.contains(line)),
        };
        if check.exit_code == self.exit_code && has_error_lines {
            Comparison::SAME
        } else {
            Comparison::unrelated(describe(check))
        }
    }
}

/// Describes how a run ended, with the most informative line of its output.
pub(crate) fn describe(check: &CheckResult) -> String {
    let line =
        line_with(&check.log, |line| BROKEN_TEST.is_match(line)).or_else(|| error_lines(&check.log).next());
    line.map_or_else(|| check.summary.clone(), |line| format!("{}: {}", check.summary, line.trim()))
}

/// Finds a line which shows that the test could not be compiled or loaded. Returns `None` if that is the reported
/// symptom itself.
pub(crate) fn sign_of_broken_test<'l>(
    log: &'l str,
    symptom: &str,
    report: Option<&Trace>,
) -> Option<&'l str> {
    let reported = report.map(|it| format!("{symptom}\n{}: {}", it.kind, it.message));
    let is_symptom = BROKEN_TEST.is_match(reported.as_deref().unwrap_or(symptom));
    line_with(log, |line| BROKEN_TEST.is_match(line)).filter(|_| !is_symptom)
}

/// Finds a line that names an exception other than an assertion, provided that the log never names the reported
/// exception.
pub(crate) fn other_exception<'l>(log: &'l str, reported: Option<&FaultKind>) -> Option<&'l str> {
    let reported = reported?;
    let is_reported = |name: &str| matches!(reported, FaultKind::Exception(it) if it == name);
    let names = |text: &'l str| EXCEPTION.find_iter(text).map(|found| found.as_str());
    let is_other = |line: &'l str| names(line).any(|name| !name.contains("Assert"));
    line_with(log, is_other).filter(|_| !names(log).any(is_reported))
}

/// The error lines of a log, last first. If there are none, returns only the log's last line.
fn error_lines(log: &str) -> impl Iterator<Item = &str> {
    let has_any = ERROR_LINE.is_match(log);
    let lines = log.lines().rev().filter(|line| !line.trim().is_empty());
    lines.filter(move |line| !has_any || ERROR_LINE.is_match(line)).take(if has_any { usize::MAX } else { 1 })
}

fn line_with<'l>(log: &'l str, has: impl Fn(&'l str) -> bool) -> Option<&'l str> {
    log.lines().find(|line| has(line)).map(str::trim)
}

fn line_pattern(line: &str) -> String {
    message_pattern(&PATH.replace_all(line, ""))
}

fn pattern(alternatives: &[&str]) -> Regex {
    Regex::new(&alternatives.join("|")).expect("the pattern is valid")
}
