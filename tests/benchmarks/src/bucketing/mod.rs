//! Scores Inquest's buckets against reports that people have labelled with their bugs.
//!
//! The `[similarity]` settings are cross-validated over bugs. For each fold, the setting that does best on the other
//! folds of all files is scored on the reports of that fold. Every run buckets a whole file, so a held-out report is
//! compared with as many similar reports as in real use.

mod score;
mod server;
mod socorro;

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use inquest_bucket_engine::{BucketId, Buckets, Classification, Rules};
use inquest_stacktrace::Trace;
use serde::Deserialize;

use score::{Score, tally};

const FOLDS: usize = 5;
const DEPTHS: [usize; 3] = [6, 8, 12];
/// The values to try for the settings other than `depth`. They affect only how classifications are compared, so the
/// reports need not be classified again.
const SETTINGS: [(&str, &[f64]); 5] = [
    ("decay", &[0.6, 0.7, 0.8]),
    ("threshold", &[0.45, 0.5, 0.55, 0.6, 0.65]),
    ("same_library", &[0.6, 0.8]),
    ("unnamed", &[0.3, 0.4, 0.5]),
    ("tail", &[0.0, 0.5]),
];

#[derive(clap::Args)]
pub(super) struct Args {
    /// Files of gzipped JSON lines, each {"id", "bug", "text"}, oldest first
    #[arg(required = true, value_name = "FILE.jsonl.gz")]
    files: Vec<PathBuf>,
    /// Also send the reports to a server that runs this binary, and score its buckets
    #[arg(long, value_name = "PATH")]
    inquest: Option<PathBuf>,
    /// Also score Socorro's signatures, with a Python that has the package `siggen`
    #[arg(long, value_name = "PYTHON")]
    socorro: Option<PathBuf>,
    /// Score only the built-in settings, without cross-validation
    #[arg(long)]
    quick: bool,
    /// The random seed that assigns bugs to folds
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

#[derive(Deserialize)]
struct Labelled {
    id: serde_json::Value,
    bug: serde_json::Value,
    text: String,
}

/// The reports of one file.
struct Set {
    name: String,
    texts: Vec<String>,
    traces: Vec<Trace>,
    bugs: Vec<String>,
    folds: Vec<usize>,
}

/// One setting, with the score of each report of each set.
struct Trial {
    setting: String,
    scores: Vec<Vec<Score>>,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let read = |file: &PathBuf| {
        Set::read(file, args.seed).with_context(|| format!("cannot read {}", file.display()))
    };
    let sets: Vec<Set> = args.files.iter().map(read).collect::<Result<_>>()?;
    println!("{:<24}{:<10}{:>8}{:>8}{}", "file", "settings", "reports", "buckets", Score::HEADINGS);
    for (set, file) in sets.iter().zip(&args.files) {
        let buckets = bucket(Rules::built_in(), &set.classify(Rules::built_in()));
        set.print("built in", Some(tally(&buckets).len()), &Score::of_each(&buckets, &set.bugs));
        if let Some(python) = &args.socorro {
            let signatures = socorro::signatures(python, &set.traces, &set.texts)?;
            set.print("Socorro", Some(tally(&signatures).len()), &Score::of_each(&signatures, &set.bugs));
        }
        if let Some(inquest) = &args.inquest {
            let buckets = server::bucket(inquest, file)?;
            ensure!(
                set.bugs.len() == buckets.len(),
                "{} reports gave {} answers",
                set.bugs.len(),
                buckets.len()
            );
            set.print("a server", Some(tally(&buckets).len()), &Score::of_each(&buckets, &set.bugs));
        }
    }
    if args.quick { Ok(()) } else { cross_validate(&sets) }
}

fn cross_validate(sets: &[Set]) -> Result<()> {
    let trials = try_settings(sets)?;
    let best_without = |fold: usize| {
        let f1 = |(set, scores): (&Set, &Vec<Score>)| {
            let training = scores.iter().zip(&set.folds).filter(|(_, other)| **other != fold);
            Score::mean(training.map(|(score, _)| *score)).f1()
        };
        let merit = |trial: &Trial| sets.iter().zip(&trial.scores).map(f1).sum::<f64>();
        trials.iter().max_by(|a, b| merit(a).total_cmp(&merit(b))).context("there is no setting to try")
    };
    let chosen: Vec<&Trial> = (0..FOLDS).map(best_without).collect::<Result<_>>()?;
    for (position, set) in sets.iter().enumerate() {
        let held_out =
            set.folds.iter().enumerate().map(|(report, fold)| chosen[*fold].scores[position][report]);
        set.print("held out", None, &held_out.collect::<Vec<_>>());
    }
    println!("\nOf {} settings, the best", trials.len());
    chosen.iter().zip(1..).for_each(|(trial, fold)| println!("  without fold {fold}: {}", trial.setting));
    println!("  on all folds:   {}", best_without(FOLDS)?.setting);
    Ok(())
}

fn try_settings(sets: &[Set]) -> Result<Vec<Trial>> {
    let rules = |setting: &str| Rules::extended(&format!("similarity = {{ {setting} }}"));
    let mut trials = Vec::new();
    for depth in DEPTHS {
        let depth = format!("depth = {depth}");
        let classifier = rules(&depth)?;
        let classified: Vec<_> = sets.iter().map(|set| set.classify(&classifier)).collect();
        let settings = SETTINGS.iter().fold(vec![depth], |settings, (key, values)| {
            let with_each =
                |setting: String| values.iter().map(move |value| format!("{setting}, {key} = {value}"));
            settings.into_iter().flat_map(with_each).collect()
        });
        for setting in settings {
            let rules = rules(&setting)?;
            let score = |(set, reports): (&Set, &Vec<_>)| Score::of_each(&bucket(&rules, reports), &set.bugs);
            trials.push(Trial { setting, scores: sets.iter().zip(&classified).map(score).collect() });
        }
    }
    Ok(trials)
}

fn bucket(rules: &Rules, reports: &[Classification]) -> Vec<BucketId> {
    let mut buckets = Buckets::new(rules, "");
    reports.iter().map(|report| buckets.add(report).0).collect()
}

impl Set {
    fn read(file: &Path, seed: u64) -> Result<Set> {
        let text = std::io::read_to_string(MultiGzDecoder::new(File::open(file)?))?;
        let reports: Vec<Labelled> = server::json_lines(text.as_bytes())?;
        let parse = |report: &Labelled| {
            inquest_stacktrace::parse(&report.text).with_context(|| format!("report {}", report.id))
        };
        let bugs: Vec<String> = reports.iter().map(|report| report.bug.to_string()).collect();
        let (mut random, mut fold_of) = (fastrand::Rng::with_seed(seed), HashMap::new());
        let folds =
            bugs.iter().map(|bug| *fold_of.entry(bug).or_insert_with(|| random.usize(..FOLDS))).collect();
        Ok(Set {
            name: file.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            texts: reports.iter().map(|report| report.text.clone()).collect(),
            traces: reports.iter().map(parse).collect::<Result<_>>()?,
            bugs,
            folds,
        })
    }

    fn classify(&self, rules: &Rules) -> Vec<Classification> {
        self.traces.iter().map(|trace| rules.classify(trace)).collect()
    }

    fn print(&self, settings: &str, buckets: Option<usize>, scores: &[Score]) {
        let buckets = buckets.map_or(String::new(), |count| count.to_string());
        let mean = Score::mean(scores.iter().copied());
        println!("{:<24}{settings:<10}{:>8}{buckets:>8}{mean}", self.name, scores.len());
    }
}
