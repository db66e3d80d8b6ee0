//! Runs `inquest investigate` on each case's report, and prints the scores.

use std::fs::{self, File};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};

use super::case::{self, Case, Line};
use super::history::GOOD;
use super::score::{CaseResult, Score, totals};

const BUDGET: &str = "90s";
/// A case whose investigation takes longer than this counts as missed.
const TIME_LIMIT: Duration = Duration::from_secs(120);
const COVERAGE: &str = "coverage";
const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub(super) struct Args {
    /// The directory that `prepare` created
    cases: PathBuf,
    /// The binary to measure
    #[arg(long, default_value = "target/release/inquest")]
    inquest: PathBuf,
    /// The directory for each case's JSON, standard error and reproducer [default: CASES/results]
    #[arg(long)]
    out: Option<PathBuf>,
    /// How many cases to run at once
    #[arg(long, default_value = "1")]
    jobs: NonZeroUsize,
    /// Only the cases whose name contains this
    #[arg(long, default_value = "", hide_default_value = true)]
    only: String,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let cases = Case::load_all(&args.cases, &args.only)?;
    ensure!(!cases.is_empty(), "{} has no case whose name contains {:?}", args.cases.display(), args.only);
    let inquest = crate::generators::inquest::find(&args.inquest)?;
    let out = args.out.clone().unwrap_or_else(|| args.cases.join("results"));

    println!("{:<12}{:<19}{}", "case", "fault", Score::HEADING);
    let next = AtomicUsize::new(0);
    let work = || -> anyhow::Result<Vec<Score>> {
        let mine = std::iter::from_fn(|| cases.get(next.fetch_add(1, Ordering::Relaxed)));
        mine.map(|case| measure(&inquest, case, &out.join(&case.name))).collect()
    };
    let mut scores = Vec::new();
    thread::scope(|scope| {
        let workers: Vec<_> = (0..args.jobs.get().min(cases.len())).map(|_| scope.spawn(work)).collect();
        for worker in workers {
            scores.extend(worker.join().map_err(|_| anyhow!("a worker panicked"))??);
        }
        anyhow::Ok(())
    })?;
    println!("\n{}\n\nEach case's output is in {}", totals(&scores), out.display());
    Ok(())
}

/// Runs one case in `out`, and prints its row.
fn measure(inquest: &Path, case: &Case, out: &Path) -> anyhow::Result<Score> {
    fs::create_dir_all(out).with_context(|| format!("cannot create {}", out.display()))?;
    fs::copy(case.directory.join(case::REPORT), out.join(case::REPORT))?;
    let json = out.join("verdict.json");
    if out.join(COVERAGE).exists() {
        fs::remove_dir_all(out.join(COVERAGE))?;
    }
    // The measured time includes the builds, so the cache must start empty.
    let cache = tempfile::tempdir()?;
    let started = Instant::now();
    let mut child = Command::new(inquest)
        .args(["--json", "investigate", case::REPORT, "--repo"])
        .arg(case.directory.join(case::REPOSITORY))
        .args(["--good", GOOD, "--budget", BUDGET, "--out", ".", "--coverage", COVERAGE])
        .env("INQUEST_CACHE", cache.path())
        .current_dir(out)
        .stdin(Stdio::null())
        .stdout(File::create(&json)?)
        .stderr(File::create(out.join("stderr.txt"))?)
        .spawn()
        .with_context(|| format!("cannot start {}", inquest.display()))?;
    let status = wait_until(&mut child, started + TIME_LIMIT)?;
    let time = started.elapsed();

    let (verdict, note) = match status {
        None => (CaseResult::default(), "  out of time".to_owned()),
        Some(status) if !status.success() => (CaseResult::default(), format!("  failed ({status})")),
        Some(_) => match serde_json::from_slice(&fs::read(&json)?) {
            Ok(verdict) => {
                (CaseResult { plain_lines: by_plain_ochiai(inquest, out)?, ..verdict }, String::new())
            }
            Err(error) => (CaseResult::default(), format!("  unreadable output ({error})")),
        },
    };
    let score = Score::new(&case.answer, &verdict, time);
    println!("{:<12}{:<19}{}{note}", case.name, format!("{:?}", case.answer.operator), score.row());
    Ok(score)
}

/// Returns the top lines by the Ochiai formula alone, on the same tests.
fn by_plain_ochiai(inquest: &Path, out: &Path) -> anyhow::Result<Vec<Line>> {
    #[derive(serde::Deserialize)]
    struct List {
        elements: Vec<Line>,
    }
    if !out.join(COVERAGE).join("coverage.info").exists() {
        return Ok(Vec::new());
    }
    let mut localize = Command::new(inquest);
    localize.args(["--json", "localize", COVERAGE, "--method", "static", "--top", "50"]).current_dir(out);
    let ran = localize.output()?;
    ensure!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    Ok(serde_json::from_slice::<List>(&ran.stdout)?.elements)
}

/// Waits for the child, and kills it at the deadline. Returns `None` if it was killed.
fn wait_until(child: &mut Child, deadline: Instant) -> std::io::Result<Option<ExitStatus>> {
    while Instant::now() < deadline {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        thread::sleep(POLL_INTERVAL);
    }
    child.kill()?;
    child.wait()?;
    Ok(None)
}
