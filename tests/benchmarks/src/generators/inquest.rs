//! Runs `inquest explore`, which sets up its own sandbox.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Context;
use inquest_symex_engine::directory;
use serde::Deserialize;

use super::{Findings, Shape, fresh_test_directory};
use crate::tools;

#[derive(Deserialize)]
struct Summary {
    runs: u64,
    seconds: f64,
    crashes: Vec<Crash>,
}

#[derive(Deserialize)]
struct Crash {
    path: PathBuf,
}

/// Returns the full path of the binary that `--inquest` names.
pub(crate) fn find(inquest: &Path) -> anyhow::Result<PathBuf> {
    let advice = || format!("cannot find {}: run `make build`, or give --inquest", inquest.display());
    inquest.canonicalize().with_context(advice)
}

/// Explores without seeds. Writes the tests to `out/found` and the summary to `out/explore.json`.
pub(crate) fn explore(
    inquest: &Path,
    binary: &Path,
    shape: Shape,
    budget: Duration,
    options: &[String],
    out: &Path,
) -> anyhow::Result<Findings> {
    let found = fresh_test_directory(out)?;
    let mut command = Command::new(inquest);
    command.args(["--json", "explore"]).arg(binary).arg("--out").arg(&found).args(options).args([
        format!("--budget={}ms", budget.as_millis()),
        format!("--args={}", shape.args),
        format!("--arg-bytes={}", shape.arg_bytes),
        format!("--stdin-bytes={}", shape.stdin_bytes),
        format!("--file-bytes={}", shape.file_bytes),
    ]);
    let json = tools::output(&mut command)?;
    fs::write(out.join("explore.json"), &json)?;

    let Summary { runs, seconds, crashes } =
        serde_json::from_str(&json).context("cannot read what `inquest explore` printed")?;
    let crashes: Vec<_> =
        crashes.iter().map(|crash| directory::read_test(&crash.path)).collect::<Result<_, _>>()?;
    let mut tests: Vec<_> =
        directory::Directory::open(&found)?.stored()?.into_iter().map(|it| it.input).collect();
    tests.retain(|test| !crashes.contains(test));
    Ok(Findings { tests, crashes, runs, seconds })
}
