//! Follows investigations and fix checks while a server runs them.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use inquest_proto::{
    names::ProgramName,
    stages::Stage,
    v1::{
        CheckFixRequest, FixCheck, FixCheckStep, GetInvestigationRequest, GetJobRequest, Investigation,
        StageOutcome, Test, WatchInvestigationRequest, fix_check, fix_service_client::FixServiceClient,
        investigation::State, investigation_service_client::InvestigationServiceClient, job,
        stage_outcome::Status, symex_service_client::SymexServiceClient,
    },
};

use crate::{Client, Progress};

const JOB_POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Returns the investigation with this id or full name. `program` narrows the search for an id.
pub async fn get(client: &Client, program: Option<&str>, id: &str) -> Result<Investigation> {
    let request = GetInvestigationRequest { name: client.name(program, "investigations", id)? };
    Ok(client.service(InvestigationServiceClient::new).get_investigation(request).await?.into_inner())
}

/// Returns the generated test that triggers the investigation's failure, if one was found.
pub fn reproducer(investigation: &Investigation) -> Option<&Test> {
    investigation.reproduction.as_ref()?.tests.as_ref()?.reproducer.as_ref()
}

/// Waits until an investigation ends, and reports each stage to `progress`.
pub async fn follow(client: &Client, name: &str, progress: &dyn Progress) -> Result<Investigation> {
    let request = WatchInvestigationRequest { name: name.into(), ..Default::default() };
    let mut changes =
        client.service(InvestigationServiceClient::new).watch_investigation(request).await?.into_inner();
    let (mut investigation, mut ended_stages) = (Investigation::default(), 0);
    let mut poll = tokio::time::interval(JOB_POLL_INTERVAL);
    loop {
        tokio::select! {
            change = changes.message() => match change? {
                Some(changed) => investigation = changed,
                None => bail!("the server ended the watch before the investigation finished"),
            },
            _ = poll.tick(), if ended_stages == 0 => {
                if let Some(activity) = generation_activity(client, &investigation).await {
                    progress.activity(&activity);
                }
                continue;
            }
        }
        for stage in &Stage::ALL[ended_stages..] {
            if let (Stage::Verification, Some(so_far)) = (stage, investigation.latest_verification()) {
                progress.commits_tried(so_far);
            }
            let Some(outcome) = stage.outcome(&investigation) else {
                progress.activity(stage.activity());
                break;
            };
            // A successful verification has already compared the test's output with the report, so the output is
            // omitted.
            let is_verified = *stage == Stage::Verification && outcome.status() == Status::Succeeded;
            let detail = if is_verified { String::new() } else { outcome.detail.clone() };
            progress.stage_ended(stage.name(), &StageOutcome { detail, ..outcome.clone() });
            ended_stages += 1;
        }
        if investigation.state() != State::Running {
            return Ok(investigation);
        }
    }
}

/// Describes what the investigation's test generation job is doing.
async fn generation_activity(client: &Client, investigation: &Investigation) -> Option<String> {
    let (program, id) = ProgramName::parse_child(&investigation.name, "investigations").ok()?;
    let request = GetJobRequest { name: program.child("jobs", &id) };
    let job = client.service(SymexServiceClient::new).get_job(request).await.ok()?.into_inner();
    match (job.state(), job.progress) {
        (job::State::Queued, _) => Some("waiting for a worker".into()),
        (job::State::Building, _) => Some("building the program".into()),
        (job::State::Running, Some(now)) => {
            Some(format!("{}: {} runs, {} tests", now.activity, now.run_count, now.test_count))
        }
        _ => None,
    }
}

/// Has the server check a fix, and calls `on_step` as each check ends.
pub async fn check_fix(
    client: &Client,
    request: CheckFixRequest,
    mut on_step: impl FnMut(&FixCheckStep),
) -> Result<FixCheck> {
    let mut checks = client.service(FixServiceClient::new).check_fix(request).await?.into_inner();
    let mut reported = 0;
    loop {
        let check = checks.message().await?.context("the server stopped before the checks ended")?;
        check.steps.iter().skip(std::mem::replace(&mut reported, check.steps.len())).for_each(&mut on_step);
        if check.result() != fix_check::Result::Unspecified {
            return Ok(check);
        }
    }
}
