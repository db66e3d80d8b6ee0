//! `inquest suspects`: ranks the commits of a local repository, or the commits of a program on the server.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use inquest_client::UsageError;
use inquest_commitsearch::DEFAULT_SUSPECTS;
use inquest_commitsearch_engine::{Knowledge, PathFilter};
use inquest_local::suspects::{Search, SearchResult, read_past_symptoms, read_symptom, search};
use inquest_proto::v1::verification_step;

use super::commits::{self, RingArgs};
use crate::{
    args::{RepositoryArgs, SandboxArgs, ServerArgs, UserTestArgs, values},
    output::{Output, PROGRESS, ignore_closed_stdout},
    present::suspects::show,
};

#[derive(clap::Args)]
#[command(
    after_help = "With --test, the exit status is 1 after Ctrl-C, or if the test neither passed nor showed the failure \
at any commit.

Examples:
  inquest suspects crash.txt --good v1.0
  inquest suspects error.log --good v1.0 --test 'python3 -m unittest tests.test_tax'
  inquest suspects alert.txt --program shop --ring canary"
)]
pub(crate) struct Args {
    /// A file with a stack trace, a log or a description. `-` is standard input
    symptom: PathBuf,
    #[command(flatten)]
    repository: RepositoryArgs,
    /// A revision without the bug [default: the nearest tag before --bad, or else 500 commits back; with --program, the
    /// previous build]
    #[arg(long, value_name = "REV")]
    good: Option<String>,
    /// A revision that shows the bug [default: the version that the symptom names, or else HEAD; with --program, the
    /// newest build]
    #[arg(long, value_name = "REV")]
    bad: Option<String>,
    /// How many commits to list
    #[arg(long, value_name = "N", default_value_t = DEFAULT_SUSPECTS, value_parser = values::count)]
    top: usize,
    /// Search only this directory or pattern, relative to the repository's root. A leading `!` excludes it. May be
    /// repeated [default: the manifest's `paths`]
    #[arg(long = "path", value_name = "PATH")]
    paths: Vec<String>,
    /// An earlier report or alert, or a `.jsonl` file of them. Words that occur in many of them count less. May be
    /// repeated
    #[arg(long, value_name = "FILE")]
    reports: Vec<PathBuf>,
    /// Read every commit from scratch, without using or updating the index
    #[arg(long, conflicts_with = "index")]
    no_index: bool,
    #[command(flatten)]
    test: UserTestArgs,
    #[command(flatten)]
    sandbox: SandboxArgs,
    /// Search this program's builds on the server, instead of a repository
    #[arg(long, value_name = "NAME", conflicts_with_all = ["repo", "index", "no_index", "paths", "reports", "reviews", "any_test"])]
    program: Option<String>,
    #[command(flatten)]
    ring: RingArgs,
    #[command(flatten)]
    server: ServerArgs,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    if let Some(program) = args.program {
        let search = commits::Search {
            symptom: args.symptom,
            program,
            good: args.good,
            bad: args.bad,
            top: args.top,
            ring: args.ring,
        };
        return search.run(&args.server.connect()?, out).await;
    }
    let filter = PathFilter::new(&args.paths).map_err(|error| UsageError(error.to_string()))?;
    let test = args.test.command(&args.repository.repo)?;
    let symptom = read_symptom(&args.symptom, inquest_stacktrace::MAX_TEXT_BYTES)?;
    let (symptoms, comments) = (read_past_symptoms(&args.reports)?, args.repository.review_comments()?);
    let repository =
        args.repository.open()?.with_index(if args.no_index { None } else { args.repository.index()? });
    let request = Search {
        symptom: &symptom,
        good: args.good.as_deref(),
        bad: args.bad.as_deref(),
        filter: (!args.paths.is_empty()).then_some(filter),
        knowledge: Knowledge { symptoms, comments, ..Knowledge::default() },
        max_suspects: args.top,
        test,
        clone: &args.repository.repo,
        access: args.sandbox.into(),
    };
    let SearchResult { ranking, verification, is_interrupted } = search(&repository, request, PROGRESS)?;
    let Some(verification) = verification else { return show(&ranking, None, out) };
    ignore_closed_stdout(show(&ranking, Some(&verification), out))?;
    ensure!(!is_interrupted, "interrupted");
    let is_tested = verification.steps.iter().any(|step| step.result() != verification_step::Result::Skipped);
    ensure!(is_tested, "the test said nothing about any commit");
    Ok(())
}
