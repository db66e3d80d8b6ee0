//! `inquest doctor`: checks this machine, a project or a server for problems.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use console::style;
use inquest_client::data_directory;
use inquest_doctor::{self as doctor, Check};

use crate::{
    args::{NatsArgs, SandboxArgs, ServerArgs},
    output::{Output, PROGRESS, ignore_closed_stdout, plain},
};

#[derive(clap::Args)]
#[command(after_help = "The exit status is 1 if any check fails.")]
pub(crate) struct Args {
    /// The parts to check [default: `tools` and `data`, plus `nats` and `server` if they are configured]
    #[arg(value_name = "PART")]
    parts: Vec<Part>,
    /// The data directory of a server on this machine [default: ~/.local/share/inquest]
    #[arg(long, env = "INQUEST_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// The repository for the `project` and `runtimes` checks
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,
    #[command(flatten)]
    sandbox: SandboxArgs,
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
    /// The connection to NATS, and its JetStream
    Nats,
    /// The server's services, their dead letters, and any damage that they have found
    Server,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let wants = |part, is_default| args.parts.contains(&part) || (args.parts.is_empty() && is_default);
    let (nats, access) = (args.nats.into_config()?, args.sandbox.into());
    let (mut checks, mut data, mut damage) = (Vec::new(), None, Vec::new());
    if wants(Part::Tools, true) {
        checks.extend(doctor::tools());
    }
    if wants(Part::Runtimes, false) {
        checks.extend(doctor::runtimes(&args.repo, &access)?);
    }
    if wants(Part::Project, false) {
        checks.extend(doctor::project(&args.repo, &access, PROGRESS)?);
    }
    if wants(Part::Data, true) {
        checks.push(doctor::data_directory(data.insert(std::path::absolute(data_directory(args.data)?)?)));
    }
    if wants(Part::Nats, nats.is_some()) {
        checks.push(doctor::nats(nats).await);
    }
    if wants(Part::Server, args.server.is_known()) {
        let (services, reported) = doctor::server(args.server.connect()).await;
        checks.extend(services);
        damage = reported;
    }
    checks.extend(doctor::damage(damage, data.as_deref()));
    ignore_closed_stdout(
        out.show(&serde_json::json!({ "checks": checks }), || checks.iter().map(line).collect::<String>()),
    )?;
    let mut failed: Vec<&str> = checks.iter().filter(|it| !it.ok).map(|it| it.name.as_str()).collect();
    failed.dedup();
    ensure!(failed.is_empty(), "these checks failed: {}", failed.join(", "));
    Ok(())
}

fn line(Check { name, ok, detail, needed_for }: &Check) -> String {
    let mark = if *ok { style("ok  ").green() } else { style("FAIL").red().bold() };
    let purpose =
        if *ok || needed_for.is_empty() { String::new() } else { format!(" (needed for {needed_for})") };
    format!("{mark}  {name:<12}  {}{purpose}\n", plain(detail))
}
