//! `inquest up`.

use std::{net::SocketAddr, path::PathBuf};

use anyhow::Result;
use console::style;
use inquest_platform::{Access, Running, ServerConfig, telemetry::Telemetry};
use inquest_proto::v1::{
    CreateTokenRequest, Token, project_service_client::ProjectServiceClient, token::Scope,
};

use crate::{
    client::DEFAULT_GRPC,
    credentials::{self, Credentials},
    output::{Output, plain},
    services::{self, DEFAULT_HTTP, Settings},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder for all data [default: ~/.local/share/inquest]
    #[arg(long, env = "INQUEST_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// Where to serve gRPC; port 0 picks a free one
    #[arg(long, env = "INQUEST_GRPC", value_name = "ADDR", default_value = DEFAULT_GRPC, value_parser = services::address)]
    grpc: SocketAddr,
    /// Where to serve HTTP; port 0 picks a free one
    #[arg(long, env = "INQUEST_HTTP", value_name = "ADDR", default_value = DEFAULT_HTTP, value_parser = services::address)]
    http: SocketAddr,
    /// Use this NATS server, with JetStream, in place of the embedded bus
    #[arg(long, env = "INQUEST_NATS", value_name = "URL", hide_env_values = true)]
    nats: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

pub(crate) async fn run(mut args: Args, out: Output) -> Result<()> {
    let telemetry = Telemetry::start("inquest", services::SERVER_LOG)?;
    let interrupted = services::interrupted()?;
    let data = credentials::data_folder(args.data)?;
    if args.settings.commit_search.repository_roots.is_empty() {
        args.settings.commit_search.repository_roots.push(".".into());
    }
    let earlier = Credentials::load(&data)?;
    let token = earlier.as_ref().map_or_else(Access::new_secret, |earlier| earlier.token.clone());
    let config = ServerConfig {
        grpc: args.grpc,
        http: args.http,
        nats: args.nats,
        // No other process needs to reach this one.
        advertise: Some(args.grpc.to_string()),
        ..ServerConfig::embedded(&data)
    };
    let running = services::start(config, args.settings.into_services(&token)).await?;

    let dsn = dsn(&running, &token, earlier.as_ref().and_then(Credentials::dsn_key)).await?;
    let credentials =
        Credentials { grpc: running.grpc.to_string(), http: running.http.to_string(), dsn, token };
    credentials.save(&data)?;
    out.show(&credentials, || {
        let label = |text| style(text).dim();
        [
            format!("{}", style("Inquest is up.").bold()),
            format!("  {}  {}", label("gRPC "), credentials.grpc),
            format!("  {}  {}", label("HTTP "), credentials.http),
            format!("  {}  {}", label("DSN  "), credentials.dsn),
            format!("  {}  in {}", label("Token"), plain(&Credentials::path(&data).to_string_lossy())),
            "Send a first report: inquest report crash.txt --program NAME".into(),
        ]
        .join("\n")
    })?;
    let ended = services::serve_until(interrupted, running).await;
    telemetry.stop().await;
    ended
}

/// The default project's DSN. Its key lasts from start to start, unless it was revoked.
async fn dsn(running: &Running, admin_token: &str, earlier_key: Option<&str>) -> Result<String> {
    let admin = inquest_platform::connect(&running.grpc.to_string(), admin_token)?;
    let project = services::default_project(admin.clone()).await?;
    let key = match earlier_key {
        Some(key) if running.platform.access().authenticate(key).await.is_ok() => key.to_owned(),
        _ => {
            let token = Token {
                description: "The DSN".into(),
                scopes: vec![Scope::Ingest.into()],
                ..Token::default()
            };
            let request =
                CreateTokenRequest { parent: project.name, token: Some(token), request_id: "dsn".into() };
            ProjectServiceClient::new(admin).create_token(request).await?.into_inner().secret
        }
    };
    Ok(format!("http://{key}@{}/{}", running.http, project.number))
}
