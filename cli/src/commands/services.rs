//! `inquest services`.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use inquest_proto::{
    names::id_of,
    v1::{
        ClearDamageRequest, ListServicesRequest, PauseServiceRequest, Replica, ResumeServiceRequest, Service,
        operations_service_client::OperationsServiceClient,
        replica::{RestReason, State},
    },
};
use serde_json::json;

use crate::{
    client::{Client, ServerArgs},
    output::{Output, Table, enum_word, with_numbers},
    progress::Progress,
};

const PATIENCE: Duration = Duration::from_secs(300);
const DAMAGE_NOTE: &str = "damage was found; see `inquest doctor`";
const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
#[command(after_help = "All of these need the administrator's token.")]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Show each replica, and how the work divides
    List,
    /// Have services stop working, and wait until they have. The bus holds their work
    Pause {
        #[arg(required = true, value_name = "SERVICE")]
        services: Vec<String>,
    },
    /// End their pause, and wait until they work
    Resume {
        #[arg(required = true, value_name = "SERVICE")]
        services: Vec<String>,
    },
    /// Remove the notes of damaged files that `inquest doctor` shows, and what was kept of those files
    ClearDamage,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let client = args.server.connect()?;
    let services = match args.verb {
        Verb::List => list(&client).await?,
        Verb::Pause { services } => set_paused(&client, &services, true).await?,
        Verb::Resume { services } => set_paused(&client, &services, false).await?,
        Verb::ClearDamage => {
            client.of(OperationsServiceClient::new).clear_damage(ClearDamageRequest {}).await?;
            list(&client).await?
        }
    };
    out.show(&with_numbers(&json!({ "services": services }))?, || table(&services))
}

pub(super) fn name(service: &str) -> String {
    format!("services/{}", service.trim_start_matches("services/"))
}

pub(super) async fn list(client: &Client) -> Result<Vec<Service>, tonic::Status> {
    Ok(client
        .of(OperationsServiceClient::new)
        .list_services(ListServicesRequest {})
        .await?
        .into_inner()
        .services)
}

/// Returns the services once all their replicas have obeyed.
pub(super) async fn set_paused(client: &Client, services: &[String], pause: bool) -> Result<Vec<Service>> {
    let (names, progress) = (Vec::from_iter(services.iter().map(|it| name(it))), Progress::start());
    progress.doing(&format!("{} {}", if pause { "pausing" } else { "resuming" }, services.join(", ")));
    let (started, mut has_answered) = (Instant::now(), false);
    loop {
        let attempt = async {
            let (mut operations, mut told) = (client.of(OperationsServiceClient::new), Vec::new());
            for name in names.iter().cloned() {
                let service = match pause {
                    true => operations.pause_service(PauseServiceRequest { name }).await?,
                    false => operations.resume_service(ResumeServiceRequest { name }).await?,
                };
                told.push(service.into_inner());
                has_answered = true;
            }
            Ok::<_, tonic::Status>(told)
        };
        let problem = match attempt.await {
            Ok(told) => match disobedience(&told) {
                // Waiting does not help a replica whose data does not fit.
                Some((replica, problem)) if !pause && replica.rest_reason() == RestReason::ResizeNeeded => {
                    bail!(problem)
                }
                Some((_, problem)) => problem,
                None => return Ok(told),
            },
            // The process that answers may be one of those that start anew.
            Err(status) if has_answered && is_passing(&status) => status.message().to_owned(),
            Err(status) => return Err(status.into()),
        };
        if started.elapsed() > PATIENCE {
            bail!(problem);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

pub(super) fn is_passing(status: &tonic::Status) -> bool {
    status.code() == tonic::Code::Unavailable || std::error::Error::source(status).is_some()
}

/// The first replica that is not yet paused or resumed like its service, with a message that says so.
fn disobedience(services: &[Service]) -> Option<(&Replica, String)> {
    services.iter().find_map(|service| {
        let obeys = |replica: &Replica| match service.paused {
            true => replica.rest_reason() == RestReason::Paused,
            false => replica.state() == State::Serving,
        };
        let replica = service.replicas.iter().find(|replica| !obeys(replica))?;
        let state = if replica.problem.is_empty() { "it still works" } else { &replica.problem };
        let message =
            format!("replica {} of {} has not obeyed: {state}", replica.ordinal, id_of(&service.name));
        Some((replica, message))
    })
}

fn table(services: &[Service]) -> Table {
    let mut table =
        Table::new(["service", "replica", "state", "partitions", "handled", "lag", "tasks", "dead", "note"]);
    for (service, it) in
        services.iter().flat_map(|service| service.replicas.iter().map(move |it| (service, it)))
    {
        table.row([
            &id_of(&service.name),
            &it.ordinal,
            &enum_word(it.state().as_str_name()),
            &it.partition_count,
            &it.handled_count,
            &it.lag_count,
            &it.task_count,
            &it.dead_letter_count,
            &if it.problem.is_empty() && !it.damage.is_empty() { DAMAGE_NOTE } else { &it.problem },
        ]);
    }
    table
}
