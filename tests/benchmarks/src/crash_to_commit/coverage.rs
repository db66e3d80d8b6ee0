//! Runs gcov on the unchanged subject to find its executable lines, their functions, and the lines that the pool of
//! inputs covers.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{anyhow, ensure};
use serde::Deserialize;

use super::pool::{Pool, PoolRun};
use super::subject::{Location, Subject};
use super::tools::{self, Build};

pub(super) struct Coverage {
    /// Every executable line of the library, and whether the pool runs it.
    lines: BTreeMap<Location, bool>,
    /// Each function's name, by its first line.
    functions: BTreeMap<Location, String>,
    /// What the unchanged subject prints for each input of the pool.
    pub(super) outputs: Vec<String>,
}

#[derive(Deserialize)]
struct GcovUnit {
    files: Vec<GcovFile>,
}

#[derive(Deserialize)]
struct GcovFile {
    file: String,
    lines: Vec<GcovLine>,
    functions: Vec<GcovFunction>,
}

#[derive(Deserialize)]
struct GcovLine {
    line_number: usize,
    count: u64,
}

#[derive(Deserialize)]
struct GcovFunction {
    name: String,
    start_line: usize,
}

impl Coverage {
    pub(super) fn measure(subject: &Subject, pool: &Pool) -> anyhow::Result<Self> {
        let build = Build::new(subject, subject.files.iter().map(|file| file.lines.join("\n") + "\n"))?;
        Pool::build_runner(&build, "--coverage")?
            .map_err(|errors| anyhow!("it does not build:\n{errors}"))?;
        let pool_run = PoolRun::of(&pool.command(&build, build.directory(), 0, 0..pool.inputs.len()))?;
        ensure!(
            pool_run.outputs.len() == pool.inputs.len(),
            "it fails unchanged ({:?}): {}",
            pool_run.exit,
            pool_run.stderr
        );

        let mut gcov = tools::command("gcov", build.directory());
        let json = tools::output(gcov.args(["--json-format", "--stdout"]).args(&subject.description.units))?;
        let mut coverage =
            Self { lines: BTreeMap::new(), functions: BTreeMap::new(), outputs: pool_run.outputs };
        for unit in serde_json::Deserializer::from_str(&json).into_iter::<GcovUnit>() {
            for measured in unit?.files {
                let Some(file) = subject.file_named(&measured.file) else { continue };
                for line in measured.lines {
                    *coverage.lines.entry(Location { file, line: line.line_number - 1 }).or_default() |=
                        line.count > 0;
                }
                for function in measured.functions {
                    coverage
                        .functions
                        .insert(Location { file, line: function.start_line - 1 }, function.name);
                }
            }
        }
        ensure!(coverage.executed().next().is_some(), "gcov saw no line run: {}", pool_run.stderr);
        Ok(coverage)
    }

    pub(super) fn executed(&self) -> impl Iterator<Item = Location> {
        self.lines.iter().filter(|&(_, &executed)| executed).map(|(&location, _)| location)
    }

    pub(super) fn executable_lines(&self) -> usize {
        self.lines.len()
    }

    /// Returns the name of the function that contains the line.
    pub(super) fn function(&self, location: Location) -> Option<&str> {
        let (start, name) = self.functions.range(..=location).next_back()?;
        (start.file == location.file).then_some(name)
    }

    /// Returns the nearest executable lines before and after these lines, within the same function.
    pub(super) fn neighbours(&self, lines: Range<Location>) -> Vec<Location> {
        let sides = [self.lines.range(..lines.start).next_back(), self.lines.range(lines.end..).next()];
        let locations = sides.into_iter().flatten().map(|(&location, _)| location);
        locations.filter(|&location| self.function(location) == self.function(lines.start)).collect()
    }
}
