//! Runs a server whose console shows the demo's investigation among the reports of a simulated fleet.

use std::{net::SocketAddr, path::Path};

use anyhow::Result;
use inquest_client::{Client, DEFAULT_PROJECT, Progress, investigations};
use inquest_local::{
    investigate::{self, InvestigationInput},
    private_server,
};
use inquest_platform::ServerConfig;
use inquest_proto::{names::ProjectName, v1::Investigation};
use inquest_server::{process, standalone};

use crate::{example::PROGRAM, fleet};

/// Serves from the data directory `data` until SIGINT or SIGTERM. Once the investigation has finished, `on_ready`
/// receives it with a URL that signs in to the console.
pub async fn serve(
    case: &InvestigationInput,
    data: &Path,
    http: Option<SocketAddr>,
    progress: &dyn Progress,
    on_ready: impl FnOnce(&Investigation, &str) -> Result<()>,
) -> Result<()> {
    let mut services =
        private_server::services(&case.repository, &case.access, case.budget, case.jobs, progress);
    // Other people may reach this server, so it gets only the demo's repository, and nothing of the user's shell.
    services.commit_search.repository_roots = vec![case.repository.clone()];
    services.symex.clone = None;
    let defaults = ServerConfig::embedded(data);
    let config = ServerConfig { http: http.unwrap_or(defaults.http), ..defaults };
    let (running, credentials) = standalone::start(config, services).await?;
    let connection = running.platform.connection_as(&credentials.token)?;
    let client = Client { connection, project: ProjectName::new(DEFAULT_PROJECT)? };
    let demo = async {
        let program = client.program(PROGRAM)?;
        private_server::register_program(&client, &program, &case.repository).await?;
        fleet::roll_out(&client, &program).await?;
        let name = investigate::open(&client, &program, case, progress).await?;
        fleet::report(&client, &case.report).await?;
        let investigation = investigations::follow(&client, &name, progress).await?;
        on_ready(
            &investigation,
            &format!("{}/sign-in#token={}", running.platform.public_url(), credentials.token),
        )?;
        std::future::pending().await
    };
    let interrupted = process::interrupted()?;
    let result = tokio::select! {
        failed = demo => failed,
        () = interrupted => Ok(()),
    };
    running.shutdown().await?;
    result
}
