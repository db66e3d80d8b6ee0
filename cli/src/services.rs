//! Puts services into a server, for `up`, `serve` and the commands that run one of their own.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result};
use inquest_platform::{Role, Running, Server, ServerConfig, TokenRecord};
use inquest_proto::v1::{CreateProjectRequest, Project, project_service_client::ProjectServiceClient};
use tokio::signal::unix::{SignalKind, signal};

use crate::client::DEFAULT_PROJECT;

pub(crate) const DEFAULT_HTTP: &str = "127.0.0.1:7421";
pub(crate) const SERVER_LOG: &str = "warn,inquest=info";

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Service {
    Ingest,
    Bucket,
    Symex,
    Localize,
    Commitsearch,
}

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Services")]
pub(crate) struct Settings {
    /// A folder below which programs' repositories may be read; repeat it for more [default: for
    /// `up`, the current folder]
    #[arg(long = "repositories", env = "INQUEST_REPOSITORIES", value_name = "DIR", value_delimiter = ':')]
    pub(crate) repository_roots: Vec<PathBuf>,
    /// How many investigations may open by themselves in a project each hour; 0 for none
    #[arg(long, env = "INQUEST_INVESTIGATIONS_PER_HOUR", value_name = "N", default_value_t = 20)]
    pub(crate) investigations_per_hour: u32,
    /// An investigation's time for generating tests
    #[arg(long, env = "INQUEST_BUDGET", default_value = "60s", value_parser = budget)]
    pub(crate) budget: Duration,
    /// How many programs to generate tests for at once
    #[arg(long, env = "INQUEST_WORKERS", value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    pub(crate) workers: u16,
    /// How many cores to use for each of them
    #[arg(long, env = "INQUEST_JOBS", value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    pub(crate) jobs: u16,
}

/// Reads a time for generating tests, such as `90s` or `5m`.
pub(crate) fn budget(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(1)..=Duration::from_secs(24 * 3600);
    let budget = humantime::parse_duration(text).ok().filter(|budget| allowed.contains(budget));
    budget.ok_or_else(|| "give a time above zero and up to 24h, with its unit, such as 90s or 5m".into())
}

/// Reads an address to listen on.
pub(crate) fn address(text: &str) -> Result<SocketAddr, String> {
    let found = text.to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| "give HOST:PORT, such as 127.0.0.1:7420".into())
}

/// Starts a server with these services. `admin_token` becomes the administrator's only token.
pub(crate) async fn start(
    config: ServerConfig,
    services: &[Service],
    settings: &Settings,
    admin_token: Option<&str>,
) -> Result<Running> {
    let repository_roots: Vec<PathBuf> = (settings.repository_roots.iter())
        .map(|root| {
            root.canonicalize().with_context(|| format!("cannot use {} for repositories", root.display()))
        })
        .collect::<Result<_>>()?;
    let mut server = Server::bind(config).await?;
    if let Some(token) = admin_token {
        server
            .platform()
            .access()
            .install(token, &TokenRecord::global("administrator", Role::Administrator))
            .await?;
    }
    for service in services {
        match service {
            Service::Ingest => inquest_ingest::start(&mut server),
            Service::Bucket => inquest_bucket::start(
                &mut server,
                inquest_bucket::Config {
                    investigations_per_hour: settings.investigations_per_hour,
                    budget: settings.budget,
                    ..Default::default()
                },
            ),
            Service::Symex => inquest_symex::start(
                &mut server,
                inquest_symex::Config {
                    workers: settings.workers.into(),
                    threads: settings.jobs.into(),
                    ..Default::default()
                },
            ),
            Service::Localize => inquest_localize::start(&mut server, inquest_localize::Config::default()),
            Service::Commitsearch => inquest_commitsearch::start(
                &mut server,
                inquest_commitsearch::Config { repository_roots: repository_roots.clone() },
            ),
        }?;
    }
    Ok(server.serve().await?)
}

/// Makes the project `default` at a first start, and returns it at every start.
pub(crate) async fn default_project(admin: inquest_platform::Connection) -> Result<Project> {
    let request =
        CreateProjectRequest { project_id: DEFAULT_PROJECT.into(), request_id: "first start".into() };
    Ok(ProjectServiceClient::new(admin).create_project(request).await?.into_inner())
}

/// Completes at Ctrl-C or SIGTERM. From this call on, neither ends the process by itself.
pub(crate) fn interrupted() -> Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Serves until the process is interrupted or a part fails.
pub(crate) async fn serve_until(interrupted: impl Future<Output = ()>, running: Running) -> Result<()> {
    running.platform.stopping().run_until_cancelled(interrupted).await;
    Ok(running.shutdown().await?)
}
