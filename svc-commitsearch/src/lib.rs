//! The commitsearch service: programs, their builds, and the commit behind a crash or an alert.
//! This crate is internal to Inquest.
//!
//! It hears `fault.localized`, `cause.localized` and `bucket.created`, and says `build.registered`, `build.deployed`,
//! `commits.ranked`, `verification.progressed`, `verification.finished`, `fix.proposed` and `alert.ranked`. It only
//! reads repositories. The symex service builds and runs old commits and patches.

mod alerts;
mod api;
mod catalog;
mod erasure;
mod error;
mod fix;
mod knowledge;
mod lineage;
mod manifest;
mod present;
mod proof;
mod repositories;
mod routing;
mod search;
mod secrets;
mod stage;
mod upkeep;

use std::{path::PathBuf, sync::Arc};

pub use alerts::routes as alert_routes;
pub use api::{MAX_IMPORTED_COMMENTS, MAX_PATCH_BYTES, MAX_SUSPECTS, MAX_SYMPTOM_BYTES};
pub use catalog::FORMAT_VERSION;
pub use error::Error;
pub use inquest_commitsearch_engine::{CommitId, MAX_SNAPSHOT_BYTES, Repository, Snapshot};
pub use inquest_manifest::MAX_BYTES as MAX_MANIFEST_BYTES;
use inquest_platform::outbound::Host;
use inquest_platform::{CancellationToken, Platform, Sealer, Server, Store};
use inquest_proto::internal::v1::alert_intake_service_server::AlertIntakeServiceServer;
use inquest_proto::internal::v1::snapshot_service_server::SnapshotServiceServer;
use inquest_proto::v1::commit_search_service_server::CommitSearchServiceServer;
use inquest_proto::v1::fix_service_server::FixServiceServer;
pub use manifest::manifest_at;
pub use present::{DEFAULT_SUSPECTS, commit_ranking};
pub use proof::{Bug, Case, Halt, ImageChoice, JobRunner, Reproducer, prove};

use crate::alerts::Courier;
use crate::repositories::Repositories;

pub const NAME: &str = "commitsearch";
/// In a listed directory, or in the path of a listed host, this stands for the id of the project that asks.
pub const PROJECT_PLACEHOLDER: &str = "{project}";
/// How many commits the risk model learns from, unless it is told otherwise.
pub const DEFAULT_HISTORY: usize = 2_000;

/// The operator's settings.
#[derive(Clone, Default)]
pub struct Config {
    /// A program's repository, with its `.git` directory, must lie below one of these directories.
    pub repository_roots: Vec<PathBuf>,
    /// Or be fetched from one of these.
    pub repository_hosts: Vec<Host>,
    /// Whether a project may read a repository that only other projects have registered.
    pub shares_repositories: bool,
    /// Encrypts credentials, in place of the key that the installation makes for itself.
    pub secrets_key: Option<String>,
    /// Where alerts' suspects may be posted.
    pub webhook_hosts: Vec<Host>,
    /// How many commits before each new build are indexed and learnt from.
    pub history: usize,
    /// One index for all projects, in place of one each in the data directory.
    pub shared_index: Option<PathBuf>,
}

/// Adds the service to a server.
pub fn start(server: &mut Server, config: Config) -> inquest_platform::Result<()> {
    let platform = server.platform().clone();
    let Some(store) = server.host(NAME, FORMAT_VERSION)? else { return Ok(()) };
    let service = Service {
        store,
        repositories: Repositories::new(
            &config,
            platform.cache_directory(NAME)?,
            platform.registry().clone(),
        )?,
        courier: Courier::new(config.webhook_hosts),
        history: config.history,
        secrets_key: config.secrets_key,
        sealer: Arc::default(),
        fix_checks: Arc::new(tokio::sync::Semaphore::new(api::MAX_FIX_CHECKS)),
        ready: CancellationToken::new(),
        platform,
    };
    service.platform.spawn("the upkeep of programs", upkeep::run(service.clone()));
    service.platform.add_eraser(NAME, service.clone());
    stage::start(&service);
    knowledge::start(&service);
    alerts::start(&service);
    routing::declare(server);
    server.add_service(AlertIntakeServiceServer::new(service.clone()));
    server.add_service(SnapshotServiceServer::new(service.clone()));
    server.add_service(FixServiceServer::new(service.clone()));
    server.add_service(CommitSearchServiceServer::new(service));
    Ok(())
}

#[derive(Clone)]
struct Service {
    platform: Platform,
    store: Store,
    repositories: Repositories,
    courier: Courier,
    history: usize,
    secrets_key: Option<String>,
    sealer: Arc<tokio::sync::OnceCell<Sealer>>,
    /// A permit for each check of a fix that may run.
    fix_checks: Arc<tokio::sync::Semaphore>,
    /// Fires once the stored programs have their secrets sealed and own their repositories.
    ready: CancellationToken,
}
