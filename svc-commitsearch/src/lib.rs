//! The commitsearch service, which stores programs and their builds, and finds the commit behind a crash or an alert.
//! This crate is internal to Inquest.
//!
//! The service subscribes to `fault.localized`, `cause.localized`, `investigation.finished` and `bucket.created`. It
//! publishes `build.registered`, `build.deployed`, `commits.ranked`, `verification.progressed`,
//! `verification.finished`, `fix.proposed` and `alert.ranked`. It only reads repositories: the symex service builds and
//! runs old commits and patches.

mod alerts;
mod api;
mod catalog;
mod config;
mod erasure;
mod error;
mod fix;
mod knowledge;
mod lineage;
mod maintenance;
mod manifest;
mod present;
mod proof;
mod repositories;
mod routing;
mod search;
mod secrets;
mod service;
mod stage;

use std::sync::Arc;

pub use alerts::routes as alert_routes;
pub use api::{MAX_IMPORTED_COMMENTS, MAX_PATCH_BYTES, MAX_SUSPECTS, MAX_SYMPTOM_BYTES};
pub use catalog::FORMAT_VERSION;
pub use config::{Config, DEFAULT_HISTORY, PROJECT_PLACEHOLDER};
pub use error::Error;
pub use inquest_commitsearch_engine::{CommitId, MAX_SNAPSHOT_BYTES, Repository, Snapshot};
pub use inquest_manifest::MAX_BYTES as MAX_MANIFEST_BYTES;
use inquest_platform::{CancellationToken, Server};
use inquest_proto::internal::v1::alert_intake_service_server::AlertIntakeServiceServer;
use inquest_proto::internal::v1::snapshot_service_server::SnapshotServiceServer;
use inquest_proto::v1::commit_search_service_server::CommitSearchServiceServer;
use inquest_proto::v1::fix_service_server::FixServiceServer;
pub use manifest::manifest_at;
pub use present::{DEFAULT_SUSPECTS, commit_ranking};
pub use proof::{Bug, Halt, ImageChoice, JobRunner, ProofInput, Reproducer, prove};

use crate::alerts::WebhookSender;
use crate::repositories::Repositories;
use crate::service::Service;

pub const NAME: &str = "commitsearch";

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
        webhook_sender: WebhookSender::new(config.webhook_hosts),
        history: config.history,
        secrets_key: config.secrets_key,
        cipher: Arc::default(),
        fix_checks: Arc::new(tokio::sync::Semaphore::new(api::MAX_FIX_CHECKS)),
        ready: CancellationToken::new(),
        platform,
    };
    service.platform.spawn("the maintenance of programs", maintenance::run(service.clone()));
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
