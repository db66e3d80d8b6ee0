//! All five services on a private port and a temporary directory, for as long as one command needs them.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use inquest_platform::telemetry::{Logging, Telemetry};
use inquest_platform::{Access, ServerConfig};
use inquest_proto::names::ProjectName;

use crate::cache;
use crate::client::Client;
use crate::read_only::ReadOnly;
use crate::services::{self, BucketSettings, CommitSearchSettings, Settings, SymexSettings};

/// Starts the server, does the work as its client, and stops it.
pub(crate) async fn serve<T>(settings: Settings, work: impl AsyncFnOnce(Client) -> Result<T>) -> Result<T> {
    let filter = env::var("INQUEST_LOG").unwrap_or("error".into());
    let telemetry = Telemetry::start("inquest", Logging { filter: &filter, json: false })?;
    let data = tempfile::Builder::new()
        .prefix("inquest-data-")
        .tempdir()
        .context("cannot make a temporary directory")?;
    let token = Access::new_secret();
    let running =
        services::start(ServerConfig::embedded(data.path()), settings.into_services(&token)).await?;
    let connection = running.platform.connection_as(&token)?;
    let done = async {
        let project = ProjectName::parse(&services::default_project(connection.clone()).await?.name)?;
        work(Client { connection, project }).await
    };
    let done = done.await;
    running.shutdown().await?;
    telemetry.stop().await;
    done
}

/// Those of a server that works on one clone, in the developer's own environment.
pub(crate) fn settings(repository: &Path, read_only: &ReadOnly, budget: Duration, jobs: u16) -> Settings {
    Settings {
        bucket: BucketSettings {
            investigations_per_hour: 0,
            budget,
            alerts_per_hour: 0,
            bucket_engine: inquest_bucket::Config::default().engine,
            retention: inquest_bucket::Retention::default().into(),
            mail: Default::default(),
        },
        load: Default::default(),
        outbound: Default::default(),
        symex: SymexSettings {
            workers: 1,
            jobs,
            read_only: read_only.clone(),
            download_hosts: Vec::new(),
            build_cache: cache::directory("builds"),
            clone: Some(repository.to_owned()),
        },
        commit_search: CommitSearchSettings {
            repository_roots: vec![PathBuf::from("/")],
            shared_index: cache::directory("index"),
            ..Default::default()
        },
    }
}
