//! Finds the mutants that crash on some input of the pool but would pass a smoke test.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{bail, ensure};
use inquest_sandbox::Exit;

use super::c_text::pattern;
use super::coverage::Coverage;
use super::mutate::{Mutant, Operator, mutants, switched_line};
use super::pool::{Pool, PoolRun};
use super::subject::{Location, Subject};
use super::tools::{Build, SANITIZE};

const MAX_CANDIDATES_PER_OPERATOR: usize = 200;
/// The most build attempts. After a failed attempt, the mutants on the lines with errors are dropped.
const MAX_BUILDS: usize = 5;
/// A mutant may behave differently on at most one input in this many, both among the complete inputs and in the whole
/// pool.
const INPUTS_PER_FAILURE: usize = 4;

const SANITIZER_ERROR: &str = "ERROR: AddressSanitizer";

/// One build that contains all candidate mutants.
pub(super) struct Screen<'a> {
    subject: &'a Subject,
    pool: &'a Pool,
    expected: &'a [String],
    runner: Build,
    /// The mutants by number. They are tried in this order, which alternates between the operators.
    pub(super) candidates: BTreeMap<usize, Mutant>,
}

pub(super) struct Crash {
    /// The index of the first input that crashes.
    pub(super) input: usize,
    /// The number of inputs that crash or whose result differs from the original program's.
    pub(super) failures: usize,
    pub(super) stack: Vec<Location>,
}

impl<'a> Screen<'a> {
    pub(super) fn build(
        subject: &'a Subject,
        pool: &'a Pool,
        coverage: &'a Coverage,
        random: &mut fastrand::Rng,
    ) -> anyhow::Result<Self> {
        let mut candidates = draw(subject, coverage, random);
        let runner = Build::new(subject, switched_texts(subject, &candidates))?;
        runner.write("screen.h", "extern int chosen_mutant;\n")?;
        // Without macro tracking, gcc reports an error inside a macro at the line that uses the macro.
        let cflags = format!("{SANITIZE} -include screen.h -ftrack-macro-expansion=0");
        for _ in 0..MAX_BUILDS {
            let Err(errors) = Pool::build_runner(&runner, &cflags)? else {
                let pool_run = pool.run(&runner, 0, 0)?;
                ensure!(
                    pool_run.outputs == coverage.outputs,
                    "it misbehaves with no mutant chosen: {}",
                    pool_run.stderr
                );
                return Ok(Self { subject, pool, expected: &coverage.outputs, runner, candidates });
            };
            let located = pattern!(r"(?m)^([^:\n]+):(\d+):\d+: error").captures_iter(&errors);
            let broken: BTreeSet<_> =
                located.filter_map(|parts| location(subject, &parts[1], &parts[2])).collect();
            let before = candidates.len();
            candidates.retain(|_, mutant| !broken.contains(&mutant.location));
            ensure!(candidates.len() < before, "its mutants do not build:\n{errors}");
            for (file, text) in switched_texts(subject, &candidates).enumerate() {
                if broken.iter().any(|location| location.file == file) {
                    runner.write(&subject.files[file].path, &text)?;
                }
            }
        }
        bail!("its mutants do not build after {MAX_BUILDS} tries")
    }

    /// Runs a mutant on the pool. Returns `None` if it never crashes, fails too often or hangs.
    pub(super) fn try_mutant(&self, number: usize) -> anyhow::Result<Option<Crash>> {
        let mut failed = Vec::new();
        let mut first_crash = None;
        let mut next = 0;
        while next < self.pool.inputs.len() {
            let pool_run = self.pool.run(&self.runner, number, next)?;
            for output in &pool_run.outputs {
                if self.expected.get(next) != Some(output) {
                    failed.push(next);
                }
                next += 1;
            }
            if next < self.pool.inputs.len() {
                if pool_run.stderr.contains(SANITIZER_ERROR) {
                    first_crash.get_or_insert(next);
                } else if matches!(pool_run.exit, Exit::Signal(libc::SIGVTALRM) | Exit::Exceeded(_)) {
                    return Ok(None);
                }
                failed.push(next);
                next += 1;
            }
            if !survives_smoke_test(&failed, self.pool.whole, self.pool.inputs.len()) {
                return Ok(None);
            }
        }
        let Some(input) = first_crash else { return Ok(None) };
        let scratch = tempfile::tempdir()?;
        let alone = PoolRun::of(&self.pool.command(&self.runner, scratch.path(), number, input..input + 1))?;
        let stack = own_frames(self.subject, &alone.stderr);
        Ok((!stack.is_empty()).then_some(Crash { input, failures: failed.len(), stack }))
    }
}

/// Returns the subject's own lines on the crashing stack of a sanitizer report, innermost first.
pub(super) fn own_frames(subject: &Subject, report: &str) -> Vec<Location> {
    let is_frame = |line: &&str| line.trim_start().starts_with('#');
    let after_error = report.lines().skip_while(|line| !line.contains(SANITIZER_ERROR));
    let stack = after_error.skip_while(|line| !is_frame(line)).take_while(is_frame);
    let located = stack.filter_map(|line| pattern!(r" (\S+):(\d+)$").captures(line));
    located.filter_map(|parts| location(subject, &parts[1], &parts[2])).collect()
}

fn location(subject: &Subject, path: &str, line_number: &str) -> Option<Location> {
    Some(Location {
        file: subject.file_named(path)?,
        line: line_number.parse::<usize>().ok()?.checked_sub(1)?,
    })
}

/// Whether few enough inputs fail. Most truncated inputs are only syntax errors, so the complete inputs are also
/// counted separately.
fn survives_smoke_test(failed: &[usize], whole: usize, all: usize) -> bool {
    let failed_whole = failed.iter().filter(|&&input| input < whole).count();
    failed_whole * INPUTS_PER_FAILURE <= whole && failed.len() * INPUTS_PER_FAILURE <= all
}

fn draw(subject: &Subject, coverage: &Coverage, random: &mut fastrand::Rng) -> BTreeMap<usize, Mutant> {
    let mut by_operator: BTreeMap<Operator, Vec<Mutant>> = BTreeMap::new();
    for mutant in coverage.executed().flat_map(|location| mutants(&subject.files[location.file], location)) {
        by_operator.entry(mutant.operator).or_default().push(mutant);
    }
    by_operator.values_mut().for_each(|mutants| random.shuffle(mutants));
    let turns = (0..MAX_CANDIDATES_PER_OPERATOR)
        .flat_map(|turn| by_operator.values().filter_map(move |mutants| mutants.get(turn).cloned()));
    (1..).zip(turns).collect()
}

fn switched_texts(subject: &Subject, candidates: &BTreeMap<usize, Mutant>) -> impl Iterator<Item = String> {
    let mut by_location: BTreeMap<Location, Vec<_>> = BTreeMap::new();
    for (&number, mutant) in candidates {
        by_location.entry(mutant.location).or_default().push((number, mutant));
    }
    subject.files.iter().enumerate().map(move |(file, source)| {
        let on_line = |line| by_location.get(&Location { file, line }).map_or(&[][..], Vec::as_slice);
        source
            .lines
            .iter()
            .enumerate()
            .map(|(line, text)| switched_line(text, on_line(line)) + "\n")
            .collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_smoke_test_counts_whole_inputs_separately() {
        assert!(survives_smoke_test(&[0, 1, 50, 51], 8, 100));
        assert!(!survives_smoke_test(&[0, 1, 2], 8, 100));
        assert!(!survives_smoke_test(&(50..76).collect::<Vec<_>>(), 8, 100));
    }
}
