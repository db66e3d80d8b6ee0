//! A test case and its outcome, as a results file reports them.

/// One run of a test.
#[derive(Debug, Default)]
pub(super) struct Case {
    pub(super) class: String,
    pub(super) name: String,
    pub(super) outcome: TestStatus,
    /// The text of the failure, which usually includes a stack.
    pub(super) failure: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum TestStatus {
    #[default]
    Passed,
    Failed,
    /// The test both failed and passed, so it is unknown which outcome its coverage belongs to.
    Flaky,
    Skipped,
}

impl Case {
    pub(super) fn full_name(&self) -> String {
        if self.class.is_empty() || self.class == self.name {
            self.name.clone()
        } else {
            format!("{}.{}", self.class, self.name)
        }
    }
}
