//! `inquest serve`.

use anyhow::Result;
use inquest_platform::{Replica, ServerConfig};
use serde_json::json;

use crate::{
    WrongCall,
    output::Output,
    process::{self, ProcessArgs},
    services::{self, Service},
};

/// A short secret could be guessed from its stored hash.
const MIN_ADMIN_TOKEN_BYTES: usize = 24;

#[derive(clap::Args)]
#[command(subcommand_value_name = "SERVICE", subcommand_help_heading = "Services")]
pub(crate) struct Args {
    #[command(subcommand)]
    service: Service,
    #[command(flatten)]
    process: ProcessArgs,
    /// Where the other services reach this one's gRPC [default: the address of --grpc]
    #[arg(long, global = true, env = "INQUEST_ADVERTISE", value_name = "HOST:PORT")]
    advertise: Option<String>,
    /// How many replicas the service has: 1 to 8, or 16
    #[arg(long, global = true, env = "INQUEST_REPLICAS", value_name = "N", default_value_t = 1)]
    replicas: u32,
    /// Which of them this is: a number from 0, or a pod's name that ends in it
    #[arg(long, global = true, env = "INQUEST_ORDINAL", value_name = "N", value_parser = ordinal)]
    ordinal: Option<u32>,
}

pub(crate) async fn run(mut args: Args, out: Output) -> Result<()> {
    let wrong = |problem: &str| WrongCall(problem.into());
    let (name, _) = args.service.identity();
    let (telemetry, config) = args.process.begin(&format!("inquest-{name}"))?;
    config
        .nats
        .as_ref()
        .ok_or_else(|| wrong("name the services' NATS server with --nats or INQUEST_NATS"))?;
    let ordinal = args.ordinal.or((args.replicas == 1).then_some(0));
    let ordinal = ordinal.ok_or_else(|| wrong("say which replica this is with --ordinal"))?;
    let replica = Replica::new(ordinal, args.replicas).map_err(|error| wrong(&error.to_string()))?;
    let mut admin_token = None;
    if let Service::Ingest(settings) = &mut args.service {
        settings.admin_token = settings.admin_token.trim().to_owned();
        if settings.admin_token.len() < MIN_ADMIN_TOKEN_BYTES {
            return Err(wrong(
                "give --admin-token or INQUEST_ADMIN_TOKEN, with 24 or more random characters",
            )
            .into());
        }
        admin_token = Some(settings.admin_token.clone());
    }
    let config = ServerConfig { name: name.into(), replica, advertise: args.advertise, ..config };
    let running = services::start(config, vec![args.service]).await?;
    let interrupted = services::interrupted()?;
    if let Some(token) = admin_token.filter(|_| replica.is_first()) {
        services::default_project(running.platform.connection_as(&token)?).await?;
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
