//! The results of the generated tests without a fix, which the results with a fix are compared to.

use inquest_commitsearch_engine::CommitId;
use inquest_proto::v1::test_result::Outcome;
use inquest_proto::v1::{RegressionFile, TestInput, TestResult};

/// What the neighbours do without a fix.
pub(super) struct Baseline {
    /// Those that show the bug at `bad`, the reproducer first, and then those that pass there.
    pub(super) tests: Vec<Neighbour>,
    pub(super) failing_count: usize,
    pub(super) is_comparable: bool,
    pub(super) regression_files: Vec<RegressionFile>,
    /// The fix that was run last, with one result for each test.
    pub(super) latest: Option<(CommitId, Vec<TestResult>)>,
}

#[derive(Clone)]
pub(super) struct Neighbour {
    pub(super) input: TestInput,
    pub(super) at_bad: TestResult,
    /// What it did at the culprit's parent.
    pub(super) before: Option<TestResult>,
}

impl Neighbour {
    pub(super) fn output_before(&self) -> Option<&str> {
        self.before.as_ref().filter(|it| has_passed(it)).map(|it| it.output.as_str())
    }

    /// An output of a failing test, without the lines that it gives at `bad` before it fails. The last line always
    /// stays, since it stands for all that a long output leaves out.
    pub(super) fn past_failure<'t>(&self, output: &'t str) -> &'t str {
        output.splitn(self.at_bad.output.lines().count() + 1, '\n').last().unwrap_or_default()
    }
}

pub(super) fn has_passed(result: &TestResult) -> bool {
    result.outcome() == Outcome::Passed
}
