//! Progress of a running investigation.

use std::time::Duration;

use anyhow::{Result, bail};
use console::style;
use inquest_proto::{
    names::ProgramName,
    stages::Stage,
    v1::{
        GetJobRequest, Investigation, StageOutcome, WatchInvestigationRequest, investigation::State,
        investigation_service_client::InvestigationServiceClient, job, stage_outcome::Status,
        symex_service_client::SymexServiceClient,
    },
};

use super::StepPrinter;
use crate::{
    client::Client,
    output::{plain, plain_lines},
    progress::Progress,
};

const JOB_POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Follows an investigation to its end, with progress on standard error.
pub(crate) async fn follow(client: &Client, name: &str) -> Result<Investigation> {
    let progress = Progress::start();
    let request = WatchInvestigationRequest { name: name.into(), ..Default::default() };
    let mut changes =
        client.of(InvestigationServiceClient::new).watch_investigation(request).await?.into_inner();
    let (mut investigation, mut shown) = (Investigation::default(), 0);
    let mut steps = StepPrinter::default();
    let mut poll = tokio::time::interval(JOB_POLL_INTERVAL);
    loop {
        tokio::select! {
            change = changes.message() => match change? {
                Some(changed) => investigation = changed,
                None => bail!("the server ended the watch before the investigation finished"),
            },
            _ = poll.tick(), if shown == 0 => {
                if let Some(activity) = generation_activity(client, &investigation).await {
                    progress.doing(&activity);
                }
                continue;
            }
        }
        for stage in &Stage::ALL[shown..] {
            if let (Stage::Verification, Some(so_far)) = (stage, investigation.latest_verification()) {
                steps.print_new(so_far, &progress);
            }
            let Some(outcome) = stage.outcome(&investigation) else {
                progress.doing(stage.activity());
                break;
            };
            // A proof that holds has compared the test's output already.
            let is_proof = *stage == Stage::Verification && outcome.status() == Status::Succeeded;
            let detail = if is_proof { String::new() } else { outcome.detail.clone() };
            progress.done(&stage_line(stage.name(), &StageOutcome { detail, ..outcome.clone() }));
            shown += 1;
        }
        if investigation.state() != State::Running {
            progress.done("");
            progress.clear();
            return Ok(investigation);
        }
    }
}

/// One finished stage, for standard error.
pub(crate) fn stage_line(name: &str, outcome: &StageOutcome) -> String {
    let mark = match outcome.status() {
        Status::Succeeded => style("✓").green(),
        Status::Partial => style("~").yellow(),
        Status::Failed => style("✗").red(),
        Status::Skipped | Status::Unspecified => style("-").dim(),
    };
    let line = format!("{} {name:<8} {}", mark.for_stderr(), plain(&outcome.summary));
    match outcome.detail.trim() {
        "" => line,
        detail => format!("{line}\n{}", style(plain_lines(detail, "           ")).dim().for_stderr()),
    }
}

async fn generation_activity(client: &Client, investigation: &Investigation) -> Option<String> {
    let (program, id) = ProgramName::parse_child(&investigation.name, "investigations").ok()?;
    let request = GetJobRequest { name: program.child("jobs", &id) };
    let job = client.of(SymexServiceClient::new).get_job(request).await.ok()?.into_inner();
    match (job.state(), job.progress) {
        (job::State::Queued, _) => Some("waiting for a worker".into()),
        (job::State::Building, _) => Some("building the program".into()),
        (job::State::Running, Some(now)) => {
            Some(format!("{}: {} runs, {} tests", now.activity, now.run_count, now.test_count))
        }
        _ => None,
    }
}
