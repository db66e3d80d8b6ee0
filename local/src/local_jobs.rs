//! Runs the jobs of a verification in this process, instead of on a server.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use anyhow::Result;
use inquest_client::Progress;
use inquest_commitsearch::{Halt, JobRunner};
use inquest_proto::v1::{Job, Verification, job};
use inquest_server::process;
use inquest_symex::Builder;

pub(crate) struct LocalJobs<'a> {
    builder: Builder,
    /// Set on SIGINT or SIGTERM. The process does not exit at once, so that the commit's files can be deleted.
    stop: Arc<AtomicBool>,
    progress: &'a dyn Progress,
}

impl<'a> LocalJobs<'a> {
    pub(crate) fn new(builder: Builder, progress: &'a dyn Progress) -> Result<Self> {
        let (stop, interrupted) = (Arc::new(AtomicBool::new(false)), process::interrupted()?);
        let flag = stop.clone();
        tokio::spawn(async move {
            interrupted.await;
            flag.store(true, Ordering::Relaxed);
        });
        progress.activity("building commits and running the test on them");
        Ok(Self { builder, stop, progress })
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}

impl JobRunner for LocalJobs<'_> {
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
        self.progress.commits_tried(so_far);
    }
}
