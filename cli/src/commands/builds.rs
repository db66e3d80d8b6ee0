//! `inquest builds`: ties the versions in reports to commits.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use inquest_commitsearch::MAX_MANIFEST_BYTES;
use inquest_proto::names::{ProgramName, id_of};
use inquest_proto::v1::commit_search_service_client::CommitSearchServiceClient;
use inquest_proto::v1::{Build, CreateBuildRequest, GetBuildRequest, GetProgramRequest, ListBuildsRequest};
use serde_json::json;
use tonic::Code;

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
}

#[derive(clap::Args)]
struct Registration {
    /// The program's name, as its reports give it
    #[arg(long, value_name = "NAME")]
    program: String,
    /// The version, as its reports give it
    #[arg(long, value_name = "V")]
    version: String,
    /// The revision that it was built from, in the server's copy of the repository
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    commit: String,
    /// The repository's path on the server, for a program that is not registered yet [default: .]
    #[arg(long, value_name = "DIR")]
    repo: Option<PathBuf>,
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
        Verb::List { program, limit } => return list(&client, program.as_deref(), limit, out).await,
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
    let Registration { program, version, commit, repo, build_ids, manifest } = registration;
    let parent = client.program(&program)?.to_string();
    let mut build = Build { version, commit, build_ids, ..Build::default() };
    if let Some(path) = manifest {
        build.manifest_text = input::read_text(&path, MAX_MANIFEST_BYTES)?;
        ensure!(!build.manifest_text.is_empty(), "{} is empty", input::describe(&path));
    }
    let mut service = client.of(CommitSearchServiceClient::new);
    let request =
        CreateBuildRequest { parent: parent.clone(), build: Some(build), request_id: String::new() };
    if let Some(repo) = &repo
        && let Ok(known) = service.get_program(GetProgramRequest { name: parent }).await
    {
        let (known, given) = (known.into_inner().repository, programs::creation(client, &program, repo)?);
        ensure!(
            given.program.is_some_and(|given| Path::new(&given.repository) == Path::new(&known)),
            "{program} is registered with the repository {known}; leave out --repo, or use `inquest programs update`"
        );
    }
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

async fn list(client: &Client, program: Option<&str>, limit: Option<usize>, out: Output) -> Result<()> {
    let (mut service, parent) = (client.of(CommitSearchServiceClient::new), client.programs(program)?);
    let builds = all_pages(limit, async |page_size, page_token| {
        let request = ListBuildsRequest { parent: parent.to_string(), page_size, page_token };
        let page = service.list_builds(request).await?.into_inner();
        Ok((page.builds, page.next_page_token))
    })
    .await?;
    out.show(&json!({ "builds": builds }), || {
        if builds.is_empty() {
            return "No build is registered. `inquest builds register` adds one.".to_owned();
        }
        let mut table = Table::new(["program", "version", "commit", "registered"]);
        for build in &builds {
            let time = output::time(build.create_time);
            table.row([&program_of(build), &build.version, &suspects::short(&build.commit), &time]);
        }
        table.to_string()
    })
}

fn describe(build: &Build) -> String {
    let tests = match &build.manifest {
        None => "none are generated: the commit has no inquest.toml".to_owned(),
        Some(manifest) if manifest.build.is_empty() => {
            "none are generated: the manifest has no build command".to_owned()
        }
        Some(_) if build.snapshot.is_none() => {
            "none are generated: the commit's files are too large".to_owned()
        }
        Some(manifest) => format!("generated for {}, built with: {}", manifest.binary, manifest.build),
    };
    let facts = [
        ("program", program_of(build)),
        ("version", build.version.clone()),
        ("commit", build.commit.clone()),
        ("previous", id_of(&build.previous_build)),
        ("build ids", build.build_ids.join(", ")),
        ("tests", tests),
        ("registered", output::time(build.create_time)),
    ];
    let known = facts.iter().filter(|(_, value)| !value.is_empty());
    known.map(|(label, value)| format!("{label:<10}  {}", plain(value))).collect::<Vec<_>>().join("\n")
}

fn program_of(build: &Build) -> String {
    ProgramName::of(&build.name).map(|program| program.id().to_owned()).unwrap_or_default()
}
