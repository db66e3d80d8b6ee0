//! The commitsearch service: programs, their builds, and the commit behind a crash.
//! This crate is internal to Inquest.
//!
//! It hears `fault.localized`, and says `build.registered`, `commits.ranked` and
//! `verification.finished`. It only reads repositories. The symex service builds and runs old commits.

mod api;
mod catalog;
mod error;
mod lineage;
mod manifest;
mod present;
mod repositories;
mod stage;

use std::path::PathBuf;

pub use api::{MAX_SUSPECTS, MAX_SYMPTOM_BYTES};
pub use error::Error;
pub use inquest_commitsearch_engine::{CommitId, MAX_SNAPSHOT_BYTES, Repository, Snapshot};
use inquest_platform::{Platform, Server, Store};
use inquest_proto::v1::commit_search_service_server::CommitSearchServiceServer;
pub use manifest::{MAX_MANIFEST_BYTES, ManifestError, manifest_at, parse_manifest};
pub use present::{DEFAULT_SUSPECTS, commit_ranking};

use crate::repositories::Repositories;

/// The operator's settings.
#[derive(Debug, Clone, Default)]
pub struct Config {
    /// A program's repository, with its `.git` folder, must lie below one of these folders.
    pub repository_roots: Vec<PathBuf>,
}

/// Adds the service to a server.
pub fn start(server: &mut Server, config: Config) -> inquest_platform::Result<()> {
    let platform = server.platform().clone();
    let service = Service {
        repositories: Repositories::new(&config.repository_roots)?,
        store: platform.open_store("commitsearch", catalog::FORMAT_VERSION)?,
        platform,
    };
    stage::start(&service);
    server.add_service(CommitSearchServiceServer::new(service));
    Ok(())
}

#[derive(Clone)]
struct Service {
    platform: Platform,
    store: Store,
    repositories: Repositories,
}
