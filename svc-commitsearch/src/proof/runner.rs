//! The interface through which a proof has commits built and run.

use inquest_commitsearch_engine::CommitId;
use inquest_proto::v1::{Blob, Job, Verification, job};

/// Builds and runs commits for a proof.
pub trait JobRunner {
    /// Carries out the job on a commit's snapshot. The same `key` within one proof means the same job.
    fn run(&mut self, key: &str, snapshot: Vec<u8>, job: Job) -> Result<job::Result, Halt>;

    /// How many jobs could run beside the next one, and keep nobody else waiting.
    fn spare_workers(&mut self) -> usize {
        0
    }

    /// Begins a job that [`JobRunner::run`] may ask for later.
    fn start(&mut self, _key: &str, _snapshot: Vec<u8>, _job: Job) {}

    /// Whether jobs run in an image that was made from the bad revision.
    fn has_builds_image(&self) -> bool {
        false
    }

    /// Chooses the image for the next jobs. False if there is no such image, and nothing has changed.
    fn use_image(&mut self, _image: ImageChoice) -> bool {
        false
    }

    /// Stores a snapshot for a later job to name. Nothing if jobs cannot name one.
    fn store(&mut self, _snapshot: Vec<u8>) -> Option<Blob> {
        None
    }

    /// Tells of the commits that have been tried so far.
    fn progress(&mut self, so_far: &Verification);
}

/// Why a proof cannot go on.
#[derive(Debug)]
pub enum Halt {
    OutOfTime,
    Interrupted,
    /// The proof has used up its jobs or its commits.
    TooLong,
    /// No commit can be tried, as when the worker lacks a sandbox.
    Refused(String),
}

/// The image in which jobs run.
#[derive(Default)]
pub enum ImageChoice {
    /// That of the build which failed.
    #[default]
    Reported,
    /// The same, without the files that it adds to the application's source.
    WithoutOwnFiles,
    /// That of an earlier build, which was made from this commit and this source.
    OfBuild(CommitId, Vec<u8>),
}
