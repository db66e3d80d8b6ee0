//! The interface through which a proof has commits built and run.

use inquest_commitsearch_engine::CommitId;
use inquest_proto::v1::{Blob, Job, Verification, job};

/// Builds and runs commits for a proof.
pub trait JobRunner {
    /// Runs a job on a commit's snapshot. Within one proof, equal keys identify the same job.
    fn run(&mut self, key: &str, snapshot: Vec<u8>, job: Job) -> Result<job::Result, Halt>;

    /// How many jobs could run in addition to the next one without delaying other work.
    fn spare_workers(&mut self) -> usize {
        0
    }

    /// Starts a job whose result [`JobRunner::run`] may request later.
    fn start(&mut self, _key: &str, _snapshot: Vec<u8>, _job: Job) {}

    /// Whether jobs run in an image that was built from the bad revision.
    fn has_builds_image(&self) -> bool {
        false
    }

    /// Selects the image for the following jobs. Returns false, and changes nothing, if there is no such image.
    fn use_image(&mut self, _image: ImageChoice) -> bool {
        false
    }

    /// Stores a snapshot that a later job can refer to. Returns `None` if this runner does not support that.
    fn store(&mut self, _snapshot: Vec<u8>) -> Option<Blob> {
        None
    }

    /// Reports the commits that have been tested so far.
    fn progress(&mut self, so_far: &Verification);
}

/// Why a proof cannot continue.
#[derive(Debug)]
pub enum Halt {
    OutOfTime,
    Interrupted,
    /// The proof has reached its limit on jobs, commits or inputs.
    TooLong,
    /// No commit can be tested, for example because the worker has no sandbox.
    Refused(String),
}

impl From<inquest_commitsearch_engine::Error> for Halt {
    fn from(error: inquest_commitsearch_engine::Error) -> Self {
        Self::Refused(error.to_string())
    }
}

/// The image in which jobs run.
#[derive(Default)]
pub enum ImageChoice {
    /// The image of the build that failed.
    #[default]
    Reported,
    /// The image of the build that failed, without the files that it adds to the application's source.
    WithoutOwnFiles,
    /// The image of an earlier build, with that build's commit and source snapshot.
    OfBuild(CommitId, Vec<u8>),
}
