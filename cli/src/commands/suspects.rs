//! `inquest suspects`: ranks the commits of a local repository.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use console::style;
use inquest_commitsearch::{DEFAULT_SUSPECTS, commit_ranking, manifest_at};
use inquest_commitsearch_engine::{PathFilter, Query, Repository};
use inquest_proto::v1::{CommitRanking, Suspect};
use serde_json::{Value, json};

use crate::WrongCall;
use crate::input;
use crate::output::{self, Output, plain, plain_lines};
use crate::progress::Progress;

/// People see the best hunk of this many suspects.
const HUNKS_SHOWN: usize = 3;
const SHORT_ID_DIGITS: usize = 10;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A file with a stack trace, a log or a description; `-` is standard input
    symptom: PathBuf,
    /// The git repository, which may be bare or read-only
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,
    /// A revision without the bug [default: the previous tag]
    #[arg(long, value_name = "REV")]
    good: Option<String>,
    /// A revision that shows the bug
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    bad: String,
    /// How many commits to list
    #[arg(long, value_name = "N", default_value_t = DEFAULT_SUSPECTS, value_parser = input::count)]
    top: usize,
    /// Search only this folder or pattern, from the repository's root; `!` in front leaves it out;
    /// may be repeated [default: the manifest's paths]
    #[arg(long = "path", value_name = "PATH")]
    paths: Vec<String>,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let given = PathFilter::new(&args.paths).map_err(|error| WrongCall(error.to_string()))?;
    let symptom = read_symptom(&args.symptom, inquest_stacktrace::MAX_TEXT_BYTES)?;
    let repository = Repository::open(&args.repo)?;
    let range = repository.range(args.good.as_deref(), &args.bad)?;
    let filter = match args.paths.is_empty().then(|| manifest_at(&repository, range.bad, None)) {
        Some(Ok(Some(manifest))) => PathFilter::new(manifest.paths)?,
        Some(Err(error)) => {
            output::note(format_args!("searching all paths, since {error}"));
            given
        }
        Some(Ok(None)) | None => given,
    };
    let progress = Progress::start();
    progress.doing(&format!("reading {} commits", range.commits.len()));
    let ranking =
        repository.rank(&range, &Query { symptom: &symptom, trace: None, lines: &[], filter: &filter })?;
    progress.clear();
    show(&commit_ranking(&range, &ranking, args.top), out)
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

pub(super) fn show(ranking: &CommitRanking, out: Output) -> Result<()> {
    let outcome = ranking.outcome.clone().unwrap_or_default();
    let value = json!({
        "commits": ranking.suspects.iter().map(as_json).collect::<Vec<_>>(),
        "good": ranking.good,
        "bad": ranking.bad,
        "candidates": ranking.candidate_count,
        "guess": ranking.guess,
        "notes": outcome.detail.lines().collect::<Vec<_>>(),
    });
    out.show(&value, || {
        let mut text = format!("{}\n", style(plain(&outcome.summary)).bold());
        if !outcome.detail.is_empty() {
            let _ = writeln!(text, "{}", plain_lines(&outcome.detail, ""));
        }
        for (place, suspect) in ranking.suspects.iter().enumerate() {
            describe(&mut text, place, suspect);
        }
        text
    })
}

/// The start of a commit's id.
pub(super) fn short(sha: &str) -> &str {
    sha.get(..SHORT_ID_DIGITS).unwrap_or(sha)
}

fn as_json(suspect: &Suspect) -> Value {
    json!({
        "sha": suspect.sha,
        "score": suspect.score,
        "reasons": suspect.reasons,
        "subject": suspect.subject,
        "author": suspect.author,
        "time": suspect.commit_time,
        "hunk": suspect.hunk.as_ref().map(|hunk| json!({"file": hunk.file, "line": hunk.line, "text": hunk.text})),
    })
}

fn describe(text: &mut String, place: usize, suspect: &Suspect) {
    let (id, subject) = (style(plain(short(&suspect.sha))).yellow(), plain(&suspect.subject));
    let time = output::time(suspect.commit_time);
    let byline = format!("{}, {}", plain(&suspect.author), time.split('T').next().unwrap_or_default());
    let _ =
        writeln!(text, "\n{:>2}. {id}  {:.2}  {subject}  {}", place + 1, suspect.score, style(byline).dim());
    for reason in &suspect.reasons {
        let _ = writeln!(text, "    {}", plain(reason));
    }
    let Some(hunk) = suspect.hunk.as_ref().filter(|_| place < HUNKS_SHOWN && suspect.score > 0.0) else {
        return;
    };
    let _ = writeln!(text, "      {}", style(format!("{}:{}", plain(&hunk.file), hunk.line)).cyan());
    for line in hunk.text.lines() {
        let shown = style(plain_lines(line, "      "));
        let shown = match line.as_bytes().first() {
            Some(b'+') => shown.green(),
            Some(b'-') => shown.red(),
            _ => shown.dim(),
        };
        let _ = writeln!(text, "{shown}");
    }
}
