//! A reported failure, and the test or reproducer that triggers it.

use std::time::Duration;

use inquest_commitsearch_engine::{CommitId, Repository};
use inquest_proto::v1::{Attachment, GenerateResult, Manifest, Target, TestCommand, TestInput};
use inquest_stacktrace::Trace;

/// A failure, and what shows it. It needs a test or a reproducer.
pub struct Bug<'a> {
    pub repository: &'a Repository,
    /// The commit that is reported to fail.
    pub bad: CommitId,
    /// The symptom as text. It may be empty when there is a report.
    pub symptom: &'a str,
    pub report: Option<&'a Trace>,
    pub manifest: Option<Manifest>,
    /// The user's own test. It takes the place of the reproducer.
    pub test: Option<TestCommand>,
    pub reproducer: Option<Reproducer>,
}

/// What test generation has found.
#[derive(Clone)]
pub struct Reproducer {
    /// How it built the program.
    pub target: Target,
    pub result: GenerateResult,
    /// The other inputs that crash in the same place, the one before shrinking among them.
    pub variants: Vec<TestInput>,
    /// Inputs near the reproducer that pass.
    pub passing: Vec<TestInput>,
    /// The user's own inputs.
    pub attachments: Vec<Attachment>,
    /// The time that it had, of which a challenge gets a part.
    pub budget: Duration,
    pub random_seed: Option<u64>,
}

impl Reproducer {
    /// The name of the test's file, if it is a script and no input of a program.
    pub(crate) fn test_file(&self) -> Option<&str> {
        Some(self.result.test_file.as_str()).filter(|name| !name.is_empty())
    }
}
