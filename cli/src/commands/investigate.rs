//! `inquest investigate`: investigates one crash report without a server.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use inquest_commitsearch::MAX_MANIFEST_BYTES;
use inquest_commitsearch_engine::{Report, Repository};
use inquest_local::{
    files,
    investigate::{InvestigationInput, LoadedReport, read_report},
    repository::{choose_bad_revision, local_path},
    saved::Saved,
};
use inquest_localize_collect::coverage_directory;
use inquest_proto::v1::investigation::State;

use crate::{
    args::{InputArgs, SandboxArgs, SymbolArgs, UserTestArgs, values},
    output::{Output, PROGRESS, progress},
    present::investigation::show_saved,
};

#[derive(clap::Args)]
#[command(
    after_help = "The exit status is 0 once there is a verdict, however weak it is. It is 1 if the report, the \
                        repository or the manifest cannot be used, or after Ctrl-C."
)]
pub(crate) struct Args {
    /// A file with a stack trace, a Sentry event or envelope, a minidump or a core file, or `-` for standard input
    report: PathBuf,
    /// Which of the file's failures to investigate, counted from 1 in the order that `inquest analyze` lists them
    /// [default: the first]
    #[arg(long, value_name = "N", value_parser = values::count)]
    failure: Option<usize>,
    /// The program's git repository, or its URL. It is only read
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,
    /// A revision without the bug [default: the tag before --bad, or an earlier tag if the bug is older]
    #[arg(long, value_name = "REV")]
    good: Option<String>,
    /// The revision that crashed. Uncommitted changes are ignored [default: the version that the report names, or else
    /// HEAD]
    #[arg(long, value_name = "REV")]
    bad: Option<String>,
    /// A manifest that says how to build and run every commit [default: inquest.toml at --bad]
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    #[command(flatten)]
    symbols: SymbolArgs,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    test: UserTestArgs,
    /// How long to spend on generating tests. Builds and verification have their own time limits
    #[arg(long, default_value = "60s", value_name = "TIME", value_parser = values::duration)]
    budget: Duration,
    /// How many cores to generate tests on
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: u16,
    /// Make the search for an input repeatable. The same seed gives the same choices, and the search uses one core
    #[arg(long, visible_alias = "seed", value_name = "N", conflicts_with = "jobs")]
    random_seed: Option<u64>,
    /// Do not look for a patch after the commit is verified
    #[arg(long)]
    no_fix: bool,
    /// The directory to save the reproducer and the patch in [default: a new temporary directory]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Save each generated test's coverage in this directory, for `inquest localize DIR --interactive`
    #[arg(long, value_name = "DIR")]
    coverage: Option<PathBuf>,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let LoadedReport { content, text, trace } =
        read_report(&args.report, args.failure, &mut args.symbols.open()?, PROGRESS)?;
    let manifest =
        args.manifest.as_deref().map(|path| files::read_text(path, MAX_MANIFEST_BYTES)).transpose()?;
    if let Some(directory) = &args.out {
        std::fs::create_dir_all(directory)
            .with_context(|| format!("cannot create {}", directory.display()))?;
    }
    if let Some(directory) = &args.coverage {
        coverage_directory::create(directory)
            .with_context(|| format!("cannot create {}", directory.display()))?;
    }
    let repository = local_path(&args.repo, PROGRESS)?;
    let (given, good) = (args.bad.as_deref(), args.good.as_deref());
    let bad = choose_bad_revision(
        &Repository::open(&repository)?,
        Report { text: &text, trace: Some(&trace) },
        given,
        good,
        PROGRESS,
    );
    let case = InvestigationInput {
        coverage: args.coverage,
        report: content,
        test: args.test.command(&args.repo)?,
        repository,
        good: args.good,
        bad,
        manifest,
        inputs: args.inputs.attachment()?,
        budget: args.budget,
        jobs: args.jobs,
        random_seed: args.random_seed,
        skip_fix: args.no_fix,
        access: args.sandbox.into(),
    };
    investigate(&case, args.out.as_deref(), out).await
}

/// Runs the investigation, saves the reproducer under `directory`, and prints the verdict.
pub(super) async fn investigate(
    case: &InvestigationInput,
    directory: Option<&Path>,
    out: Output,
) -> Result<()> {
    let read_only = case.access.readable_directories()?;
    let record = inquest_local::investigate::investigate(case, PROGRESS).await?;
    progress::print_line("");
    let saved = Saved::new(&record, directory, &case.repository, case.manifest.as_deref())
        .map(|saved| saved.map(|saved| saved.with_read_only(&read_only)));
    // The verdict took a long time to reach, so it is printed even if the reproducer could not be saved.
    show_saved(&record.investigation, saved.as_ref().ok().and_then(Option::as_ref), out)?;
    ensure!(record.investigation.state() != State::Cancelled, "interrupted");
    saved.map(drop)
}
