//! What gcov says of the unchanged subject: which lines are code, whose they are, and which the pool runs.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{anyhow, ensure};
use serde::Deserialize;

use super::pool::{Pass, Pool};
use super::subject::{Place, Subject};
use super::tools::{self, Build};

pub(super) struct Coverage {
    /// Every executable line of the library, and whether the pool runs it.
    lines: BTreeMap<Place, bool>,
    /// Each function's name, by its first line.
    functions: BTreeMap<Place, String>,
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
        Pool::make_runner(&build, "--coverage")?.map_err(|errors| anyhow!("it does not build:\n{errors}"))?;
        let pass = Pass::of(&pool.command(&build, build.directory(), 0, 0..pool.inputs.len()))?;
        ensure!(
            pass.outputs.len() == pool.inputs.len(),
            "it fails unchanged ({:?}): {}",
            pass.exit,
            pass.stderr
        );

        let mut gcov = tools::command("gcov", build.directory());
        let json = tools::output(gcov.args(["--json-format", "--stdout"]).args(&subject.description.units))?;
        let mut coverage = Self { lines: BTreeMap::new(), functions: BTreeMap::new(), outputs: pass.outputs };
        for unit in serde_json::Deserializer::from_str(&json).into_iter::<GcovUnit>() {
            for measured in unit?.files {
                let Some(file) = subject.file_named(&measured.file) else { continue };
                for line in measured.lines {
                    *coverage.lines.entry(Place { file, line: line.line_number - 1 }).or_default() |=
                        line.count > 0;
                }
                for function in measured.functions {
                    coverage.functions.insert(Place { file, line: function.start_line - 1 }, function.name);
                }
            }
        }
        ensure!(coverage.executed().next().is_some(), "gcov saw no line run: {}", pass.stderr);
        Ok(coverage)
    }

    pub(super) fn executed(&self) -> impl Iterator<Item = Place> {
        self.lines.iter().filter(|&(_, &executed)| executed).map(|(&place, _)| place)
    }

    pub(super) fn executable_lines(&self) -> usize {
        self.lines.len()
    }

    /// The name of the function that holds the line.
    pub(super) fn function(&self, place: Place) -> Option<&str> {
        let (start, name) = self.functions.range(..=place).next_back()?;
        (start.file == place.file).then_some(name)
    }

    /// The nearest executable line on each side of these lines, within their function.
    pub(super) fn neighbours(&self, lines: Range<Place>) -> Vec<Place> {
        let sides = [self.lines.range(..lines.start).next_back(), self.lines.range(lines.end..).next()];
        let places = sides.into_iter().flatten().map(|(&place, _)| place);
        places.filter(|&place| self.function(place) == self.function(lines.start)).collect()
    }
}
