//! A real regression, as the file of cases describes it.

use serde::Deserialize;

#[derive(Deserialize)]
pub(super) struct Case {
    pub(super) id: String,
    pub(super) repo: String,
    pub(super) good: String,
    pub(super) bad: String,
    pub(super) culprit: String,
    pub(super) fix: String,
    #[serde(alias = "trace")]
    pub(super) symptom: String,
    #[serde(default)]
    pub(super) symptom_kind: String,
}
