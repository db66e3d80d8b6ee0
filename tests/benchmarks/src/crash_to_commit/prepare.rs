//! Creates the cases: selects the faults, and generates a history and a real crash report for each.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};

use super::case::{self, Answer, Case, Line};
use super::coverage::Coverage;
use super::history::{Edits, History, render};
use super::mutate::{Change, Mutant};
use super::pool::Pool;
use super::rewrite::Rewrite;
use super::screen::{Crash, Screen, own_frames};
use super::subject::{Location, Subject};
use super::tools::{self, Build, SANITIZE};

const CASES_PER_SUBJECT: usize = 10;
const MAX_CASES_PER_OPERATOR: usize = 3;
/// At most this many of a subject's cases have their faulty line on the crashing stack.
const MAX_CASES_ON_STACK: usize = 5;
/// How many runs must crash alike. A crash that depends on uninitialized memory may not repeat, and then no commit
/// could be verified.
const CONFIRMING_RUNS: usize = 3;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The directory in which `apt-get source cjson libyaml expat` was run
    sources: PathBuf,
    /// The directory to create the cases in
    #[arg(long)]
    out: PathBuf,
    /// The random seed for the faults and the histories
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Do not seed a fault in a function that has a fault in these earlier cases
    #[arg(long, value_name = "CASES")]
    apart_from: Option<PathBuf>,
    /// Only the subjects whose name contains this
    #[arg(long, default_value = "", hide_default_value = true)]
    only: String,
}

pub(super) fn prepare(args: &Args) -> anyhow::Result<()> {
    let subjects = Subject::load_all(&args.sources, &args.only)?;
    ensure!(!subjects.is_empty(), "no subject's name contains {:?}", args.only);
    for subject in &subjects {
        let first = case_directory(&args.out, subject, 1);
        ensure!(!first.exists(), "{} exists: remove the old cases or choose another --out", first.display());
    }
    for subject in &subjects {
        prepare_subject(subject, args).with_context(|| format!("cannot prepare {}", subject.name()))?;
    }
    Ok(())
}

fn prepare_subject(subject: &Subject, args: &Args) -> anyhow::Result<()> {
    let earlier = match &args.apart_from {
        Some(cases) => Case::load_all(cases, subject.name())?,
        None => Vec::new(),
    };
    let mut random = fastrand::Rng::with_seed(args.seed);
    let pool = Pool::gather(subject)?;
    let coverage = Coverage::measure(subject, &pool)?;
    let edits = innocent_edits(subject, &pool, &coverage, &mut random)?;
    let screen = Screen::build(subject, &pool, &coverage, &mut random)?;
    println!(
        "{}: {} inputs run {} of {} executable lines; {} mutants, {} innocent edits",
        subject.name(),
        pool.inputs.len(),
        coverage.executed().count(),
        coverage.executable_lines(),
        screen.candidates.len(),
        edits.len(),
    );

    let builder = CaseBuilder { subject, pool: &pool, coverage: &coverage, edits: &edits };
    let mut kept: Vec<Answer> = Vec::new();
    for (&number, mutant) in &screen.candidates {
        let mut seeded = kept.iter().chain(earlier.iter().map(|case| &case.answer));
        if seeded.any(|answer| Some(answer.function.as_str()) == coverage.function(mutant.location))
            || kept.iter().filter(|answer| answer.operator == mutant.operator).count()
                == MAX_CASES_PER_OPERATOR
        {
            continue;
        }
        let Some(crash) = screen.try_mutant(number)? else { continue };
        let on_stack =
            |answer: &&Answer| answer.frames.iter().any(|frame| answer.faulty_lines.contains(frame));
        if kept.iter().filter(on_stack).count() >= MAX_CASES_ON_STACK
            && builder.faulty_locations(mutant).iter().any(|location| crash.stack.contains(location))
        {
            continue;
        }
        let directory = case_directory(&args.out, subject, kept.len() + 1);
        // Each history has its own random generator, so that a rejected mutant does not change the later cases.
        let mut random = fastrand::Rng::with_seed(args.seed.rotate_left(32) ^ number as u64);
        let Some(answer) = builder.make(mutant, &crash, &directory, &mut random)? else { continue };
        let side = if on_stack(&&answer) { "on" } else { "off" };
        println!("{}: mutant {number}, {:?}, {side} the stack", directory.display(), answer.operator);
        kept.push(answer);
        if kept.len() == CASES_PER_SUBJECT {
            return Ok(());
        }
    }
    Err(anyhow!("only {} of its mutants qualify, and {CASES_PER_SUBJECT} are needed", kept.len()))
}

/// Picks a harmless edit for each executed line that allows one, and checks that all edits together do not change the
/// results on the pool.
fn innocent_edits(
    subject: &Subject,
    pool: &Pool,
    coverage: &Coverage,
    random: &mut fastrand::Rng,
) -> anyhow::Result<Edits> {
    let mut edits = Edits::new();
    for location in
        coverage.executed().filter(|location| subject.files[location.file].site(location.line).is_some())
    {
        let file = &subject.files[location.file];
        let fits = |rewrite: &Rewrite| {
            rewrite.apply(&file.lines[location.line], file.previous_code(location.line)).is_some()
        };
        let fitting: Vec<_> = Rewrite::ALL.into_iter().filter(fits).collect();
        edits.extend(random.choice(fitting).map(|rewrite| (location, rewrite)));
    }
    let texts = (0..subject.files.len()).map(|file| render(&subject.files, file, &edits, None).concat());
    let build = Build::new(subject, texts)?;
    Pool::build_runner(&build, SANITIZE)?
        .map_err(|errors| anyhow!("an innocent edit does not build:\n{errors}"))?;
    let pool_run = pool.run(&build, 0, 0)?;
    ensure!(
        pool_run.outputs == coverage.outputs,
        "the innocent edits change its behaviour: {}",
        pool_run.stderr
    );
    Ok(edits)
}

struct CaseBuilder<'a> {
    subject: &'a Subject,
    pool: &'a Pool,
    coverage: &'a Coverage,
    edits: &'a Edits,
}

impl CaseBuilder<'_> {
    /// Writes the case. Returns `None` if `HEAD` does not build or does not crash every time.
    fn make(
        &self,
        fault: &Mutant,
        crash: &Crash,
        directory: &Path,
        random: &mut fastrand::Rng,
    ) -> anyhow::Result<Option<Answer>> {
        let files = &self.subject.files;
        let function = |location| self.coverage.function(location);
        let history = History::plan(files, fault, self.edits, &crash.stack, function, random)?;
        let input = &self.pool.inputs[crash.input];
        let Some(report) = self.report(&history, input)? else { return Ok(None) };

        let repository = directory.join(case::REPOSITORY);
        let culprit = history.write(&repository)?;
        let line = |location: Location, line| Line { file: files[location.file].path.clone(), line };
        let frames: Vec<_> = own_frames(self.subject, &report)
            .into_iter()
            .map(|location| line(location, location.line + 1))
            .collect();
        let faulty_locations = self.faulty_locations(fault).into_iter();
        let answer = Answer {
            operator: fault.operator,
            function: function(fault.location).unwrap_or_default().to_owned(),
            faulty_lines: faulty_locations
                .map(|location| line(location, history.line_at_head(location)))
                .collect(),
            culprit,
            blamed: blame(&repository, &frames[0])?,
            frames,
            pool_passing: 1.0 - crash.failures as f64 / self.pool.inputs.len() as f64,
        };
        fs::write(directory.join(case::REPORT), report)?;
        fs::write(directory.join(case::INPUT), input)?;
        fs::write(directory.join(case::ANSWER), serde_json::to_string_pretty(&answer)?)?;
        Ok(Some(answer))
    }

    /// Builds `HEAD` like a release, and returns its crash report on `input`.
    fn report(&self, history: &History, input: &[u8]) -> anyhow::Result<Option<String>> {
        let build = Build::new(self.subject, history.head())?;
        if build.make(SANITIZE, "")?.is_err() {
            return Ok(None);
        }
        let scratch = tempfile::tempdir()?;
        let mut reports = Vec::new();
        for _ in 0..CONFIRMING_RUNS {
            let output = tools::sandboxed(&build.binary(), scratch.path()).run(input)?;
            reports.push(String::from_utf8_lossy(&output.stderr).into_owned());
        }
        let stack = own_frames(self.subject, &reports[0]);
        let repeats =
            !stack.is_empty() && reports.iter().all(|report| own_frames(self.subject, report) == stack);
        Ok(reports.pop().filter(|_| repeats))
    }

    fn faulty_locations(&self, fault: &Mutant) -> Vec<Location> {
        let location = fault.location;
        match fault.change {
            Change::Replace(_) => vec![location],
            Change::Remove(lines) => {
                self.coverage.neighbours(location..Location { line: location.line + lines, ..location })
            }
        }
    }
}

fn blame(repository: &Path, at: &Line) -> anyhow::Result<String> {
    let range = format!("-L{0},{0}", at.line);
    let blamed = tools::output(tools::command("git", repository).args([
        "blame",
        "--porcelain",
        &range,
        "--",
        &at.file,
    ]))?;
    Ok(blamed.split(' ').next().unwrap_or_default().to_owned())
}

fn case_directory(out: &Path, subject: &Subject, number: usize) -> PathBuf {
    out.join(format!("{}-{number:02}", subject.name()))
}
