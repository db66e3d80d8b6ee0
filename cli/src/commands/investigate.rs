//! `inquest investigate`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use inquest_bucket_engine::Rules;
use inquest_commitsearch::MAX_MANIFEST_BYTES;
use inquest_commitsearch_engine::{Report, Repository};
use inquest_localize_collect::coverage_directory;
use inquest_proto::v1::{investigation::State, report::Content};
use inquest_stacktrace::{MAX_TRACES, Trace};

use super::suspects::local_path;
use crate::{
    bad_revision,
    chain::{self, Case},
    dumps::{SymbolArgs, Symbolizer},
    failures::{self, Body, Failure},
    given::GivenArgs,
    input,
    output::{Output, note, plain},
    own_test::TestArgs,
    read_only::Environment,
    services,
    verdict::{self, Saved},
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  inquest investigate crash.txt --repo . --good v1.0")]
pub(crate) struct Args {
    /// A file with a stack trace, a Sentry event or envelope, a minidump or a core file, or - for standard input
    report: PathBuf,
    /// Which of the file's failures to investigate, counted from 1 as `inquest analyze` lists them
    #[arg(long, value_name = "N", value_parser = input::count)]
    failure: Option<usize>,
    /// The program's git repository, or its URL. It is only read
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,
    /// A revision without the bug [default: the tag before --bad]
    #[arg(long, value_name = "REV")]
    good: Option<String>,
    /// The revision that crashed [default: the version that the report names, or else HEAD]
    #[arg(long, value_name = "REV")]
    bad: Option<String>,
    /// How to build and run every commit [default: inquest.toml at --bad]
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    #[command(flatten)]
    symbols: SymbolArgs,
    #[command(flatten)]
    given: GivenArgs,
    #[command(flatten)]
    test: TestArgs,
    /// The time for generating tests; builds and verification have limits of their own
    #[arg(long, default_value = "60s", value_parser = services::budget)]
    budget: Duration,
    /// How many cores to generate tests on
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: u16,
    /// Make the search for an input repeatable: the same seed makes the same choices again, on one core
    #[arg(long, visible_alias = "seed", value_name = "N", conflicts_with = "jobs")]
    random_seed: Option<u64>,
    /// Look for no patch once the commit is verified
    #[arg(long)]
    no_fix: bool,
    /// The directory to save the reproducer and the patch in [default: a new temporary one]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Save what each generated test covered, for `inquest localize DIR --interactive`
    #[arg(long, value_name = "DIR")]
    coverage: Option<PathBuf>,
    #[command(flatten)]
    environment: Environment,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let (report, text, trace) = read_report(&args.report, args.failure, &mut args.symbols.open()?)?;
    let manifest =
        args.manifest.as_deref().map(|path| input::read_text(path, MAX_MANIFEST_BYTES)).transpose()?;
    if let Some(directory) = &args.out {
        std::fs::create_dir_all(directory).with_context(|| format!("cannot make {}", directory.display()))?;
    }
    if let Some(directory) = &args.coverage {
        coverage_directory::make(directory)
            .with_context(|| format!("cannot make {}", directory.display()))?;
    }
    let repository = local_path(&args.repo)?;
    let (given, good) = (args.bad.as_deref(), args.good.as_deref());
    let bad = bad_revision::choose(
        &Repository::open(&repository)?,
        Report { text: &text, trace: Some(&trace) },
        given,
        good,
    );
    let case = Case {
        coverage: args.coverage,
        report,
        test: args.test.command(&args.repo)?,
        repository,
        good: args.good,
        bad,
        manifest,
        inputs: args.given.attachment()?,
        budget: args.budget,
        jobs: args.jobs,
        random_seed: args.random_seed,
        skip_fix: args.no_fix,
        read_only: args.environment.into(),
    };
    investigate(&case, args.out.as_deref(), out).await
}

/// Frames are named here, since the private server has no symbols. Returns what to send, the text and the trace.
fn read_report(
    path: &Path,
    number: Option<usize>,
    symbolizer: &mut Symbolizer,
) -> Result<(Content, String, Trace)> {
    let name = input::describe(path);
    let mut all: Vec<Failure> = failures::read(path).take(MAX_TRACES).collect();
    let (count, has_text) = (all.len(), |it: &Failure| matches!(it.body, Body::Trace(_, Some(_))));
    let position = number.map_or_else(|| all.iter().position(has_text).unwrap_or(0), |number| number - 1);
    ensure!(position < count, "{name} holds {count} failures");
    let Failure { body, report, .. } = all.swap_remove(position);
    let (read, text) = match body {
        Body::Dump(dump) => (symbolizer.unwind(&name, &dump).with_context(|| name.clone())?.trace, None),
        Body::Trace(trace, text) => (*trace, text),
        Body::Unread(cause, None) => bail!(cause),
        Body::Unread(cause, Some(_)) => bail!("{name}: {cause}"),
    };
    if count > 1 && number.is_none() {
        let signature = Rules::built_in().classify(&read).signature;
        note(plain(&format!(
            "{name} holds {count} failures, and only number {} is used, which is {signature}; `inquest analyze` \
             lists them all, and --failure N chooses one",
            position + 1
        )));
    }
    let trace = symbolizer.name(read.clone()).trace;
    let content = match text.as_ref().filter(|_| trace == read) {
        Some(text) => Content::Text(text.clone().into()),
        None => Content::Trace((&trace).into()),
    };
    let release =
        if report.version.is_empty() { String::new() } else { format!("version {}", report.version) };
    Ok((content, text.unwrap_or(release), trace))
}

/// Runs the chain, saves the reproducer below `directory` and prints the verdict.
pub(super) async fn investigate(case: &Case, directory: Option<&Path>, out: Output) -> Result<()> {
    let read_only = case.read_only.directories()?;
    let record = chain::investigate(case).await?;
    let saved = Saved::new(&record, directory, &case.repository, case.manifest.as_deref())
        .map(|saved| saved.map(|saved| saved.reading(&read_only)));
    // The verdict took long to reach, so it is printed even if the reproducer could not be saved.
    verdict::show_saved(&record.investigation, saved.as_ref().ok().and_then(Option::as_ref), out)?;
    ensure!(record.investigation.state() != State::Cancelled, "interrupted");
    saved.map(drop)
}
