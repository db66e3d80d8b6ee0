//! `inquest suspects`: ranks the commits of a repository, or those of a program on the server.

mod knowledge;
mod local_jobs;
mod present;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use inquest_commitsearch::{Bug, Case, DEFAULT_SUSPECTS, commit_ranking, manifest_at, prove};
use inquest_commitsearch_engine::{Knowledge, PathFilter, Query, Remote, Report, Repository};
use inquest_proto::v1::verification_step;
pub(super) use knowledge::{past_symptoms, read_reviews};
pub(super) use present::{as_text, short, show};

use self::local_jobs::LocalJobs;
use super::commits::{self, RingArgs};
use crate::client::ServerArgs;
use crate::output::{self, Output};
use crate::own_test::TestArgs;
use crate::progress::Progress;
use crate::read_only::{Environment, ReadOnly};
use crate::{WrongCall, bad_revision, cache, input};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  inquest suspects crash.txt --good v1.0
  inquest suspects error.log --good v1.0 --test 'python3 -m unittest tests.test_tax'
  inquest suspects alert.txt --program shop --ring canary")]
pub(crate) struct Args {
    /// A file with a stack trace, a log or a description; `-` is standard input
    symptom: PathBuf,
    #[command(flatten)]
    repository: RepositoryArgs,
    /// A revision without the bug [default: the previous tag, or a program's previous build]
    #[arg(long, value_name = "REV")]
    good: Option<String>,
    /// A revision that shows the bug [default: the version that the symptom names, or else HEAD; or a program's
    /// newest build]
    #[arg(long, value_name = "REV")]
    bad: Option<String>,
    /// How many commits to list
    #[arg(long, value_name = "N", default_value_t = DEFAULT_SUSPECTS, value_parser = input::count)]
    top: usize,
    /// Search only this directory or pattern, from the repository's root; `!` in front leaves it out;
    /// may be repeated [default: the manifest's paths]
    #[arg(long = "path", value_name = "PATH")]
    paths: Vec<String>,
    /// An earlier report or alert, or a .jsonl file of them. Words that many have count less; may be repeated
    #[arg(long, value_name = "FILE")]
    reports: Vec<PathBuf>,
    /// Read every commit afresh, and keep nothing
    #[arg(long, conflicts_with = "index")]
    no_index: bool,
    #[command(flatten)]
    test: TestArgs,
    #[command(flatten)]
    environment: Environment,
    /// Search this program's builds on the server, in place of a repository
    #[arg(long, value_name = "NAME", conflicts_with_all = ["repo", "index", "no_index", "paths", "reports", "reviews", "any_test"])]
    program: Option<String>,
    #[command(flatten)]
    ring: RingArgs,
    #[command(flatten)]
    server: ServerArgs,
}

/// A repository that is read without a server.
#[derive(clap::Args)]
pub(super) struct RepositoryArgs {
    /// The git repository, which may be bare or read-only, or its URL
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,
    /// The directory of the index of commits [default: in the user's cache]
    #[arg(long, value_name = "DIR")]
    index: Option<PathBuf>,
    /// Review comments, in GitHub's or GitLab's JSON; may be repeated
    #[arg(long, value_name = "FILE")]
    pub(super) reviews: Vec<PathBuf>,
}

impl RepositoryArgs {
    pub(super) fn open(&self) -> Result<Repository> {
        Ok(Repository::open(&local_path(&self.repo)?)?)
    }

    pub(super) fn index(&self) -> Result<Option<PathBuf>> {
        let Some(directory) = &self.index else { return Ok(cache::directory("index")) };
        std::fs::create_dir_all(directory)
            .with_context(|| format!("cannot use {} for the index", directory.display()))?;
        Ok(Some(directory.clone()))
    }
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
    let given = PathFilter::new(&args.paths).map_err(|error| WrongCall(error.to_string()))?;
    let test = args.test.command(&args.repository.repo)?;
    let symptom = read_symptom(&args.symptom, inquest_stacktrace::MAX_TEXT_BYTES)?;
    let (symptoms, comments) = (past_symptoms(&args.reports)?, read_reviews(&args.repository.reviews)?);
    let knowledge = &Knowledge { symptoms, comments, ..Knowledge::default() };
    let repository =
        args.repository.open()?.with_index(if args.no_index { None } else { args.repository.index()? });
    let trace = inquest_stacktrace::parse(&symptom).ok();
    let report = Report { text: &symptom, trace: trace.as_ref() };
    let bad = bad_revision::choose(&repository, report, args.bad.as_deref(), args.good.as_deref());
    let range = repository.range(args.good.as_deref(), &bad)?;
    let manifest = manifest_at(&repository, range.bad, None).unwrap_or_else(|error| {
        output::note(format_args!("the manifest is not used, since {error}"));
        None
    });
    let manifest = manifest.unwrap_or_default();
    let filter = &if args.paths.is_empty() { PathFilter::new(&manifest.paths)? } else { given };
    let progress = Progress::start();
    progress.doing(&format!("reading {} commits", range.commits.len()));
    let ranking =
        repository.rank(&range, &Query { symptom: &symptom, trace: None, lines: &[], filter, knowledge })?;
    progress.clear();

    let mut shown = commit_ranking(&range, &ranking, args.top);
    let Some(test) = test else { return show(&shown, None, out) };
    let mut jobs = LocalJobs::new(ReadOnly::from(args.environment).builder(&args.repository.repo)?)?;
    let bug = Bug {
        repository: &repository,
        bad: range.bad,
        symptom: &symptom,
        report: trace.as_ref().filter(|trace| !trace.frames.is_empty()),
        manifest: Some(manifest),
        test: Some(test),
        reproducer: None,
    };
    let case = Case {
        bug,
        range,
        ranking,
        may_widen: args.good.is_none(),
        covered_files: Vec::new(),
        narrows: false,
    };
    let (verification, _) = prove(case, &mut jobs);
    let is_interrupted = jobs.finish();
    verification.apply_to(&mut shown.suspects);
    shown.suspects.truncate(args.top);
    crate::output::read_or_not(show(&shown, Some(&verification), out))?;
    ensure!(!is_interrupted, "interrupted");
    let is_tested = verification.steps.iter().any(|step| step.result() != verification_step::Result::Skipped);
    ensure!(is_tested, "the test said nothing about any commit");
    Ok(())
}

/// A repository's path. For a URL, that of its mirror in the user's cache, brought up to date.
pub(super) fn local_path(repository: &Path) -> Result<PathBuf> {
    let text = repository.to_string_lossy();
    if let Some(path) = text.strip_prefix("file://") {
        return Ok(path.into());
    }
    let Some(remote) = (if repository.exists() { None } else { Remote::parse(&text)? }) else {
        return Ok(repository.to_owned());
    };
    let directory = cache::directory("mirrors")
        .context("there is no directory for a mirror; name one in INQUEST_CACHE")?;
    let progress = Progress::start();
    progress.doing(&format!("fetching {remote}"));
    let mirror = remote.mirror(&directory, true);
    progress.clear();
    Ok(mirror?)
}

pub(super) fn read_symptom(path: &Path, max_bytes: usize) -> Result<String> {
    let symptom = input::read_text(path, max_bytes)?;
    ensure!(
        !symptom.trim().is_empty(),
        "{} is empty; give a trace, a log or a description",
        input::describe(path)
    );
    Ok(symptom)
}
