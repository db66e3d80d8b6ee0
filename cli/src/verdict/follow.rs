//! Progress of a running investigation.

use std::time::Duration;

use anyhow::{Result, bail};
use console::style;
use inquest_proto::{
    names::ProgramName,
    v1::{
        GetJobRequest, Investigation, StageOutcome, WatchInvestigationRequest, investigation::State,
        investigation_service_client::InvestigationServiceClient, job, stage_outcome::Status,
        symex_service_client::SymexServiceClient,
    },
};

use crate::{
    client::Client,
    output::{plain, plain_lines},
    progress::Progress,
};

const JOB_POLL_INTERVAL: Duration = Duration::from_millis(500);

/// A stage's short name, what it does while it runs, and how it ended if it has.
pub(super) struct Stage<'a> {
    pub(super) name: &'static str,
    activity: &'static str,
    pub(super) outcome: Option<&'a StageOutcome>,
}

pub(super) fn stages(it: &Investigation) -> [Stage<'_>; 5] {
    macro_rules! stage {
        ($name:literal, $activity:literal, $part:ident) => {
            Stage {
                name: $name,
                activity: $activity,
                outcome: it.$part.as_ref().and_then(|part| part.outcome.as_ref()),
            }
        };
    }
    [
        stage!("input", "looking for an input that crashes it", reproduction),
        stage!("spectra", "collecting line spectra", spectra_collection),
        stage!("lines", "ranking lines", localization),
        stage!("commits", "ranking commits", commit_ranking),
        stage!("proof", "building commits and running the reproducer on them", verification),
    ]
}

/// Follows an investigation to its end, with progress on standard error.
pub(crate) async fn follow(client: &Client, name: &str) -> Result<Investigation> {
    let progress = Progress::start();
    let request = WatchInvestigationRequest { name: name.into() };
    let mut changes =
        client.of(InvestigationServiceClient::new).watch_investigation(request).await?.into_inner();
    let (mut investigation, mut shown) = (Investigation::default(), 0);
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
        for stage in &stages(&investigation)[shown..] {
            let Some(outcome) = stage.outcome else {
                progress.doing(stage.activity);
                break;
            };
            progress.done(&stage_line(stage.name, outcome));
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
