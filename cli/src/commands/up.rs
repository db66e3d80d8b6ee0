//! `inquest up`.

use anyhow::Result;
use console::style;
use inquest_platform::{Access, Running, ServerConfig};
use inquest_proto::v1::{
    CreateTokenRequest, Token, project_service_client::ProjectServiceClient, token::Scope,
};

use crate::{
    credentials::Credentials,
    output::{Output, plain},
    process::{self, ProcessArgs},
    services::{self, ConsoleSettings, Service, Settings},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    process: ProcessArgs,
    #[command(flatten)]
    settings: Settings,
}

pub(crate) async fn run(mut args: Args, out: Output) -> Result<()> {
    let (telemetry, config) = args.process.begin("inquest")?;
    let data = config.data.clone();
    if args.settings.commit_search.repository_roots.is_empty() {
        args.settings.commit_search.repository_roots.push(".".into());
    }
    let earlier = Credentials::load(&data)?;
    let token = earlier.as_ref().map_or_else(Access::new_secret, |earlier| earlier.token.clone());
    // No other process needs to reach this one.
    let config = ServerConfig { advertise: config.grpc.ip().is_unspecified().then(String::new), ..config };
    let (running, credentials) =
        start(config, args.settings, token, earlier.as_ref().and_then(Credentials::dsn_key)).await?;
    let interrupted = services::interrupted()?;
    out.show(&credentials, || {
        let label = |text| style(text).dim();
        [
            format!("{}", style("Inquest is up.").bold()),
            format!("  {}  {}", label("Console"), running.platform.public_url()),
            format!("  {}  {}", label("gRPC   "), credentials.grpc),
            format!("  {}  {}", label("DSN    "), credentials.dsn),
            format!("  {}  in {}", label("Token  "), plain(&Credentials::path(&data).to_string_lossy())),
            "Send a first report: inquest report crash.txt --program NAME".into(),
        ]
        .join("\n")
    })?;
    process::serve(running, interrupted, telemetry).await
}

/// Starts all services and the console, and saves how to reach them in the data directory.
pub(super) async fn start(
    config: ServerConfig,
    settings: Settings,
    token: String,
    dsn_key: Option<&str>,
) -> Result<(Running, Credentials)> {
    let (data, console) = (config.data.clone(), ConsoleSettings::default());
    let mut all = settings.into_services(&token);
    all.push(Service::Console(console.clone()));
    let running = services::start(config, all).await?;
    let dsn = dsn(&running, &token, dsn_key).await?;
    console.config.default_dsn.get_or_init(|| dsn.clone());
    let credentials =
        Credentials { grpc: running.grpc.to_string(), http: running.http.to_string(), dsn, token };
    credentials.save(&data)?;
    Ok((running, credentials))
}

/// The default project's DSN. Its key lasts from start to start, unless it was revoked.
async fn dsn(running: &Running, admin_token: &str, earlier_key: Option<&str>) -> Result<String> {
    let admin = running.platform.connection_as(admin_token)?;
    let project = services::default_project(admin.clone()).await?;
    let key = match earlier_key {
        Some(key) if running.platform.access().authenticate(key).await.is_ok() => key.to_owned(),
        _ => {
            if earlier_key.is_some() {
                tracing::warn!(
                    "the DSN in credentials.json was revoked, rotated or damaged, so a new one is made"
                );
            }
            let token = Token {
                description: "The DSN".into(),
                scopes: vec![Scope::Ingest.into()],
                ..Token::default()
            };
            // With a request id, this would replace the earlier key, which programs in the field may still use.
            let request =
                CreateTokenRequest { parent: project.name, token: Some(token), ..Default::default() };
            ProjectServiceClient::new(admin).create_token(request).await?.into_inner().secret
        }
    };
    Ok(format!(
        "{}/{}",
        running.platform.public_url().replacen("://", &format!("://{key}@"), 1),
        project.number
    ))
}
