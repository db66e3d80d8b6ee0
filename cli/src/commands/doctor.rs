//! `inquest doctor`.

use std::{
    collections::BTreeSet,
    fmt::Display,
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::AtomicBool,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use console::style;
use inquest_commitsearch::{MAX_SNAPSHOT_BYTES, Repository, manifest_at};
use inquest_platform::DamageLog;
use inquest_proto::{
    names::id_of,
    v1::{
        Damage, ListProjectsRequest, Manifest, TestCommand, project_service_client::ProjectServiceClient,
        replica::State,
    },
};
use inquest_runtimes::{Workspace, requirements};
use inquest_sandbox::Backend;
use serde::Serialize;

use crate::{
    client::ServerArgs,
    credentials,
    output::{Output, explain, plain},
    process::NatsArgs,
    read_only::{Environment, ReadOnly},
};

const MIN_FREE_MIB: u64 = 1024;

#[derive(clap::Args)]
#[command(after_help = "It fails if anything is missing that it was asked to check.")]
pub(crate) struct Args {
    /// What to check [default: the tools and the data directory; and NATS and the server, if they are named]
    #[arg(value_name = "PART")]
    parts: Vec<Part>,
    /// The data directory of a server on this machine [default: ~/.local/share/inquest]
    #[arg(long, env = "INQUEST_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// The repository whose project is checked
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,
    #[command(flatten)]
    environment: Environment,
    #[command(flatten)]
    nats: NatsArgs,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    /// git, clang, Z3 and the sandbox
    Tools,
    /// Python, Node, Go, the JVM and Rust, for generating tests in their languages
    Runtimes,
    /// The repository's build system and toolchain, and whether its HEAD builds in the sandbox
    Project,
    /// The data directory, and any damage that a server has found in it
    Data,
    Nats,
    /// Its services, their dead letters, and any damage that they have found
    Server,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Check {
    name: String,
    ok: bool,
    detail: String,
    /// What does not work without it.
    needed_for: &'static str,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let wants = |part, is_usual| args.parts.contains(&part) || (args.parts.is_empty() && is_usual);
    let (nats, mut checks) = (args.nats.into_config()?, Vec::new());
    let mut damage = Vec::new();
    if wants(Part::Tools, true) {
        let clang = inquest_symex::find_compiler().map(|path| path.display().to_string());
        let solver = inquest_symex_engine::find_solver().map(|()| "loaded").map_err(anyhow::Error::msg);
        checks.extend([
            check("git", "repositories by URL, and the demo", git()),
            check("clang", "generating tests for C and C++", clang.map_err(Into::into)),
            check("z3", "the hardest branches", solver),
            check("sandbox", "building and running programs", sandbox()),
        ]);
    }
    let given: ReadOnly = args.environment.into();
    if wants(Part::Runtimes, false) {
        let host = given.host(Some(&std::path::absolute(&args.repo)?))?;
        checks.extend(requirements::toolchains(&host).into_iter().map(of_finding));
        let clang = requirements::llvm_of_rust(&host).map(inquest_symex::find_compiler_for);
        let found = clang.map(|clang| clang.map(|path| path.display().to_string()).map_err(Into::into));
        checks.extend(found.map(|found| check("llvm", "the concolic engine on Rust", found)));
    }
    if wants(Part::Project, false) {
        checks.extend(project(&args.repo, &given)?);
    }
    if wants(Part::Data, true) {
        let directory = std::path::absolute(credentials::data_directory(args.data)?)?;
        checks.push(check("data", "a server", data(&directory)));
        damage = DamageLog::of(&directory).list().unwrap_or_default();
    }
    if wants(Part::Nats, nats.is_some()) {
        let version = async { anyhow::Ok(nats.context("name it with --nats")?.check().await?) };
        checks.push(check(
            "nats",
            "a cluster",
            version.await.map(|version| format!("{version}, with JetStream")),
        ));
    }
    if wants(Part::Server, args.server.is_known()) {
        checks.extend(
            server(args.server, &mut damage)
                .await
                .unwrap_or_else(|error| vec![check::<&str>("server", "its clients", Err(error))]),
        );
    }
    // The services of one process share their notes, and the data directory may be that process's.
    let notes: BTreeSet<_> =
        damage.iter().map(|it| format!("{}: {} {}", it.file, it.problem, it.remedy)).collect();
    checks.extend(notes.into_iter().map(|note| check::<&str>("damage", "", Err(anyhow!(note)))));
    crate::output::read_or_not(
        out.show(&serde_json::json!({ "checks": checks }), || checks.iter().map(line).collect::<String>()),
    )?;
    let mut failed: Vec<&str> = checks.iter().filter(|it| !it.ok).map(|it| it.name.as_str()).collect();
    failed.dedup();
    ensure!(failed.is_empty(), "see to {}", failed.join(", "));
    Ok(())
}

fn check<T: Display>(name: &str, needed_for: &'static str, outcome: Result<T>) -> Check {
    let (ok, detail) =
        (outcome.is_ok(), outcome.map_or_else(|error| explain(&error), |found| found.to_string()));
    Check { name: name.into(), ok, detail, needed_for }
}

fn of_finding(requirements::Finding { name, purpose, outcome }: requirements::Finding) -> Check {
    check(name, purpose, outcome.map_err(anyhow::Error::msg))
}

fn line(Check { name, ok, detail, needed_for }: &Check) -> String {
    let mark = if *ok { style("ok  ").green() } else { style("FAIL").red().bold() };
    let purpose =
        if *ok || needed_for.is_empty() { String::new() } else { format!(" (needed for {needed_for})") };
    format!("{mark}  {name:<12}  {}{purpose}\n", plain(detail))
}

fn git() -> Result<String> {
    let output =
        Command::new("git").arg("--version").output().ok().context("it is not on PATH; install git")?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn sandbox() -> Result<String> {
    let backend = Backend::detect()?;
    Ok(match backend {
        Backend::Namespaces => backend.to_string(),
        Backend::Landlock if backend.has_unix_sockets() => {
            format!("{backend}, so tests have no /tmp and no loopback")
        }
        Backend::Landlock => format!("{backend}, so tests have no /tmp, no loopback and no Unix sockets"),
    })
}

fn project(clone: &Path, given: &ReadOnly) -> Result<Vec<Check>> {
    const PURPOSE: &str = "testing its commits";
    let repository = Repository::open(clone)?;
    let head = repository.resolve("HEAD")?;
    let (snapshot, host) = (repository.snapshot(head, MAX_SNAPSHOT_BYTES)?.tar_gz, given.host(Some(clone))?);
    let manifest = manifest_at(&repository, head, None)?;
    let start = manifest.as_ref().map_or(repository.subdirectory(), |manifest| &manifest.workdir);
    let workspace = Workspace::new(&snapshot, &host, None)?;
    let found = inquest_manifest::discover(&workspace.source, start).into_iter().next();
    let described = match (&found, &manifest) {
        (Some(project), _) => Ok(format!("{}, in ./{}", project.system, project.directory)),
        (None, Some(_)) => Ok("as its manifest says".to_owned()),
        (None, None) => {
            Err(anyhow!("no build system was found; write inquest.toml, or pass --build with a test"))
        }
    };
    let mut checks = vec![check("project", PURPOSE, described)];
    for program in found.iter().flat_map(|project| project.system.programs()) {
        let path = host.find(program).map(|path| path.display().to_string());
        checks.push(check(
            program,
            PURPOSE,
            path.context("it is not on PATH; install it, or name its prefix with --read-only"),
        ));
    }
    let transpiler =
        found.and_then(|project| requirements::transpiler(&host, &workspace.source, &project.directory));
    checks.extend(transpiler.map(of_finding));
    let test = TestCommand { command: "true".to_owned(), ..TestCommand::default() };
    let manifest =
        manifest.clone().unwrap_or_else(|| Manifest { workdir: start.to_owned(), ..Manifest::default() });
    let built =
        given.builder(clone)?.for_test(&snapshot, Some(&manifest), &test, None, &AtomicBool::new(false));
    let built = built.map_err(anyhow::Error::from).and_then(|artifact| match artifact.tolerated_failure() {
        Some(failure) => Err(anyhow!("{failure}")),
        None => Ok(format!("{} builds in the sandbox", head.short())),
    });
    checks.push(check("build", PURPOSE, built));
    Ok(checks)
}

fn data(directory: &Path) -> Result<String> {
    let existing = directory.ancestors().find(|it| it.exists()).unwrap_or(directory);
    tempfile::tempfile_in(existing).with_context(|| format!("cannot write in {}", existing.display()))?;
    let free = inquest_platform::free_bytes(existing)? >> 20;
    ensure!(free >= MIN_FREE_MIB, "{} has only {free} MiB left", directory.display());
    Ok(format!("{}, with {} GiB free", directory.display(), free >> 10))
}

async fn server(args: ServerArgs, damage: &mut Vec<Damage>) -> Result<Vec<Check>> {
    let client = args.connect()?;
    let services = match super::services::list(&client).await {
        Err(status) if status.code() == tonic::Code::PermissionDenied => {
            client.of(ProjectServiceClient::new).list_projects(ListProjectsRequest::default()).await?;
            return Ok(vec![check(
                "server",
                "its clients",
                Ok("it answers; an administrator's token would show more"),
            )]);
        }
        services => services?,
    };
    damage.extend(services.iter().flat_map(|it| &it.replicas).flat_map(|it| it.damage.clone()));
    let judge = |name: &str| {
        let service = services.iter().find(|it| id_of(&it.name) == name).context("it has never run")?;
        if let Some(replica) = service.replicas.iter().find(|it| it.state() != State::Serving) {
            bail!("{}", replica.problem);
        }
        let letters: u64 = service.replicas.iter().map(|it| it.dead_letter_count).sum();
        ensure!(letters == 0, "it has set work aside; see `inquest dead-letters list`");
        let versions = service.replicas.iter().map(|it| it.version.as_str()).collect::<BTreeSet<_>>();
        Ok(format!("{} serving, at {}", service.replicas.len(), Vec::from_iter(versions).join(" and ")))
    };
    let names = [
        inquest_ingest::NAME,
        inquest_bucket::NAME,
        inquest_symex::NAME,
        inquest_localize::NAME,
        inquest_commitsearch::NAME,
    ];
    Ok(names.map(|name| check(name, "investigations", judge(name))).into())
}
