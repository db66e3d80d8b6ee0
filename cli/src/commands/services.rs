//! `inquest services`: shows, pauses and resumes a server's services.

use anyhow::Result;
use inquest_client::{
    json::enum_word,
    services::{list, set_paused},
};
use inquest_proto::{
    names::id_of,
    v1::{ClearDamageRequest, Service, operations_service_client::OperationsServiceClient},
};
use serde_json::json;

use crate::{
    args::ServerArgs,
    output::{Output, PROGRESS, Table, with_numbers},
};

const DAMAGE_NOTE: &str = "damage was found; see `inquest doctor`";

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
    /// Show the state and the load of every replica
    List,
    /// Pause services, and wait until they have stopped. Their work waits on the bus
    Pause {
        /// The services' names, such as `bucket`
        #[arg(required = true, value_name = "SERVICE")]
        services: Vec<String>,
    },
    /// Resume paused services, and wait until they are running
    Resume {
        /// The services' names, such as `bucket`
        #[arg(required = true, value_name = "SERVICE")]
        services: Vec<String>,
    },
    /// Delete the records of damaged files that `inquest doctor` shows, and the saved copies of those files
    ClearDamage,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let client = args.server.connect()?;
    let services = match args.verb {
        Verb::List => list(&client).await?,
        Verb::Pause { services } => set_paused(&client, &services, true, PROGRESS).await?,
        Verb::Resume { services } => set_paused(&client, &services, false, PROGRESS).await?,
        Verb::ClearDamage => {
            client.service(OperationsServiceClient::new).clear_damage(ClearDamageRequest {}).await?;
            list(&client).await?
        }
    };
    out.show(&with_numbers(&json!({ "services": services }))?, || table(&services))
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
