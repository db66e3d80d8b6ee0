//! Reads the real regressions, and runs `git blame` on their traces.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use inquest_stacktrace::Trace;
use serde::Deserialize;

use super::args::Args;
use crate::tools;

#[derive(Deserialize)]
pub(super) struct Case {
    pub id: String,
    pub good: String,
    pub bad: String,
    pub culprit: String,
    pub fix: String,
    #[serde(rename = "trace")]
    pub text: String,
    #[serde(skip)]
    pub trace: Trace,
    #[serde(skip)]
    pub clone: PathBuf,
    /// The name of the file that lists the case.
    #[serde(skip)]
    pub set: String,
}

pub(super) fn read(args: &Args) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for list in &args.lists {
        let text = fs::read_to_string(list).with_context(|| format!("cannot read {}", list.display()))?;
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            let value: serde_json::Value = serde_json::from_str(line)?;
            let id = value["id"].as_str().unwrap_or_default();
            if value["language"] != "c"
                || !(args.only.is_empty() || args.only.iter().any(|it| id.starts_with(it)))
            {
                continue;
            }
            let mut case: Case = serde_json::from_value(value)?;
            case.trace = inquest_stacktrace::parse(&case.text).with_context(|| case.id.clone())?;
            case.clone = std::path::absolute(args.clones.join(&case.id))?;
            case.set = list.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            cases.push(case);
        }
    }
    Ok(cases)
}

impl Case {
    pub(super) fn blamed(&self) -> Result<Option<String>> {
        tools::blamed(&self.clone, &self.bad, &self.trace)
    }
}
