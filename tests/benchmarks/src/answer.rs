//! Runs `inquest --json`, and reads its output.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::tools;

/// The output and duration of one call of `inquest`.
pub(crate) struct Answer {
    pub json: Value,
    pub stderr: String,
    pub time: Duration,
}

impl Answer {
    pub(crate) fn of(command: &mut Command) -> Result<Answer> {
        let started = Instant::now();
        let output = tools::start(command.arg("--json"))?;
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        let json = serde_json::from_slice(&output.stdout)
            .with_context(|| format!("there is no answer: {stderr}"))?;
        Ok(Answer { json, stderr, time: started.elapsed() })
    }
}

/// Returns the commit that an answer marks as verified.
pub(crate) fn verified(answer: &Value) -> Option<&str> {
    answer["commits"].as_array()?.iter().find(|commit| commit["verified"] == true)?["sha"].as_str()
}
