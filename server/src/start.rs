//! Checks the settings of a set of services, and starts them in one server.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use inquest_client::DEFAULT_PROJECT;
use inquest_commitsearch::PROJECT_PLACEHOLDER;
use inquest_platform::{Connection, Role, Running, Server, ServerConfig, TokenRecord};
use inquest_proto::v1::{CreateProjectRequest, Project, project_service_client::ProjectServiceClient};
use inquest_symex::Cluster;

use crate::{Service, SymexConfig};

const MIN_SECRETS_KEY_BYTES: usize = 24;

/// Starts a server with these services. Invalid settings are rejected before any port is bound.
pub async fn start(config: ServerConfig, mut services: Vec<Service>) -> Result<Running> {
    let mut cluster = None;
    for service in &mut services {
        match service {
            Service::Bucket(bucket) => check_secrets_key(bucket.notifications.secrets_key.as_deref())?,
            Service::Symex(symex) => cluster = prepare_symex(symex, &config.data).await?,
            Service::Commitsearch(commit_search) => prepare_commit_search(commit_search)?,
            Service::Ingest { .. } | Service::Localize | Service::Console(_) => {}
        }
    }
    let formats = services.iter().map(Service::name_and_format).collect();
    let has_console =
        config.public_url.is_some() || services.iter().any(|it| matches!(it, Service::Console(_)));
    let mut server =
        Server::bind(ServerConfig { formats, extra_methods: &inquest_ingest::OTLP_METHODS, ..config })
            .await?;
    let console_url = has_console.then(|| server.platform().public_url().to_owned());
    if services.iter().any(|service| matches!(service, Service::Ingest { .. } | Service::Commitsearch(_))) {
        server.add_http_routes(inquest_commitsearch::alert_routes(server.platform().clone()));
    }
    for service in services {
        match service {
            Service::Ingest { admin_token, config } => {
                install_admin_token(&server, &admin_token).await?;
                inquest_ingest::start(&mut server, &config)
            }
            Service::Bucket(config) => inquest_bucket::start(
                &mut server,
                inquest_bucket::Config { console_url: console_url.clone(), ..*config },
            ),
            Service::Symex(config) => {
                inquest_symex::start(&mut server, symex_config(*config, cluster.take())?)
            }
            Service::Localize => inquest_localize::start(&mut server),
            Service::Commitsearch(config) => inquest_commitsearch::start(&mut server, config),
            Service::Console(config) => inquest_console::start(&mut server, config),
        }?;
    }
    Ok(server.serve().await?)
}

/// Returns the project `default`, and creates it on the first start.
pub async fn default_project(admin: Connection) -> Result<Project> {
    let request = CreateProjectRequest {
        project_id: DEFAULT_PROJECT.into(),
        request_id: "first start".into(),
        project: None,
    };
    Ok(ProjectServiceClient::new(admin).create_project(request).await?.into_inner())
}

fn check_secrets_key(key: Option<&str>) -> Result<()> {
    ensure!(
        key.is_none_or(|key| key.len() >= MIN_SECRETS_KEY_BYTES),
        "--secrets-key needs {MIN_SECRETS_KEY_BYTES} or more random characters; `openssl rand -hex 24` generates a key"
    );
    Ok(())
}

/// Connects to Kubernetes if jobs run there, and otherwise checks what the local sandbox may read.
async fn prepare_symex(config: &mut SymexConfig, data: &Path) -> Result<Option<Cluster>> {
    if let Some(kubernetes) = config.kubernetes.take() {
        return Ok(Some(Cluster::connect(kubernetes).await?));
    }
    config.access.readable_directories()?;
    // A private server stores only its own user's data, so builds need not be kept away from it.
    if config.clone.is_none() {
        config.access.check_unreadable(data)?;
    }
    Ok(None)
}

fn symex_config(config: SymexConfig, cluster: Option<Cluster>) -> Result<inquest_symex::Config> {
    let SymexConfig { workers, threads, access, build_cache, clone, .. } = config;
    let host = if cluster.is_some() { access.pod_host() } else { access.host(clone.as_deref())? };
    Ok(inquest_symex::Config { workers, threads, host, cache: build_cache, cluster, ..Default::default() })
}

/// Checks the secrets key, and makes the repository directories canonical.
fn prepare_commit_search(config: &mut inquest_commitsearch::Config) -> Result<()> {
    check_secrets_key(config.secrets_key.as_deref())?;
    for root in &mut config.repository_roots {
        if !root.to_string_lossy().contains(PROJECT_PLACEHOLDER) {
            *root = root
                .canonicalize()
                .with_context(|| format!("cannot use {} for repositories", root.display()))?;
        }
    }
    Ok(())
}

/// Makes `admin_token` the only administrator's token.
async fn install_admin_token(server: &Server, admin_token: &str) -> Result<()> {
    let record = TokenRecord::global("administrator", Role::Administrator);
    let access = server.platform().access();
    let has_one = access.list().await?.iter().any(|it| it.role() == Role::Administrator);
    if has_one && access.authenticate(admin_token).await.is_err() {
        tracing::warn!("the administrator's token has changed, and the earlier one no longer works");
    }
    access.install(admin_token, &record).await?;
    Ok(())
}
