//! `inquest serve`.

use std::{net::SocketAddr, path::PathBuf};

use anyhow::Result;
use inquest_platform::{ServerConfig, telemetry::Telemetry};
use serde_json::json;

use crate::{
    WrongCall,
    client::DEFAULT_GRPC,
    credentials,
    output::Output,
    services::{self, DEFAULT_HTTP, Service},
};

/// A short secret could be guessed from its stored hash.
const MIN_ADMIN_TOKEN_BYTES: usize = 24;

#[derive(clap::Args)]
#[command(subcommand_value_name = "SERVICE", subcommand_help_heading = "Services")]
pub(crate) struct Args {
    #[command(subcommand)]
    service: Service,
    /// The NATS server, with JetStream, that the five services share
    #[arg(long, global = true, env = "INQUEST_NATS", value_name = "URL", hide_env_values = true)]
    nats: Option<String>,
    /// The folder for this service's database [default: ~/.local/share/inquest]
    #[arg(long, global = true, env = "INQUEST_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// Where to serve gRPC; port 0 picks a free one
    #[arg(long, global = true, env = "INQUEST_GRPC", value_name = "ADDR", default_value = DEFAULT_GRPC, value_parser = services::address)]
    grpc: SocketAddr,
    /// Where to serve HTTP; port 0 picks a free one
    #[arg(long, global = true, env = "INQUEST_HTTP", value_name = "ADDR", default_value = DEFAULT_HTTP, value_parser = services::address)]
    http: SocketAddr,
    /// Where the other services reach this one's gRPC [default: the address of --grpc]
    #[arg(long, global = true, env = "INQUEST_ADVERTISE", value_name = "HOST:PORT")]
    advertise: Option<String>,
}

pub(crate) async fn run(mut args: Args, out: Output) -> Result<()> {
    let no_nats = || WrongCall("name the services' NATS server with --nats or INQUEST_NATS".into());
    let nats = args.nats.ok_or_else(no_nats)?;
    let mut admin_token = None;
    if let Service::Ingest(settings) = &mut args.service {
        settings.admin_token = settings.admin_token.trim().to_owned();
        if settings.admin_token.len() < MIN_ADMIN_TOKEN_BYTES {
            let problem = "the administrator's token is too short: give 24 or more random characters";
            return Err(WrongCall(problem.into()).into());
        }
        admin_token = Some(settings.admin_token.clone());
    }
    let name = args.service.name();
    let telemetry = Telemetry::start(&format!("inquest-{name}"), services::SERVER_LOG)?;
    let interrupted = services::interrupted()?;
    let config = ServerConfig {
        name: name.into(),
        data: credentials::data_folder(args.data)?,
        grpc: args.grpc,
        http: args.http,
        nats: Some(nats),
        advertise: args.advertise,
    };
    let running = services::start(config, vec![args.service]).await?;
    if let Some(token) = &admin_token {
        services::default_project(inquest_platform::connect(&running.grpc.to_string(), token)?).await?;
    }
    out.show(&json!({ "service": name, "grpc": running.grpc, "http": running.http }), || {
        format!("{name} is up: gRPC on {}, HTTP on {}", running.grpc, running.http)
    })?;
    let ended = services::serve_until(interrupted, running).await;
    telemetry.stop().await;
    ended
}
