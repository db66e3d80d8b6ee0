//! Bisects with the user's test, on this machine.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use inquest_commitsearch::{Proof, Trial};
use inquest_commitsearch_engine::{MAX_SNAPSHOT_BYTES, Observation, Range, Ranking, Repository};
use inquest_proto::v1::{TestCommand, Verification};

use crate::output::plain;
use crate::progress::Progress;
use crate::services;

pub(super) fn run(
    repository: &Repository,
    range: &Range,
    ranking: &Ranking,
    test: &TestCommand,
    read_only: &[PathBuf],
) -> Result<Verification> {
    // An interrupt must leave time to remove the commit's files.
    let (stop, interrupted) = (Arc::new(AtomicBool::new(false)), services::interrupted()?);
    let flag = stop.clone();
    tokio::spawn(async move {
        interrupted.await;
        flag.store(true, Ordering::Relaxed);
    });
    let (mut proof, progress) = (Proof::new(range, ranking, "test"), Progress::start());
    while let Some(commit) = proof.next_commit() {
        progress.doing(&format!("testing {}", commit.short()));
        let snapshot = repository.snapshot(commit, MAX_SNAPSHOT_BYTES);
        let checked = snapshot.map(|snapshot| inquest_symex::check(&snapshot.tar_gz, test, read_only, &stop));
        ensure!(!stop.load(Ordering::Relaxed), "interrupted");
        let trial = match checked {
            Ok(Ok(checked)) => Trial::from(checked),
            Ok(Err(failure)) => match Trial::of_failure(failure.into()) {
                Ok(trial) => trial,
                Err(reason) => return Ok(proof.give_up(&reason)),
            },
            Err(error) => Trial::new(Observation::Untestable, &error.to_string()),
        };
        let result = match trial.observation {
            Observation::Fails => "fails".to_owned(),
            Observation::Passes => "passes".to_owned(),
            Observation::Untestable => format!("is skipped: {}", plain(&trial.reason)),
        };
        progress.done(&format!("{} {result}", commit.short()));
        proof.record(commit, trial);
    }
    Ok(proof.finish())
}
