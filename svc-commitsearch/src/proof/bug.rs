//! A reported failure, and the test or reproducer that triggers it.

use std::time::Duration;

use inquest_commitsearch_engine::{CommitId, Repository};
use inquest_proto::v1::{Attachment, GenerateResult, Manifest, Target, TestCommand, TestInput};
use inquest_stacktrace::Trace;

/// A failure and the means to trigger it. At least one of `test` and `reproducer` must be set.
pub struct Bug<'a> {
    pub repository: &'a Repository,
    /// The commit that is reported to fail.
    pub bad: CommitId,
    /// The symptom as text. It may be empty when there is a report.
    pub symptom: &'a str,
    pub report: Option<&'a Trace>,
    pub manifest: Option<Manifest>,
    /// The user's own test, which is run instead of the reproducer.
    pub test: Option<TestCommand>,
    pub reproducer: Option<Reproducer>,
}

/// The result of test generation.
#[derive(Clone)]
pub struct Reproducer {
    /// How test generation built the program.
    pub target: Target,
    pub result: GenerateResult,
    /// The other inputs that crash at the same location, including the reproducer before it was shrunk.
    pub variants: Vec<TestInput>,
    /// Inputs near the reproducer that pass.
    pub passing: Vec<TestInput>,
    /// The user's own inputs.
    pub attachments: Vec<Attachment>,
    /// The time budget of test generation. A challenge gets a fraction of it.
    pub budget: Duration,
    pub random_seed: Option<u64>,
}

impl Reproducer {
    /// The name of the test's file, if the reproducer is a script rather than a program's input.
    pub(crate) fn test_file(&self) -> Option<&str> {
        Some(self.result.test_file.as_str()).filter(|name| !name.is_empty())
    }
}
