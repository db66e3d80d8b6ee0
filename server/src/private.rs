//! Runs all five services on a private port and in a temporary directory, for the duration of one command.

use std::env;

use anyhow::{Context, Result};
use inquest_client::Client;
use inquest_platform::{
    Access, ServerConfig,
    telemetry::{Logging, Telemetry},
};
use inquest_proto::names::ProjectName;

use crate::{AllServices, default_project, start};

/// Starts a server, runs `work` as its administrator, and shuts the server down.
pub async fn with_private_server<T>(
    services: AllServices,
    work: impl AsyncFnOnce(Client) -> Result<T>,
) -> Result<T> {
    let filter = env::var("INQUEST_LOG").unwrap_or("error".into());
    let telemetry = Telemetry::start("inquest", Logging { filter: &filter, json: false })?;
    let data = tempfile::Builder::new()
        .prefix("inquest-data-")
        .tempdir()
        .context("cannot create a temporary directory")?;
    let token = Access::new_secret();
    let running = start(ServerConfig::embedded(data.path()), services.into_list(&token)).await?;
    let connection = running.platform.connection_as(&token)?;
    let result = async {
        let project = ProjectName::parse(&default_project(connection.clone()).await?.name)?;
        work(Client { connection, project }).await
    };
    let result = result.await;
    running.shutdown().await?;
    telemetry.stop().await;
    result
}
