//! `inquest serve`: runs one service of a cluster.

use anyhow::Result;
use inquest_client::UsageError;
use inquest_platform::{Replica, ServerConfig};
use inquest_server::{Service, default_project, process};
use serde_json::json;

use crate::{
    args::{ProcessArgs, ServiceArgs},
    output::Output,
};

#[derive(clap::Args)]
#[command(
    subcommand_value_name = "SERVICE",
    subcommand_help_heading = "Services",
    after_help = "The services exchange events through NATS, so --nats is required."
)]
pub(crate) struct Args {
    #[command(subcommand)]
    service: ServiceArgs,
    #[command(flatten)]
    process: ProcessArgs,
    /// The address at which the other services reach this replica's gRPC port [default: the address of --grpc]
    #[arg(long, global = true, env = "INQUEST_ADVERTISE", value_name = "HOST:PORT")]
    advertise: Option<String>,
    /// How many replicas the service has: 1 to 8, or 16
    #[arg(long, global = true, env = "INQUEST_REPLICAS", value_name = "N", default_value_t = 1)]
    replicas: u32,
    /// Which replica this is: a number from 0, or a pod's name that ends in that number. It is required if there are
    /// several replicas
    #[arg(long, global = true, env = "INQUEST_ORDINAL", value_name = "N", value_parser = ordinal)]
    ordinal: Option<u32>,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let invalid = |problem: &str| UsageError(problem.into());
    let service = args.service.into_service()?;
    let name = service.name();
    let (telemetry, config) = args.process.start_telemetry(&format!("inquest-{name}"))?;
    config
        .nats
        .as_ref()
        .ok_or_else(|| invalid("name the services' NATS server with --nats or INQUEST_NATS"))?;
    let ordinal = args.ordinal.or((args.replicas == 1).then_some(0));
    let ordinal = ordinal.ok_or_else(|| invalid("say which replica this is with --ordinal"))?;
    let replica = Replica::new(ordinal, args.replicas).map_err(|error| invalid(&error.to_string()))?;
    let admin_token = match &service {
        Service::Ingest { admin_token, .. } => Some(admin_token.clone()),
        _ => None,
    };
    let config = ServerConfig { name: name.into(), replica, advertise: args.advertise, ..config };
    let running = inquest_server::start(config, vec![service]).await?;
    let interrupted = process::interrupted()?;
    if let Some(token) = admin_token.filter(|_| replica.is_first()) {
        default_project(running.platform.connection_as(&token)?).await?;
    }
    out.show(&json!({ "service": name, "grpc": running.grpc, "http": running.http }), || {
        format!("{name} is up: gRPC on {}, HTTP on {}", running.grpc, running.http)
    })?;
    process::serve(running, interrupted, telemetry).await
}

fn ordinal(text: &str) -> Result<u32, &'static str> {
    let last = text
        .trim()
        .rsplit_once('-')
        .filter(|(name, _)| !name.is_empty())
        .map_or(text.trim(), |(_, last)| last);
    last.parse().map_err(|_| "give a number from 0, or a name such as inquest-bucket-2")
}
