//! Bisects an investigation's range with its reproducer, or with the user's test.

use std::collections::HashMap;

use inquest_commitsearch_engine::{CommitId, Range, Repository};
use inquest_platform::{Task, blocking};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::{Investigation, RankedElement, StageOutcome, Verification};
use tonic::Status;

use super::jobs::{SymexJobs, retry_if_temporary};
use super::{KnownBug, evidence};
use crate::proof::{ProofInput, from_outcome, prove};
use crate::{Error, Service};

/// The most lines of the culprit that are listed.
const MAX_LISTED: usize = 50;
/// A line of the culprit is not listed if it scores less than this share of the best line. A header line is an example.
const MIN_LINE_SHARE: f64 = 0.1;
/// The files of this many top suspicious lines count as the code that the failure executes.
const COVERED_LINES: usize = 50;

/// Verifies the culprit. An error means that the task should be retried.
pub(super) async fn run(service: &Service, task: &Task<Investigation>) -> Result<Verification, Status> {
    let investigation = &task.input;
    let program = ProgramName::of(&investigation.name)?;
    let options = investigation.options.clone().unwrap_or_default();
    let known = KnownBug::of(service, investigation).await?;
    if options.test.is_none() && known.reproducer.is_none() {
        let summary =
            "no input reproduces the crash, so no commit is verified; --test proves one with your own test";
        return Ok(from_outcome(StageOutcome::skipped(summary)));
    }
    if investigation
        .commit_ranking
        .as_ref()
        .is_none_or(|ranked| ranked.good.is_empty() || ranked.good == ranked.bad)
    {
        return Ok(from_outcome(StageOutcome::skipped("there is no range of commits to verify")));
    }
    // Rank again, because the event has only the top suspects and bisection needs the weight of every commit.
    let (found, lines) = match evidence::rank_commits(service, &program, investigation).await {
        Ok(ranked) => ranked,
        Err(Error::Platform(error)) => return Err(error.into()),
        Err(error) => return Ok(from_outcome(StageOutcome::failed(error.explain()))),
    };
    let mut jobs = SymexJobs::for_stage(service, task)?;
    let _stop_with_task = jobs.stopped.clone().drop_guard();
    let covered = lines.iter().take(COVERED_LINES).filter(|line| line.failing_count > 0);
    let covered_files = covered.map(|line| line.file.clone()).collect();
    let (verification, failed_call) = blocking(move || {
        let repository = match jobs.service.repositories.open(&found.address) {
            Ok(repository) => repository,
            Err(error) => return (from_outcome(StageOutcome::failed(error.explain())), None),
        };
        let (bug, may_widen) = (known.bug(&repository, found.range.bad), options.good.trim().is_empty());
        let case = ProofInput {
            bug,
            range: found.range,
            ranking: found.ranking,
            may_widen,
            covered_files,
            narrows: true,
        };
        let (mut verification, range) = prove(case, &mut jobs);
        if jobs.failed_call.is_none() {
            jobs.cancel_speculative();
        }
        if let Some(culprit) = verification.culprit.as_ref().and_then(|it| CommitId::from_hex(&it.sha)) {
            verification.culprit_lines = culprit_lines(&repository, &range, &lines, culprit);
        }
        (verification, jobs.failed_call)
    })
    .await;
    retry_if_temporary(task, failed_call).map(|()| verification)
}

/// The suspicious lines that the culprit is responsible for, in ranked order.
fn culprit_lines(
    repository: &Repository,
    range: &Range,
    lines: &[RankedElement],
    culprit: CommitId,
) -> Vec<RankedElement> {
    let changed = repository.lines_changed_by(range, culprit).unwrap_or_else(|error| {
        tracing::warn!(%error, "the culprit's lines are unknown");
        Vec::new()
    });
    let changed: HashMap<_, _> =
        changed.iter().map(|line| ((line.file.as_str(), line.line), line.beside_removal)).collect();
    let explain = |line: &RankedElement| {
        let beside_removal = *changed.get(&(line.file.as_str(), line.line))?;
        let action = if beside_removal { "removed code next to" } else { "wrote" };
        let mut line = line.clone();
        line.reasons.insert(0, format!("the culprit, {}, {action} this line", culprit.short()));
        Some(line)
    };
    let mut lines: Vec<RankedElement> = lines.iter().filter_map(explain).take(MAX_LISTED).collect();
    let least = lines.first().map_or(0.0, |first| first.score * MIN_LINE_SHARE);
    lines.retain(|line| line.score >= least);
    lines
}
