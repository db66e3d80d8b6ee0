//! Puts services into a server, for `up`, `serve` and the commands that run one of their own.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result};
use inquest_commitsearch::{DEFAULT_HISTORY, PROJECT_PLACEHOLDER};
use inquest_platform::{Engine, Role, Running, Server, ServerConfig, TokenRecord, outbound::Host};
use inquest_proto::v1::{CreateProjectRequest, Project, project_service_client::ProjectServiceClient};
use inquest_runtimes::{Downloads, RegistryHost};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    client::DEFAULT_PROJECT,
    kubernetes::JobSettings,
    outbound::{MailSettings, OutboundSettings},
    read_only::ReadOnly,
    retention::RetentionSettings,
};

/// A service with its own settings.
#[derive(Clone, clap::Subcommand)]
pub(crate) enum Service {
    /// Take reports, and keep projects and tokens
    Ingest(IngestSettings),
    /// Group reports into buckets, and open and finish investigations
    Bucket {
        #[command(flatten)]
        settings: BucketSettings,
        #[command(flatten)]
        outbound: OutboundSettings,
    },
    /// Build programs, and generate and run tests
    Symex {
        #[command(flatten)]
        settings: SymexSettings,
        #[command(flatten)]
        kubernetes: Box<JobSettings>,
    },
    /// Rank lines, and keep spectra and sessions
    Localize,
    /// Rank and verify commits, and keep programs and builds
    Commitsearch {
        #[command(flatten)]
        settings: CommitSearchSettings,
        #[command(flatten)]
        outbound: OutboundSettings,
    },
    /// Serve the web pages
    Console(ConsoleSettings),
}

#[derive(Clone, Default, clap::Args)]
pub(crate) struct ConsoleSettings {
    #[arg(skip)]
    pub(crate) config: inquest_console::Config,
}

/// The settings of a process that runs all five services.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Services")]
pub(crate) struct Settings {
    #[command(flatten)]
    pub(crate) load: LoadSettings,
    #[command(flatten)]
    pub(crate) bucket: BucketSettings,
    #[command(flatten)]
    pub(crate) symex: SymexSettings,
    #[command(flatten)]
    pub(crate) commit_search: CommitSearchSettings,
    #[command(flatten)]
    pub(crate) outbound: OutboundSettings,
}

#[derive(Clone, clap::Args)]
pub(crate) struct IngestSettings {
    /// The administrator's only token, a random text of 24 or more characters
    #[arg(
        long,
        env = "INQUEST_ADMIN_TOKEN",
        value_name = "TOKEN",
        hide_env_values = true,
        default_value = "",
        hide_default_value = true
    )]
    pub(crate) admin_token: String,
    #[command(flatten)]
    pub(crate) load: LoadSettings,
}

#[derive(Clone, Default, clap::Args)]
pub(crate) struct LoadSettings {
    /// How many reports may be under way before senders are told to retry [default: 16384]
    #[arg(long, env = "INQUEST_MAX_REQUESTS", value_name = "N", value_parser = crate::input::count)]
    max_requests: Option<usize>,
    /// How many MiB of memory they may take; one upload may have 4/9 of it [default: 640]
    #[arg(long, env = "INQUEST_MAX_REQUEST_MIB", value_name = "N", value_parser = crate::input::count)]
    max_request_mib: Option<usize>,
    /// How many MiB of dumps, attachments and long texts a project may send in a day [default: 16384]
    #[arg(long, env = "INQUEST_UPLOAD_MIB_PER_DAY", value_name = "N", value_parser = crate::input::count)]
    upload_mib_per_day: Option<usize>,
}

#[derive(Clone, clap::Args)]
pub(crate) struct BucketSettings {
    /// How many investigations may open by themselves in a project each hour; 0 for none
    #[arg(long, env = "INQUEST_INVESTIGATIONS_PER_HOUR", value_name = "N", default_value_t = 20)]
    pub(crate) investigations_per_hour: u32,
    /// An investigation's time for generating tests
    #[arg(long, env = "INQUEST_BUDGET", default_value = "60s", value_parser = budget)]
    pub(crate) budget: Duration,
    /// How many spikes and correlations may be announced for a program each hour
    #[arg(long, env = "INQUEST_ALERTS_PER_HOUR", value_name = "N", default_value_t = 10)]
    pub(crate) alerts_per_hour: u32,
    /// What keeps the buckets, fjall or sled; they are moved at the start if they lie in the other
    #[arg(long, env = "INQUEST_BUCKET_ENGINE", value_name = "ENGINE", default_value_t = Engine::Fjall)]
    pub(crate) bucket_engine: Engine,
    #[command(flatten)]
    pub(crate) retention: RetentionSettings,
    #[command(flatten)]
    pub(crate) mail: MailSettings,
}

#[derive(Clone, clap::Args)]
pub(crate) struct SymexSettings {
    /// How many programs to generate tests for at once
    #[arg(long, env = "INQUEST_WORKERS", value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    pub(crate) workers: u16,
    /// How many cores to use for each of them
    #[arg(long, env = "INQUEST_JOBS", value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    pub(crate) jobs: u16,
    #[command(flatten)]
    pub(crate) read_only: ReadOnly,
    /// A host from which the dependencies of tested commits may be downloaded, as HOST or HOST:PORT; repeat it for
    /// more. Without one, nothing is downloaded
    #[arg(long, env = "INQUEST_DOWNLOAD_HOSTS", value_name = "HOST", value_delimiter = ',')]
    pub(crate) download_hosts: Vec<RegistryHost>,
    /// Where to keep builds, if not in the data directory.
    #[arg(skip)]
    pub(crate) build_cache: Option<PathBuf>,
    /// The developer's clone, when the server is private to one command. Builds then use what the shell has.
    #[arg(skip)]
    pub(crate) clone: Option<PathBuf>,
}

#[derive(Clone, Default, clap::Args)]
pub(crate) struct CommitSearchSettings {
    /// A directory below which programs' repositories may be read; {project} in it stands for the project's id.
    /// Repeat it for more [default: for `up`, the current directory]
    #[arg(long = "repositories", env = "INQUEST_REPOSITORIES", value_name = "DIR", value_delimiter = ':')]
    pub(crate) repository_roots: Vec<PathBuf>,
    /// A host from which programs' repositories may be fetched, as HOST, HOST:PORT or HOST/PATH; repeat it for more
    #[arg(long, env = "INQUEST_REPOSITORY_HOSTS", value_name = "HOST", value_delimiter = ',')]
    pub(crate) repository_hosts: Vec<Host>,
    /// Let a project read repositories that other projects have registered
    #[arg(long, env = "INQUEST_SHARE_REPOSITORIES")]
    pub(crate) share_repositories: bool,
    /// How many commits before each new build are indexed for the risk model; 0 for none
    #[arg(long, env = "INQUEST_HISTORY", value_name = "N", default_value_t = DEFAULT_HISTORY as u16)]
    pub(crate) history: u16,
    /// Where to keep the index of commits, if not in the data directory.
    #[arg(skip)]
    pub(crate) shared_index: Option<PathBuf>,
}

impl Settings {
    pub(crate) fn into_services(self, admin_token: &str) -> Vec<Service> {
        vec![
            Service::Ingest(IngestSettings { admin_token: admin_token.to_owned(), load: self.load }),
            Service::Bucket { settings: self.bucket, outbound: self.outbound.clone() },
            Service::Symex { settings: self.symex, kubernetes: Box::default() },
            Service::Localize,
            Service::Commitsearch { settings: self.commit_search, outbound: self.outbound },
        ]
    }
}

impl Service {
    /// Its name, and the newest format version that it reads.
    pub(crate) fn identity(&self) -> (&'static str, u32) {
        match self {
            Self::Ingest(_) => (inquest_ingest::NAME, inquest_ingest::FORMAT_VERSION),
            Self::Bucket { .. } => (inquest_bucket::NAME, inquest_bucket::FORMAT_VERSION),
            Self::Symex { .. } => (inquest_symex::NAME, inquest_symex::FORMAT_VERSION),
            Self::Localize => (inquest_localize::NAME, inquest_localize::FORMAT_VERSION),
            Self::Commitsearch { .. } => (inquest_commitsearch::NAME, inquest_commitsearch::FORMAT_VERSION),
            Self::Console(_) => (inquest_console::NAME, inquest_console::FORMAT_VERSION),
        }
    }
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

/// Starts a server with these services.
pub(crate) async fn start(config: ServerConfig, mut services: Vec<Service>) -> Result<Running> {
    let mut notifications = inquest_bucket::NotificationConfig::default();
    let mut cluster = None;
    for service in &mut services {
        if let Service::Symex { settings, kubernetes } = service {
            cluster = kubernetes.clone().connect().await?;
            settings.read_only.is_for_pods = cluster.is_some();
            settings.read_only.directories()?;
            // A server that is private to one command holds only its own user's data.
            if settings.clone.is_none() && cluster.is_none() {
                settings.read_only.check_hidden(&config.data)?;
            }
            if !settings.download_hosts.is_empty() {
                settings.read_only.downloads = Downloads::Only(settings.download_hosts.clone());
            }
        }
        if let Service::Bucket { settings, outbound } = service {
            notifications = outbound.for_notifications(&settings.mail)?;
        }
        let Service::Commitsearch { settings, outbound } = service else { continue };
        outbound.check()?;
        for root in &mut settings.repository_roots {
            if root.to_string_lossy().contains(PROJECT_PLACEHOLDER) {
                continue;
            }
            *root = (root.canonicalize())
                .with_context(|| format!("cannot use {} for repositories", root.display()))?;
        }
    }
    let formats = services.iter().map(Service::identity).collect();
    let has_console =
        config.public_url.is_some() || services.iter().any(|it| matches!(it, Service::Console(_)));
    let mut server =
        Server::bind(ServerConfig { formats, extra_methods: &inquest_ingest::OTLP_METHODS, ..config })
            .await?;
    let console_url = has_console.then(|| server.platform().public_url().to_owned());
    if services.iter().any(|service| matches!(service, Service::Ingest(_) | Service::Commitsearch { .. })) {
        server.add_http_routes(inquest_commitsearch::alert_routes(server.platform().clone()));
    }
    for service in services {
        match service {
            Service::Ingest(IngestSettings { admin_token, load }) => {
                let record = TokenRecord::global("administrator", Role::Administrator);
                let access = server.platform().access();
                let has_one = access.list().await?.iter().any(|it| it.role() == Role::Administrator);
                if has_one && access.authenticate(&admin_token).await.is_err() {
                    tracing::warn!(
                        "the administrator's token has changed, and the earlier one no longer works"
                    );
                }
                access.install(&admin_token, &record).await?;
                let usual = inquest_ingest::Config::default();
                let config = inquest_ingest::Config {
                    max_requests: load.max_requests.unwrap_or(usual.max_requests),
                    max_bytes: load
                        .max_request_mib
                        .map_or(usual.max_bytes, |mib| mib.saturating_mul(1 << 20)),
                    blob_bytes_a_day: load
                        .upload_mib_per_day
                        .map_or(usual.blob_bytes_a_day, |mib| mib.saturating_mul(1 << 20)),
                    ..usual
                };
                inquest_ingest::start(&mut server, &config)
            }
            Service::Bucket { settings, .. } => {
                let BucketSettings {
                    investigations_per_hour,
                    budget,
                    alerts_per_hour,
                    bucket_engine: engine,
                    retention,
                    mail: _,
                } = settings;
                let retention = retention.into();
                inquest_bucket::start(
                    &mut server,
                    inquest_bucket::Config {
                        investigations_per_hour,
                        budget,
                        alerts_per_hour,
                        retention,
                        engine,
                        console_url: console_url.clone(),
                        notifications: notifications.clone(),
                        ..Default::default()
                    },
                )
            }
            Service::Symex { settings, .. } => inquest_symex::start(
                &mut server,
                inquest_symex::Config {
                    workers: settings.workers.into(),
                    threads: settings.jobs.into(),
                    host: settings.read_only.host(settings.clone.as_deref())?,
                    cache: settings.build_cache,
                    cluster: cluster.take(),
                    ..Default::default()
                },
            ),
            Service::Console(settings) => inquest_console::start(&mut server, settings.config),
            Service::Localize => inquest_localize::start(&mut server, inquest_localize::Config::default()),
            Service::Commitsearch { settings, outbound } => inquest_commitsearch::start(
                &mut server,
                inquest_commitsearch::Config {
                    repository_roots: settings.repository_roots,
                    repository_hosts: settings.repository_hosts,
                    shares_repositories: settings.share_repositories,
                    secrets_key: outbound.secrets_key,
                    webhook_hosts: outbound.webhook_hosts,
                    history: settings.history.into(),
                    shared_index: settings.shared_index,
                },
            ),
        }?;
    }
    Ok(server.serve().await?)
}

/// Makes the project `default` at a first start, and returns it at every start.
pub(crate) async fn default_project(admin: inquest_platform::Connection) -> Result<Project> {
    let request = CreateProjectRequest {
        project_id: DEFAULT_PROJECT.into(),
        request_id: "first start".into(),
        project: None,
    };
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
