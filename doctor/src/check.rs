//! The result of one check.

use std::fmt::Display;

use anyhow::Result;
use inquest_client::explain;
use inquest_runtimes::requirements::ToolCheck;
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    pub name: String,
    pub ok: bool,
    /// What was found, or what is wrong.
    pub detail: String,
    /// The feature that does not work if this check fails.
    pub needed_for: &'static str,
}

impl Check {
    pub(crate) fn new<T: Display>(name: &str, needed_for: &'static str, result: Result<T>) -> Self {
        let ok = result.is_ok();
        let detail = result.map_or_else(|error| explain(&error), |found| found.to_string());
        Self { name: name.into(), ok, detail, needed_for }
    }
}

impl From<ToolCheck> for Check {
    fn from(ToolCheck { name, purpose, outcome }: ToolCheck) -> Self {
        Self::new(name, purpose, outcome.map_err(anyhow::Error::msg))
    }
}
