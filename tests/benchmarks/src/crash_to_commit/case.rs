//! A prepared case: a directory with a repository, a crash report, and the correct answer, which Inquest does not see.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::mutate::Operator;

pub(super) const REPOSITORY: &str = "repo";
pub(super) const REPORT: &str = "crash.txt";
pub(super) const ANSWER: &str = "answer.json";
/// The file with the input that caused the report. It is only for debugging a missed case.
pub(super) const INPUT: &str = "answer.input";

#[derive(Serialize, Deserialize)]
pub(super) struct Answer {
    pub(super) operator: Operator,
    pub(super) function: String,
    /// The faulty line at `HEAD`. If lines were removed, the executable lines before and after them.
    pub(super) faulty_lines: Vec<Line>,
    pub(super) culprit: String,
    /// The subject's own frames on the crashing stack, innermost first.
    pub(super) frames: Vec<Line>,
    /// The commit that `git blame` names for the innermost of `frames`.
    pub(super) blamed: String,
    /// The share of the pool's inputs on which the mutant behaves like the original.
    pub(super) pool_passing: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Line {
    pub(super) file: String,
    pub(super) line: usize,
}

pub(super) struct Case {
    pub(super) name: String,
    pub(super) directory: PathBuf,
    pub(super) answer: Answer,
}

impl Case {
    /// Loads the cases whose name contains `filter`, sorted by name.
    pub(super) fn load_all(cases: &Path, filter: &str) -> anyhow::Result<Vec<Self>> {
        let mut found = Vec::new();
        for entry in fs::read_dir(cases).with_context(|| format!("cannot read {}", cases.display()))? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let path = entry.path().join(ANSWER);
            if name.contains(filter) && path.is_file() {
                let answer = serde_json::from_slice(&fs::read(&path)?)
                    .with_context(|| format!("{} is damaged", path.display()))?;
                found.push(Self { name, directory: entry.path().canonicalize()?, answer });
            }
        }
        found.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(found)
    }
}
