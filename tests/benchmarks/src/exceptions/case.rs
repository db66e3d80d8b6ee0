//! A real regression, as `cases.jsonl` describes it.

use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
pub(super) struct Case {
    pub(super) id: String,
    pub(super) language: String,
    pub(super) repo: String,
    pub(super) fix: String,
    /// A program that shows the failure.
    #[serde(default)]
    pub(super) reproducer: String,
    pub(super) good: Option<String>,
    pub(super) bad: String,
    /// `None` for a feature that never worked. Verifying any commit is then an error.
    pub(super) culprit: Option<String>,
    pub(super) trace: String,
    #[serde(default)]
    pub(super) faulty: Vec<Value>,
}

impl Case {
    pub(super) fn is_faulty(&self, file: &str, line: u64) -> bool {
        self.faulty.iter().any(|it| it["file"] == file && it["line"] == line)
    }
}
