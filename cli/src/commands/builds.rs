//! `inquest builds`: maps the versions in reports to commits.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use inquest_client::{Client, UsageError, all_pages, builds, json::enum_word};
use inquest_commitsearch::MAX_MANIFEST_BYTES;
use inquest_local::files;
use inquest_proto::{
    Timestamp,
    names::{ProgramName, id_of},
    v1::{
        Build, BuildSource, DeployBuildRequest, GetBuildRequest, ListBuildsRequest, ListReleasesRequest,
        commit_search_service_client::CommitSearchServiceClient, replay,
    },
};
use serde_json::json;

use crate::{
    args::{ServerArgs, values},
    output::{self, Output, PROGRESS, Table, plain, short_sha},
};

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
    /// Record that a ring now runs a build, after a promotion or a rollback
    #[command(alias = "deploy")]
    Promote {
        /// The build's version
        version: String,
        /// The program that the build belongs to
        #[arg(long, value_name = "NAME")]
        program: String,
        /// The ring, which is a set of machines such as `canary`. Rings need no registration
        #[arg(long, value_name = "NAME")]
        ring: String,
        /// When the ring started to run it, such as 2026-03-01T12:00:00Z or 2h [default: now]
        #[arg(long, value_name = "TIME", value_parser = values::point_in_time)]
        at: Option<Timestamp>,
    },
    /// List builds, newest first
    List {
        /// Only this program's builds
        #[arg(long, value_name = "NAME")]
        program: Option<String>,
        /// List at most this many entries
        #[arg(long, value_name = "N", value_parser = values::count)]
        limit: Option<usize>,
    },
    /// Show a build
    Show {
        /// The build's version, or its full resource name
        version: String,
        /// The program that the build belongs to
        #[arg(long, value_name = "NAME")]
        program: Option<String>,
    },
    /// Show which buckets are fixed in a build, and which resolved buckets are back
    Replays {
        /// The build's version
        version: String,
        /// The program that the build belongs to
        #[arg(long, value_name = "NAME")]
        program: String,
        /// Wait until every reproducer has run, and exit with status 1 if a resolved bucket is back
        #[arg(long)]
        wait: bool,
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
    /// The revision that was built, in the server's copy of the repository [default: HEAD. If the server fetches the
    /// repository, that is the HEAD of the clone in the current directory]
    #[arg(long, value_name = "REV")]
    commit: Option<String>,
    /// The repository's path on the server, or its URL, if the program is not registered yet [default: the current
    /// directory]
    #[arg(long, env = "INQUEST_REPO", hide_env_values = true, value_name = "DIR")]
    repo: Option<PathBuf>,
    /// The container image that the build is deployed as. A server on Kubernetes investigates the build in this image
    #[arg(long, value_name = "REF")]
    image: Option<String>,
    /// A ring that runs the build from now on
    #[arg(long, value_name = "NAME")]
    ring: Option<String>,
    /// The version that this build is a hot fix of
    #[arg(long, value_name = "V")]
    hotfix_of: Option<String>,
    /// Another repository that is part of the build, and its revision. May be repeated up to 20 times
    #[arg(long = "source", value_name = "REPO=REV")]
    sources: Vec<String>,
    /// The build id of one of the build's executables, in hex. May be repeated
    #[arg(long = "build-id", value_name = "HEX")]
    build_ids: Vec<String>,
    /// A manifest to use instead of the commit's inquest.toml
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
            client.service(CommitSearchServiceClient::new).deploy_build(request).await?.into_inner()
        }
        Verb::List { program, limit } => return list(&client, program.as_deref(), limit, out).await,
        Verb::Replays { version, program, wait } => {
            return replays(&client, client.name(Some(&program), "builds", &version)?, wait, out).await;
        }
        Verb::Show { version, program } => {
            if program.is_none() && !version.starts_with("projects/") {
                return Err(UsageError("name the build's program with --program".into()).into());
            }
            let request = GetBuildRequest { name: client.name(program.as_deref(), "builds", &version)? };
            client.service(CommitSearchServiceClient::new).get_build(request).await?.into_inner()
        }
    };
    out.show(&build, || describe(&build))
}

async fn register(client: &Client, registration: Registration) -> Result<Build> {
    let Registration { program, version, commit, repo, image, ring, hotfix_of, sources, build_ids, manifest } =
        registration;
    let sources = sources.iter().map(|text| source(text)).collect::<Result<_>>()?;
    let mut build =
        Build { version, build_ids, hotfix_of: hotfix_of.unwrap_or_default(), sources, ..Build::default() };
    build.image = image.unwrap_or_default();
    if let Some(path) = manifest {
        build.manifest_text = files::read_text(&path, MAX_MANIFEST_BYTES)?;
        ensure!(!build.manifest_text.is_empty(), "{} is empty", files::describe(&path));
    }
    let registration = builds::Registration { program, build, commit, repository: repo, ring };
    builds::register(client, registration, PROGRESS).await
}

async fn replays(client: &Client, build: String, wait: bool, out: Output) -> Result<()> {
    let replays = builds::replays(client, build, wait).await?;
    let shown = out.show(&json!({ "replays": replays }), || {
        let mut table = Table::new(["bucket", "result", "signature", "note"]);
        for it in &replays {
            let note = if it.result() == replay::Result::Unknown { &*it.summary } else { "" };
            table.row([&id_of(&it.bucket), &enum_word(it.result().as_str_name()), &it.signature, &note]);
        }
        if replays.is_empty() {
            "No bucket has a result for this build. Buckets keep only the results of their latest builds."
                .to_owned()
        } else {
            table.to_string()
        }
    });
    output::ignore_closed_stdout(shown)?;
    ensure!(
        !wait || replays.iter().all(|it| it.result() != replay::Result::Back),
        "a resolved bucket is back in this build"
    );
    Ok(())
}

fn source(text: &str) -> Result<BuildSource> {
    let invalid = || UsageError("give --source as REPO=REV, such as ../ledger-core=v2.1".into());
    let (repository, commit) =
        text.rsplit_once('=').filter(|(a, b)| !a.is_empty() && !b.is_empty()).ok_or_else(invalid)?;
    Ok(BuildSource {
        repository: builds::repository_address(Path::new(repository))?,
        commit: commit.to_owned(),
    })
}

async fn list(client: &Client, program: Option<&str>, limit: Option<usize>, out: Output) -> Result<()> {
    let (mut service, parent) = (client.service(CommitSearchServiceClient::new), client.programs(program)?);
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
            table.row([&program_of(build), &build.version, &short_sha(&build.commit), &time, &rings]);
        }
        table.to_string()
    })
}

/// Explains why recent releases from sentry-cli have not become builds. This is only a hint, so errors are ignored.
async fn note_waiting_releases(client: &Client, parent: String) {
    let request = ListReleasesRequest { parent, page_size: 10, ..Default::default() };
    let Ok(page) = client.service(CommitSearchServiceClient::new).list_releases(request).await else {
        return;
    };
    for release in page.into_inner().releases.iter().filter(|it| it.build.is_empty() && !it.archived()) {
        output::note(output::plain(&format!(
            "the release {} is not a build yet: {}",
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
    let sources = build.sources.iter().map(|it| format!("{} at {}", it.repository, short_sha(&it.commit)));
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
    known.map(|(title, value)| format!("{title:<10}  {}", plain(&value))).collect::<Vec<_>>().join("\n")
}

fn program_of(build: &Build) -> String {
    ProgramName::of(&build.name).map(|program| program.id().to_owned()).unwrap_or_default()
}
