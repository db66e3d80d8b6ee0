//! Lists, pauses and resumes the services of a server.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use inquest_proto::{
    names::id_of,
    v1::{
        ListServicesRequest, PauseServiceRequest, Replica, ResumeServiceRequest, Service,
        operations_service_client::OperationsServiceClient,
        replica::{RestReason, State},
    },
};

use crate::{Client, Progress};

/// How long to wait for all replicas to pause or resume.
const TIMEOUT: Duration = Duration::from_secs(300);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Returns a service's resource name. `service` is an id or already a resource name.
pub fn name(service: &str) -> String {
    format!("services/{}", service.trim_start_matches("services/"))
}

/// Returns all services with their replicas.
pub async fn list(client: &Client) -> Result<Vec<Service>, tonic::Status> {
    Ok(client
        .service(OperationsServiceClient::new)
        .list_services(ListServicesRequest {})
        .await?
        .into_inner()
        .services)
}

/// Pauses or resumes services, and returns them once all their replicas have done so.
pub async fn set_paused(
    client: &Client,
    services: &[String],
    pause: bool,
    progress: &dyn Progress,
) -> Result<Vec<Service>> {
    let names = Vec::from_iter(services.iter().map(|it| name(it)));
    progress.activity(&format!("{} {}", if pause { "pausing" } else { "resuming" }, services.join(", ")));
    let (started, mut has_answered) = (Instant::now(), false);
    loop {
        let attempt = async {
            let (mut operations, mut updated) = (client.service(OperationsServiceClient::new), Vec::new());
            for name in names.iter().cloned() {
                let service = match pause {
                    true => operations.pause_service(PauseServiceRequest { name }).await?,
                    false => operations.resume_service(ResumeServiceRequest { name }).await?,
                };
                updated.push(service.into_inner());
                has_answered = true;
            }
            Ok::<_, tonic::Status>(updated)
        };
        let problem = match attempt.await {
            Ok(updated) => match lagging_replica(&updated) {
                // A replica whose data was written for another number of replicas will never resume.
                Some((replica, problem)) if !pause && replica.rest_reason() == RestReason::ResizeNeeded => {
                    bail!(problem)
                }
                Some((_, problem)) => problem,
                None => return Ok(updated),
            },
            // The process that receives these calls may itself be restarting.
            Err(status) if has_answered && is_retryable(&status) => status.message().to_owned(),
            Err(status) => return Err(status.into()),
        };
        if started.elapsed() > TIMEOUT {
            bail!(problem);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

fn is_retryable(status: &tonic::Status) -> bool {
    status.code() == tonic::Code::Unavailable || std::error::Error::source(status).is_some()
}

/// Returns the first replica that has not yet paused or resumed with its service, and a message about it.
fn lagging_replica(services: &[Service]) -> Option<(&Replica, String)> {
    services.iter().find_map(|service| {
        let is_done = |replica: &Replica| match service.paused {
            true => replica.rest_reason() == RestReason::Paused,
            false => replica.state() == State::Serving,
        };
        let replica = service.replicas.iter().find(|replica| !is_done(replica))?;
        let state = if replica.problem.is_empty() { "it is still running" } else { &replica.problem };
        let verb = if service.paused { "paused" } else { "resumed" };
        let message =
            format!("replica {} of {} has not {verb}: {state}", replica.ordinal, id_of(&service.name));
        Some((replica, message))
    })
}
