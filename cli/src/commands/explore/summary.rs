//! What an exploration found, for people and as JSON.

use std::path::{Path, PathBuf};

use inquest_symex_engine::{Crash, Summary};
use serde_json::{Map, Value, json};

use crate::output::{Table, plain};
use crate::verdict::shell_word;

pub(super) struct Found {
    pub(super) binary: PathBuf,
    pub(super) out: PathBuf,
    /// All in the directory, those of earlier calls too.
    pub(super) tests: usize,
    /// Each as it is in the directory, with its place there.
    pub(super) crashes: Vec<(PathBuf, Crash)>,
    /// Crashes of earlier calls on which this binary exits.
    pub(super) mended: Vec<PathBuf>,
    pub(super) lcov: PathBuf,
    pub(super) summary: Summary,
}

impl Found {
    pub(super) fn as_json(&self) -> Value {
        let summary = &self.summary;
        let crashes = self.crashes.iter().map(|(path, crash)| {
            json!({"path": path.to_string_lossy(), "kind": crash.trace.kind, "frames": crash.trace.frames})
        });
        json!({
            "out": self.out.to_string_lossy(),
            "tests": self.tests,
            "crashes": crashes.collect::<Vec<_>>(),
            "mended": self.mended.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
            "lcov": self.lcov.to_string_lossy(),
            "coveredLines": summary.covered_lines,
            "totalLines": summary.total_lines,
            "runs": summary.runs,
            "tracedRuns": summary.traced_runs,
            "timeouts": summary.timeouts,
            "queries": summary.queries,
            "solved": summary.solved.iter().map(|&(solver, count)| (solver.into(), count.into())).collect::<Map<_, _>>(),
            "seconds": summary.elapsed.as_secs_f64(),
            "interrupted": summary.cancelled,
            "notes": summary.notes,
        })
    }

    pub(super) fn describe(&self) -> String {
        let Summary { covered_lines, total_lines, runs, elapsed, .. } = &self.summary;
        let shown = |path: &Path| plain(&path.to_string_lossy()).into_owned();
        let mut text = format!(
            "Lines    {covered_lines} of {total_lines} ({:.1}%), listed in {}\n\
             Runs     {runs} in {:.1} s\nTests    {} in {}\nCrashes  {}\n",
            100.0 * *covered_lines as f64 / (*total_lines).max(1) as f64,
            shown(&self.lcov),
            elapsed.as_secs_f64(),
            self.tests,
            shown(&self.out.join("tests")),
            self.crashes.len(),
        );
        for path in &self.mended {
            text += &format!("Mended   {} crashes no more\n", shown(path));
        }
        if let Some((first, _)) = self.crashes.first() {
            let mut table = Table::new(["test", "crash", "in"]);
            for (path, Crash { trace, .. }) in &self.crashes {
                let place = trace.frames.first().map(ToString::to_string).unwrap_or_default();
                table.row([&path.display(), &trace.kind, &place]);
            }
            let command =
                format!("inquest replay {} --binary {}", shell_word(first), shell_word(&self.binary));
            text += &format!("\n{table}\nTo see one: {}\n", plain(&command));
        }
        text
    }
}
