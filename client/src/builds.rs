//! Registers programs and builds, and waits for the replay of known reproducers in a build.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use inquest_commitsearch_engine::{Remote, Repository};
use inquest_proto::v1::{
    Build, CreateBuildRequest, CreateProgramRequest, GetBuildRequest, GetProgramRequest, ListReplaysRequest,
    Program, Replay, bucket_service_client::BucketServiceClient,
    commit_search_service_client::CommitSearchServiceClient, replay,
};
use tonic::Code;

use crate::{Client, Progress};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// A build to register.
pub struct Registration {
    pub program: String,
    /// The build, without its commit.
    pub build: Build,
    /// The revision that it was built from. The default is HEAD.
    pub commit: Option<String>,
    /// The repository, for a program that is not registered yet. The default is the current directory.
    pub repository: Option<PathBuf>,
    /// A ring that runs the build from now on.
    pub ring: Option<String>,
}

/// Registers a build, and its program too if necessary.
pub async fn register(client: &Client, registration: Registration, progress: &dyn Progress) -> Result<Build> {
    let Registration { program, mut build, commit, repository, ring } = registration;
    let parent = client.program(&program)?.to_string();
    let mut service = client.service(CommitSearchServiceClient::new);
    let known = service.get_program(GetProgramRequest { name: parent.clone() }).await.ok();
    let known = known.map(|program| program.into_inner().repository);
    let given = repository.as_deref().map(repository_address).transpose()?;
    let remote = |text: &String| Remote::parse(text).ok().flatten().map(|remote| remote.to_string());
    if let Some((known, given)) = known.as_ref().zip(given.as_ref()) {
        ensure!(
            Path::new(remote(given).as_ref().unwrap_or(given)) == Path::new(known),
            "{program} is registered with the repository {known}; leave out --repo, or use `inquest programs update`"
        );
    }
    // For a fetched repository, use the local clone's HEAD. The server's mirror may have newer commits by now.
    let checked_out = || {
        known.as_ref().or(given.as_ref()).and_then(remote)?;
        Some(Repository::open(Path::new(".")).ok()?.resolve("HEAD").ok()?.to_string())
    };
    build.commit = commit.or_else(checked_out).unwrap_or_else(|| "HEAD".to_owned());
    let request = CreateBuildRequest {
        parent,
        build: Some(build),
        request_id: String::new(),
        ring: ring.unwrap_or_default(),
    };
    match service.create_build(request.clone()).await {
        Err(status) if status.code() == Code::NotFound => {}
        answer => return Ok(answer?.into_inner()),
    }
    match service
        .create_program(create_program_request(client, &program, &repository.unwrap_or_else(|| ".".into()))?)
        .await
    {
        Ok(created) => progress.note(&format!("registered {program} with {}", created.get_ref().repository)),
        // Another pipeline has just registered the program.
        Err(status) if status.code() == Code::AlreadyExists => {}
        Err(status) => return Err(status.into()),
    }
    Ok(service.create_build(request).await?.into_inner())
}

/// Returns the request that registers a program with its repository.
pub fn create_program_request(
    client: &Client,
    name: &str,
    repository: &Path,
) -> Result<CreateProgramRequest> {
    Ok(CreateProgramRequest {
        parent: client.project.to_string(),
        program_id: client.program(name)?.id().to_owned(),
        program: Some(Program { repository: repository_address(repository)?, ..Program::default() }),
        request_id: String::new(),
    })
}

/// Returns a repository's URL or absolute path, as the server needs it. A relative path is resolved on this machine. An
/// absolute path only has to exist on the server.
pub fn repository_address(path: &Path) -> Result<String> {
    let is_url = !path.exists() && Remote::parse(&path.to_string_lossy())?.is_some();
    let found = if path.is_absolute() || is_url { Ok(path.to_owned()) } else { path.canonicalize() };
    let path = found.with_context(|| format!("cannot find {}", path.display()))?;
    Ok(path.to_str().context("the repository's name is not UTF-8")?.to_owned())
}

/// Returns the results of replaying reproducers in the build `name`. With `wait`, it returns once none is pending.
pub async fn replays(client: &Client, name: String, wait: bool) -> Result<Vec<Replay>> {
    client.service(CommitSearchServiceClient::new).get_build(GetBuildRequest { name: name.clone() }).await?;
    let mut buckets = client.service(BucketServiceClient::new);
    let is_done = |replays: &[Replay]| replays.iter().all(|it| it.result() != replay::Result::Pending);
    loop {
        match buckets.list_replays(ListReplaysRequest { parent: name.clone() }).await {
            Ok(list) if !wait || is_done(&list.get_ref().replays) => return Ok(list.into_inner().replays),
            Err(status) if status.code() != Code::NotFound => return Err(status.into()),
            // The bucket service receives a new build a moment after it is registered.
            _ => tokio::time::sleep(POLL_INTERVAL).await,
        }
    }
}
