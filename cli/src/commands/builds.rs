//! `inquest builds`: ties the versions in reports to commits.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use inquest_commitsearch::MAX_MANIFEST_BYTES;
use inquest_commitsearch_engine::{Remote, Repository};
use inquest_proto::Timestamp;
use inquest_proto::names::{ProgramName, id_of};
use inquest_proto::v1::commit_search_service_client::CommitSearchServiceClient;
use inquest_proto::v1::{
    Build, BuildSource, CreateBuildRequest, DeployBuildRequest, GetBuildRequest, GetProgramRequest,
    ListBuildsRequest, ListReleasesRequest,
};
use serde_json::json;
use tonic::Code;

use super::replays;
use super::{programs, suspects};
use crate::client::{Client, ServerArgs, all_pages};
use crate::input;
use crate::output::{self, Output, Table, plain};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Register a build, so that reports of its version are investigated
    #[command(alias = "create")]
    Register(Registration),
    /// Note that a ring now runs a build, after a promotion or a rollback
    #[command(alias = "deploy")]
    Promote {
        /// The build's version
        version: String,
        /// The program that it belongs to
        #[arg(long, value_name = "NAME")]
        program: String,
        /// The ring, such as canary
        #[arg(long, value_name = "NAME")]
        ring: String,
        /// Since when, such as 2026-03-01T12:00:00Z or 2h [default: now]
        #[arg(long, value_name = "TIME", value_parser = input::moment)]
        at: Option<Timestamp>,
    },
    /// List builds, newest first
    List {
        /// Only this program's
        #[arg(long, value_name = "NAME")]
        program: Option<String>,
        /// List at most this many
        #[arg(long, value_name = "N", value_parser = crate::input::count)]
        limit: Option<usize>,
    },
    /// Show a build
    Show {
        /// The build's version, or its whole resource name
        version: String,
        /// The program that it belongs to
        #[arg(long, value_name = "NAME")]
        program: Option<String>,
    },
    /// Say which buckets are fixed in a build, and which resolved ones are back
    Replays(replays::Args),
}

#[derive(clap::Args)]
struct Registration {
    /// The program's name, as its reports give it
    #[arg(long, value_name = "NAME")]
    program: String,
    /// The version, as its reports give it
    #[arg(long, value_name = "V")]
    version: String,
    /// The revision that it was built from, in the server's copy of the repository [default: HEAD; for a
    /// repository that the server fetches, that of the clone in this directory]
    #[arg(long, value_name = "REV")]
    commit: Option<String>,
    /// The repository's path on the server or its URL, for a program that is not registered yet [default: .]
    #[arg(long, env = "INQUEST_REPO", hide_env_values = true, value_name = "DIR")]
    repo: Option<PathBuf>,
    /// The container image that it is deployed as, in which a server on Kubernetes investigates it
    #[arg(long, value_name = "REF")]
    image: Option<String>,
    /// A ring that runs it from now on
    #[arg(long, value_name = "NAME")]
    ring: Option<String>,
    /// The version that it is a hot fix of
    #[arg(long, value_name = "V")]
    hotfix_of: Option<String>,
    /// Another repository that went into it, and the revision; may be repeated
    #[arg(long = "source", value_name = "REPO=REV")]
    sources: Vec<String>,
    /// The build id of one of its executables, in hex; may be repeated
    #[arg(long = "build-id", value_name = "HEX")]
    build_ids: Vec<String>,
    /// A manifest to use in place of the commit's inquest.toml
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let client = args.server.connect()?;
    let build = match args.verb {
        Verb::Register(registration) => register(&client, registration).await?,
        Verb::Promote { version, program, ring, at } => {
            let request = DeployBuildRequest {
                name: client.name(Some(&program), "builds", &version)?,
                ring,
                deploy_time: at,
            };
            client.of(CommitSearchServiceClient::new).deploy_build(request).await?.into_inner()
        }
        Verb::List { program, limit } => return list(&client, program.as_deref(), limit, out).await,
        Verb::Replays(args) => return replays::run(&client, args, out).await,
        Verb::Show { version, program } => {
            if program.is_none() && !version.starts_with("projects/") {
                return Err(crate::WrongCall("name the build's program with --program".into()).into());
            }
            let request = GetBuildRequest { name: client.name(program.as_deref(), "builds", &version)? };
            client.of(CommitSearchServiceClient::new).get_build(request).await?.into_inner()
        }
    };
    out.show(&build, || describe(&build))
}

async fn register(client: &Client, registration: Registration) -> Result<Build> {
    let Registration { program, version, commit, repo, image, ring, hotfix_of, sources, build_ids, manifest } =
        registration;
    let parent = client.program(&program)?.to_string();
    let sources = sources.iter().map(|text| source(text)).collect::<Result<_>>()?;
    let mut build =
        Build { version, build_ids, hotfix_of: hotfix_of.unwrap_or_default(), sources, ..Build::default() };
    build.image = image.unwrap_or_default();
    if let Some(path) = manifest {
        build.manifest_text = input::read_text(&path, MAX_MANIFEST_BYTES)?;
        ensure!(!build.manifest_text.is_empty(), "{} is empty", input::describe(&path));
    }
    let mut service = client.of(CommitSearchServiceClient::new);
    let known = service.get_program(GetProgramRequest { name: parent.clone() }).await.ok();
    let known = known.map(|program| program.into_inner().repository);
    let given = repo.as_deref().map(programs::address).transpose()?;
    let remote = |text: &String| Remote::parse(text).ok().flatten().map(|remote| remote.to_string());
    if let Some((known, given)) = known.as_ref().zip(given.as_ref()) {
        ensure!(
            Path::new(remote(given).as_ref().unwrap_or(given)) == Path::new(known),
            "{program} is registered with the repository {known}; leave out --repo, or use `inquest programs update`"
        );
    }
    // A mirror's HEAD may have moved on since the pipeline checked its commit out.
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
        .create_program(programs::creation(client, &program, &repo.unwrap_or_else(|| ".".into()))?)
        .await
    {
        Ok(created) => {
            output::note(format_args!("registered {program} with {}", created.get_ref().repository))
        }
        // Another pipeline was quicker.
        Err(status) if status.code() == Code::AlreadyExists => {}
        Err(status) => return Err(status.into()),
    }
    Ok(service.create_build(request).await?.into_inner())
}

fn source(text: &str) -> Result<BuildSource> {
    let wrong = || crate::WrongCall("give --source as REPO=REV, such as ../ledger-core=v2.1".into());
    let (repository, commit) =
        text.rsplit_once('=').filter(|(a, b)| !a.is_empty() && !b.is_empty()).ok_or_else(wrong)?;
    Ok(BuildSource { repository: programs::address(Path::new(repository))?, commit: commit.to_owned() })
}

async fn list(client: &Client, program: Option<&str>, limit: Option<usize>, out: Output) -> Result<()> {
    let (mut service, parent) = (client.of(CommitSearchServiceClient::new), client.programs(program)?);
    let builds = all_pages(limit, async |page_size, page_token| {
        let request = ListBuildsRequest { parent: parent.to_string(), page_size, page_token };
        let page = service.list_builds(request).await?.into_inner();
        Ok((page.builds, page.next_page_token))
    })
    .await?;
    note_waiting_releases(client, parent.to_string()).await;
    out.show(&json!({ "builds": builds }), || {
        if builds.is_empty() {
            return "No build is registered. `inquest builds register` adds one.".to_owned();
        }
        let mut table = Table::new(["program", "version", "commit", "registered", "deployed to"]);
        for build in &builds {
            let time = output::time(build.create_time);
            let rings = build.deployments.iter().map(|it| &*it.ring).collect::<Vec<_>>().join(", ");
            table.row([&program_of(build), &build.version, &suspects::short(&build.commit), &time, &rings]);
        }
        table.to_string()
    })
}

/// Says why the latest releases of a pipeline are no builds. An older server knows no releases.
async fn note_waiting_releases(client: &Client, parent: String) {
    let request = ListReleasesRequest { parent, page_size: 10, ..Default::default() };
    let Ok(page) = client.of(CommitSearchServiceClient::new).list_releases(request).await else { return };
    for release in page.into_inner().releases.iter().filter(|it| it.build.is_empty() && !it.archived()) {
        output::note(output::plain(&format!(
            "the release {} is no build yet: {}",
            release.display_name, release.problem
        )));
    }
}

fn describe(build: &Build) -> String {
    let manifest = build.manifest.clone().unwrap_or_default();
    let binary =
        if manifest.binary.is_empty() { "the reported C, C++ or Python program" } else { &manifest.binary };
    let tests = match &build.snapshot {
        None => "none are generated: the commit's files are too large".to_owned(),
        Some(_) if manifest.build.is_empty() => format!("generated for {binary}, with a discovered build"),
        Some(_) => format!("generated for {binary}, built with: {}", manifest.build),
    };
    let sources =
        build.sources.iter().map(|it| format!("{} at {}", it.repository, suspects::short(&it.commit)));
    let rings =
        build.deployments.iter().map(|it| format!("{} since {}", it.ring, output::time(it.deploy_time)));
    let facts = [
        ("program", program_of(build)),
        ("version", build.version.clone()),
        ("commit", build.commit.clone()),
        ("image", build.image.clone()),
        ("previous", id_of(&build.previous_build)),
        ("hot fix of", build.hotfix_of.clone()),
        ("sources", sources.collect::<Vec<_>>().join(", ")),
        ("deployed", rings.collect::<Vec<_>>().join(", ")),
        ("build ids", build.build_ids.join(", ")),
        ("tests", tests),
        ("registered", output::time(build.create_time)),
    ];
    let problems = build.snapshot_problems.iter().map(|problem| ("warning", problem.clone()));
    let known = facts.into_iter().chain(problems).filter(|(_, value)| !value.is_empty());
    known.map(|(label, value)| format!("{label:<10}  {}", plain(&value))).collect::<Vec<_>>().join("\n")
}

fn program_of(build: &Build) -> String {
    ProgramName::of(&build.name).map(|program| program.id().to_owned()).unwrap_or_default()
}
