//! Carries out a proof's jobs in this process, with progress on standard error.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use inquest_commitsearch::{Halt, JobRunner};
use inquest_proto::v1::{Job, Verification, job};
use inquest_symex::Builder;

use crate::progress::Progress;
use crate::services;
use crate::verdict::StepPrinter;

pub(super) struct LocalJobs {
    builder: Builder,
    /// An interrupt must leave time to remove the commit's files.
    stop: Arc<AtomicBool>,
    progress: Progress,
    steps: StepPrinter,
}

impl LocalJobs {
    pub(super) fn new(builder: Builder) -> Result<Self> {
        let (stop, interrupted) = (Arc::new(AtomicBool::new(false)), services::interrupted()?);
        let flag = stop.clone();
        tokio::spawn(async move {
            interrupted.await;
            flag.store(true, Ordering::Relaxed);
        });
        let progress = Progress::start();
        progress.doing("building commits and running the test on them");
        Ok(Self { builder, stop, progress, steps: StepPrinter::default() })
    }

    /// Ends the progress. Returns whether the user interrupted the proof.
    pub(super) fn finish(self) -> bool {
        self.progress.clear();
        self.stop.load(Ordering::Relaxed)
    }
}

impl JobRunner for LocalJobs {
    fn run(&mut self, _: &str, snapshot: Vec<u8>, job: Job) -> Result<job::Result, Halt> {
        let (Some(target), Some(job::Work::Check(test))) = (&job.target, &job.work) else {
            return Err(Halt::Refused("only a test can be run without a server".to_owned()));
        };
        let checked =
            inquest_symex::check(&self.builder, &snapshot, target, test, job.round_count, &self.stop);
        if self.stop.load(Ordering::Relaxed) {
            return Err(Halt::Interrupted);
        }
        Ok(checked.map_or_else(|failure| job::Result::Failure(failure.into()), job::Result::Checked))
    }

    fn progress(&mut self, so_far: &Verification) {
        self.steps.print_new(so_far, &self.progress);
    }
}
