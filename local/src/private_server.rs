//! Configures the private server on which `investigate` and `check-fix` run, and registers the user's clone with it.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use inquest_client::{Client, Progress};
use inquest_proto::{
    names::ProgramName,
    v1::{CreateProgramRequest, Program, commit_search_service_client::CommitSearchServiceClient},
};
use inquest_server::{AllServices, SandboxAccess, SymexConfig};

use crate::cache;

/// Returns the settings of a server that works on one clone, with the developer's own toolchains and cache. It opens
/// no investigation by itself. Test generation takes `budget` and runs on `threads` cores.
pub fn services(
    repository: &Path,
    access: &SandboxAccess,
    budget: Duration,
    threads: u16,
    progress: &dyn Progress,
) -> AllServices {
    AllServices {
        ingest: Default::default(),
        bucket: inquest_bucket::Config {
            investigations_per_hour: 0,
            alerts_per_hour: 0,
            budget,
            ..Default::default()
        },
        symex: SymexConfig {
            workers: 1,
            threads: threads.into(),
            access: access.clone(),
            build_cache: cache::directory("builds", progress),
            clone: Some(repository.to_owned()),
            kubernetes: None,
        },
        commit_search: inquest_commitsearch::Config {
            repository_roots: vec![PathBuf::from("/")],
            shared_index: cache::directory("index", progress),
            ..Default::default()
        },
    }
}

/// Registers a program with a repository on this machine. Repeating the call has no effect.
pub async fn register_program(client: &Client, program: &ProgramName, repository: &Path) -> Result<()> {
    let repository = repository.canonicalize()?;
    let repository = repository.to_str().context("the repository's path must be UTF-8")?.to_owned();
    let request = CreateProgramRequest {
        parent: client.project.to_string(),
        program_id: program.id().into(),
        program: Some(Program { repository, ..Program::default() }),
        request_id: "the case".into(),
    };
    Ok(client.service(CommitSearchServiceClient::new).create_program(request).await.map(drop)?)
}
