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
    services::{self, DEFAULT_HTTP, Service, Settings},
};

/// A short secret could be guessed from its stored hash.
const MIN_ADMIN_TOKEN_BYTES: usize = 24;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The service to run
    service: Service,
    /// The NATS server, with JetStream, that the five services share
    #[arg(long, env = "INQUEST_NATS", value_name = "URL", hide_env_values = true)]
    nats: String,
    /// The folder for this service's database [default: ~/.local/share/inquest]
    #[arg(long, env = "INQUEST_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// Where to serve gRPC; port 0 picks a free one
    #[arg(long, env = "INQUEST_GRPC", value_name = "ADDR", default_value = DEFAULT_GRPC, value_parser = services::address)]
    grpc: SocketAddr,
    /// Where to serve HTTP; port 0 picks a free one
    #[arg(long, env = "INQUEST_HTTP", value_name = "ADDR", default_value = DEFAULT_HTTP, value_parser = services::address)]
    http: SocketAddr,
    /// Where the other services reach this one's gRPC [default: the address of --grpc]
    #[arg(long, env = "INQUEST_ADVERTISE", value_name = "HOST:PORT")]
    advertise: Option<String>,
    /// The administrator's token, a random text of 24 or more characters; ingest needs it
    #[arg(long, env = "INQUEST_ADMIN_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    admin_token: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let admin_token = match (args.service, args.admin_token.as_deref().map(str::trim)) {
        (Service::Ingest, Some(token)) if token.len() >= MIN_ADMIN_TOKEN_BYTES => Some(token),
        (Service::Ingest, _) => {
            let problem = "ingest needs the administrator's token: set INQUEST_ADMIN_TOKEN to 24 or more random characters";
            return Err(WrongCall(problem.into()).into());
        }
        _ => None,
    };
    let name = format!("{:?}", args.service).to_lowercase();
    let telemetry = Telemetry::start(&format!("inquest-{name}"), services::SERVER_LOG)?;
    let interrupted = services::interrupted()?;
    let config = ServerConfig {
        name: name.clone(),
        data: credentials::data_folder(args.data)?,
        grpc: args.grpc,
        http: args.http,
        nats: Some(args.nats),
        advertise: args.advertise,
    };
    let running = services::start(config, &[args.service], &args.settings, admin_token).await?;
    if let Some(token) = admin_token {
        services::default_project(inquest_platform::connect(&running.grpc.to_string(), token)?).await?;
    }
    out.show(&json!({ "service": name, "grpc": running.grpc, "http": running.http }), || {
        format!("{name} is up: gRPC on {}, HTTP on {}", running.grpc, running.http)
    })?;
    let ended = services::serve_until(interrupted, running).await;
    telemetry.stop().await;
    ended
}
