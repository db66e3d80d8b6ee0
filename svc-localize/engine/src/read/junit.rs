//! Reads test outcomes from JUnit XML. The outcomes come from the test cases, since the totals are often wrong.

use std::collections::HashMap;

use super::case::{Case, TestStatus};
use super::xml::{self, Node};
use super::{Coverage, ReadError, TextFile};
use crate::spectra::{MAX_TESTS, check_limit};

/// How much of a failure's text is kept. Its stack starts within this many bytes.
const MAX_FAILURE_BYTES: usize = 32 << 10;

pub(super) fn read(text: TextFile, coverage: &mut Coverage) -> Result<(), ReadError> {
    let path = text.path.clone();
    let (mut case, mut is_in_failure) = (None::<Case>, false);
    // Where the cases of the latest suite begin, how many tests it claims, and whether pytest wrote it.
    let (mut suite, mut claimed, mut is_pytest) = (coverage.cases.len(), None, false);
    let is_complete = xml::walk(text, |node| {
        match (node, &mut case) {
            (Node::Open("testsuites" | "testsuite", attributes), _) => {
                (suite, claimed) = (coverage.cases.len(), attributes.number("tests"));
                is_pytest |= ["pytest", "pytest tests"].contains(&attributes.text("name").as_str());
            }
            (Node::Close("testsuite"), _) => {
                let cases = &mut coverage.cases[suite..];
                let last_attempts: HashMap<String, usize> =
                    cases.iter().map(Case::full_name).zip(0..).collect();
                if is_pytest || claimed == Some(last_attempts.len() as f64) {
                    fail_earlier_attempts(cases, &last_attempts);
                }
                suite = coverage.cases.len();
            }
            (Node::Open("testcase", attributes), _) => {
                let is_off = ["notrun", "disabled", "skipped"].contains(&attributes.text("status").as_str());
                let outcome = if is_off { TestStatus::Skipped } else { TestStatus::Passed };
                let (class, name) = (attributes.text("classname"), attributes.text("name"));
                case = Some(Case {
                    class: class.trim().into(),
                    name: name.trim().into(),
                    outcome,
                    failure: String::new(),
                });
            }
            (Node::Open("failure" | "error", _), Some(case)) => {
                (case.outcome, is_in_failure) = (TestStatus::Failed, true)
            }
            (Node::Close("failure" | "error"), _) => is_in_failure = false,
            (Node::Text(text), Some(case)) if is_in_failure => {
                let room = MAX_FAILURE_BYTES.saturating_sub(case.failure.len());
                case.failure.push_str(&text[..text.floor_char_boundary(room)]);
            }
            (Node::Open(name, _), Some(case)) if case.outcome != TestStatus::Failed => match name {
                "flakyFailure" | "flakyError" | "rerunFailure" | "rerunError" | "rerun" => {
                    case.outcome = TestStatus::Flaky
                }
                "skipped" => case.outcome = TestStatus::Skipped,
                _ => {}
            },
            (Node::Close("testcase"), _) => {
                coverage.cases.extend(case.take());
                check_limit(coverage.cases.len(), MAX_TESTS, "tests")?;
            }
            _ => {}
        }
        Ok(())
    })?;
    if !is_complete {
        coverage.warn(super::text::truncation_warning(&path));
    }
    Ok(())
}

/// pytest-rerunfailures leaves an empty case for each attempt that failed and was run again. Such a case looks
/// like a pass, but the suite counts the test once. Only the last attempt has its real outcome.
fn fail_earlier_attempts(cases: &mut [Case], last_attempts: &HashMap<String, usize>) {
    for position in 0..cases.len() {
        let last = last_attempts[&cases[position].full_name()];
        if position < last && cases[position].outcome == TestStatus::Passed {
            cases[position].outcome = TestStatus::Failed;
        }
    }
}
