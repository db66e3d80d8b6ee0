//! Ranks the commits of a local repository for a symptom, and verifies the culprit if the user gives a test.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use inquest_client::Progress;
use inquest_commitsearch::{Bug, ProofInput, commit_ranking, manifest_at, prove};
use inquest_commitsearch_engine::{
    Comment, Knowledge, PastSymptom, PathFilter, Query, Report, Repository, parse_reviews,
};
use inquest_proto::v1::{CommitRanking, TestCommand, Verification};
use inquest_server::SandboxAccess;

use crate::{cache, files, local_jobs::LocalJobs, report_files, repository::choose_bad_revision};

const MAX_REVIEW_FILE_BYTES: usize = 256 << 20;

/// A search for the commit that introduced a bug.
pub struct Search<'a> {
    /// A stack trace, a log or a description.
    pub symptom: &'a str,
    pub good: Option<&'a str>,
    pub bad: Option<&'a str>,
    /// The paths to search. The default is the manifest's `paths`.
    pub filter: Option<PathFilter>,
    pub knowledge: Knowledge,
    pub max_suspects: usize,
    /// The test that verifies the culprit.
    pub test: Option<TestCommand>,
    /// The user's clone, whose toolchains and dependencies the test uses.
    pub clone: &'a Path,
    pub access: SandboxAccess,
}

pub struct SearchResult {
    pub ranking: CommitRanking,
    /// Present if the search had a test.
    pub verification: Option<Verification>,
    /// Whether SIGINT or SIGTERM ended the verification early.
    pub is_interrupted: bool,
}

/// Ranks the commits between the good and the bad revision, and then runs the test on them.
pub fn search(repository: &Repository, search: Search, progress: &dyn Progress) -> Result<SearchResult> {
    let Search { symptom, good, bad, filter, knowledge, max_suspects, test, clone, access } = search;
    let trace = inquest_stacktrace::parse(symptom).ok();
    let report = Report { text: symptom, trace: trace.as_ref() };
    let range = repository.range(good, &choose_bad_revision(repository, report, bad, good, progress))?;
    let manifest = manifest_at(repository, range.bad, None).unwrap_or_else(|error| {
        progress.note(&format!("the manifest is not used, since {error}"));
        None
    });
    let manifest = manifest.unwrap_or_default();
    let filter = &filter.map_or_else(|| PathFilter::new(&manifest.paths), Ok)?;
    progress.activity(&format!("reading {} commits", range.commits.len()));
    let ranking = repository
        .rank(&range, &Query { symptom, trace: None, lines: &[], filter, knowledge: &knowledge })?;
    let mut listed = commit_ranking(&range, &ranking, max_suspects);
    let Some(test) = test else {
        return Ok(SearchResult { ranking: listed, verification: None, is_interrupted: false });
    };

    let mut jobs = LocalJobs::new(cache::builder(&access, clone, progress)?, progress)?;
    let bug = Bug {
        repository,
        bad: range.bad,
        symptom,
        report: trace.as_ref().filter(|trace| !trace.frames.is_empty()),
        manifest: Some(manifest),
        test: Some(test),
        reproducer: None,
    };
    let case = ProofInput {
        bug,
        range,
        ranking,
        may_widen: good.is_none(),
        covered_files: Vec::new(),
        narrows: false,
    };
    let (verification, _) = prove(case, &mut jobs);
    verification.apply_to(&mut listed.suspects);
    listed.suspects.truncate(max_suspects);
    Ok(SearchResult {
        ranking: listed,
        verification: Some(verification),
        is_interrupted: jobs.is_interrupted(),
    })
}

/// Reads a symptom from a file, which must not be blank.
pub fn read_symptom(path: &Path, max_bytes: usize) -> Result<String> {
    let symptom = files::read_text(path, max_bytes)?;
    ensure!(
        !symptom.trim().is_empty(),
        "{} is empty; give a trace, a log or a description",
        files::describe(path)
    );
    Ok(symptom)
}

/// Reads review comments from files in GitHub's or GitLab's JSON format.
pub fn read_reviews(paths: &[PathBuf]) -> Result<Vec<Comment>> {
    let mut comments = Vec::new();
    for path in paths {
        let text = files::read_text(path, MAX_REVIEW_FILE_BYTES)?;
        comments
            .extend(parse_reviews(&text).with_context(|| format!("cannot use {}", files::describe(path)))?);
    }
    Ok(comments)
}

/// Reads earlier reports or alerts, from which the search learns which words are common.
pub fn read_past_symptoms(paths: &[PathBuf]) -> Result<Vec<PastSymptom>> {
    let read = |entry: report_files::Entry| {
        let text = entry.text.map_err(|problem| anyhow!("{}: {problem}", entry.id))?;
        Ok(PastSymptom::new(&text, inquest_stacktrace::parse(&text).ok().as_ref()))
    };
    paths.iter().flat_map(|path| report_files::read(path)).map(read).collect()
}
