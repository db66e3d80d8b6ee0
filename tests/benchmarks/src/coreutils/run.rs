//! Generates tests for each program with one tool, and prints their coverage.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use inquest_symex_engine::directory;
use inquest_symex_runner::Input;
use serde::{Deserialize, Serialize};

use super::table::{self, Score};
use super::{Build, Builds, Set, gcov};
use crate::generators::{self, Findings, Shape, afl, inquest};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The directory that `prepare` created
    builds: PathBuf,
    /// The programs to measure
    #[arg(long, default_value = "ten")]
    set: Set,
    /// Measure these programs instead of the set
    #[arg(long, value_delimiter = ',', value_name = "PROGRAMS")]
    only: Vec<String>,
    /// The tool that generates the tests
    #[arg(long, default_value = "inquest")]
    tool: Tool,
    /// The time for each program [default: 60s for the ten, 30s for IFSE's]
    #[arg(long, value_parser = humantime::parse_duration, value_name = "TIME")]
    budget: Option<Duration>,
    #[command(flatten)]
    shape: Shape,
    /// The binary to measure
    #[arg(long, default_value = "target/release/inquest", value_name = "BINARY")]
    inquest: PathBuf,
    /// Disable these parts of Inquest's engine
    #[arg(long, value_delimiter = ',', value_name = "PARTS")]
    disable: Vec<String>,
    /// The directory for each program's results; a result with the same settings and binaries is reused [default:
    /// BUILDS/results/TOOL]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// More options for `inquest explore`
    #[arg(last = true)]
    explore_options: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Tool {
    Inquest,
    /// AFL++ with CmpLog
    Afl,
    /// Three tests: `--help`, `--version` and no arguments
    Trivial,
}

/// Everything that a result depends on.
#[derive(PartialEq, Eq, Deserialize, Serialize)]
struct Settings {
    tool: Tool,
    budget: Duration,
    shape: Shape,
    options: Vec<String>,
    inquest: PathBuf,
    /// The modification time of each binary that is used.
    written: Vec<SystemTime>,
}

#[derive(Deserialize, Serialize)]
struct Saved {
    settings: Settings,
    score: Score,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let programs = args.set.programs(&args.only)?;
    let builds = Builds::open(&args.builds)?;
    let settings = programs.iter().map(|program| args.settings(&builds, program));
    let settings = settings.collect::<anyhow::Result<Vec<_>>>()?;
    let tool = format!("{:?}", args.tool).to_lowercase();
    let out = args.out.clone().unwrap_or_else(|| args.builds.join("results").join(tool));
    generators::pin_to_current_core()?;

    println!("{}", table::heading());
    let (mut scores, mut failures) = (Vec::new(), 0);
    for (program, settings) in programs.into_iter().zip(settings) {
        let (score, note) = resume(&builds, program, settings, &out.join(program)).unwrap_or_else(|error| {
            failures += 1;
            (Score::default(), format!("  failed: {error:#}"))
        });
        println!("{}{note}", table::row(program, &score));
        scores.push((program, score));
    }
    println!("{}\n\nEach program's tests and gcov listing are in {}", table::means(&scores), out.display());
    ensure!(failures == 0, "{failures} of the programs could not be measured, and count as zero");
    Ok(())
}

impl Args {
    fn settings(&self, builds: &Builds, program: &str) -> anyhow::Result<Settings> {
        let mut options = self.explore_options.clone();
        options.extend(self.disable.iter().map(|part| format!("--disable={part}")));
        ensure!(options.is_empty() || self.tool == Tool::Inquest, "only Inquest takes {}", options.join(" "));
        let mut binaries = vec![builds.binary(Build::Gcov, program)?];
        match self.tool {
            Tool::Inquest => {
                binaries.extend([inquest::find(&self.inquest)?, builds.binary(Build::Inquest, program)?]);
            }
            Tool::Afl => {
                binaries
                    .extend([builds.binary(Build::Afl, program)?, builds.binary(Build::Cmplog, program)?]);
            }
            Tool::Trivial => {}
        }
        let default_budget = Duration::from_secs(if self.set == Set::Ten { 60 } else { 30 });
        Ok(Settings {
            tool: self.tool,
            budget: self.budget.unwrap_or(default_budget),
            shape: self.shape,
            options,
            inquest: std::path::absolute(&self.inquest)?,
            written: binaries.iter().map(|path| path.metadata()?.modified()).collect::<Result<_, _>>()?,
        })
    }
}

/// Returns the saved score if its settings match, and otherwise measures and saves a new score. Also returns a note for
/// the program's row.
fn resume(builds: &Builds, program: &str, settings: Settings, out: &Path) -> anyhow::Result<(Score, String)> {
    let file = out.join("result.json");
    if let Ok(bytes) = fs::read(&file) {
        match serde_json::from_slice::<Saved>(&bytes) {
            Ok(saved) if saved.settings == settings => return Ok((saved.score, "  measured before".into())),
            _ => fs::remove_file(&file)?,
        }
    }
    fs::create_dir_all(out).with_context(|| format!("cannot create {}", out.display()))?;
    let findings = generate(builds, program, &settings, out)?;
    let inputs: Vec<_> = findings.tests.iter().chain(&findings.crashes).collect();
    let score = Score {
        coverage: gcov::measure(builds, program, &inputs, out)?,
        tests: findings.tests.len(),
        crashes: findings.crashes.len(),
        runs_a_second: (findings.runs > 0).then(|| findings.runs_per_second()),
    };
    let saved = Saved { settings, score };
    fs::write(file, serde_json::to_string_pretty(&saved)?)?;
    Ok((saved.score, String::new()))
}

fn generate(builds: &Builds, program: &str, settings: &Settings, out: &Path) -> anyhow::Result<Findings> {
    let &Settings { tool, budget, shape, ref options, .. } = settings;
    match tool {
        Tool::Inquest => {
            let binary = builds.binary(Build::Inquest, program)?;
            inquest::explore(&settings.inquest, &binary, shape, budget, options, out)
        }
        Tool::Afl => {
            let cmplog = Some(builds.binary(Build::Cmplog, program)?);
            let target =
                afl::Target { binary: builds.binary(Build::Afl, program)?, cmplog, readable: Vec::new() };
            let findings = target.fuzz(shape, budget, out)?;
            let found = directory::Directory::open(&generators::fresh_test_directory(out)?)?;
            findings
                .tests
                .iter()
                .chain(&findings.crashes)
                .try_for_each(|it| found.add(it, None).map(drop))?;
            Ok(findings)
        }
        Tool::Trivial => {
            let args = [vec![b"--help".to_vec()], vec![b"--version".to_vec()], Vec::new()];
            let tests = args.map(|args| Input { args, ..Input::default() }).into();
            Ok(Findings { tests, crashes: Vec::new(), runs: 0, seconds: 0.0 })
        }
    }
}
