//! The results of the generated tests without a fix, which the results with a fix are compared to.

use inquest_commitsearch_engine::CommitId;
use inquest_proto::v1::test_result::Outcome;
use inquest_proto::v1::{RegressionFile, TestInput, TestResult};

/// The results of the neighbours without a fix.
pub(super) struct Baseline {
    /// The tests that show the bug at `bad`, starting with the reproducer, followed by the tests that pass there.
    pub(super) tests: Vec<Neighbour>,
    pub(super) failing_count: usize,
    pub(super) is_comparable: bool,
    pub(super) regression_files: Vec<RegressionFile>,
    /// The most recently tested fix, with one result for each test.
    pub(super) latest: Option<(CommitId, Vec<TestResult>)>,
}

#[derive(Clone)]
pub(super) struct Neighbour {
    pub(super) input: TestInput,
    pub(super) at_bad: TestResult,
    /// The test's result at the culprit's parent.
    pub(super) before: Option<TestResult>,
}

impl Neighbour {
    pub(super) fn output_before(&self) -> Option<&str> {
        self.before.as_ref().filter(|it| has_passed(it)).map(|it| it.output.as_str())
    }

    /// Removes from `output` as many lines as the test prints at `bad` before it fails. The last line is always kept,
    /// because it represents everything that was cut from a long output.
    pub(super) fn past_failure<'t>(&self, output: &'t str) -> &'t str {
        output.splitn(self.at_bad.output.lines().count() + 1, '\n').last().unwrap_or_default()
    }
}

pub(super) fn has_passed(result: &TestResult) -> bool {
    result.outcome() == Outcome::Passed
}
