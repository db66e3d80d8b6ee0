//! Formats the result of checking a fix.

use console::style;
use inquest_client::json::trace_text;
use inquest_proto::v1::FixCheck;

use super::sections::{section, test_rows};
use crate::output::{plain, plain_lines};

const FAILURE_LINES_SHOWN: usize = 8;

pub(crate) fn text(check: &FixCheck) -> String {
    let input = check.failing_input.as_ref().map(|input| test_rows(input, &check.test_file));
    let failure = check.failure.as_ref().map(trace_text).unwrap_or_default();
    let failure = plain_lines(&failure, "").lines().take(FAILURE_LINES_SHOWN).map(str::to_owned).collect();
    let mut sections = vec![
        style(plain(&check.summary)).bold().to_string(),
        section(if check.test_file.is_empty() { "Input" } else { "Test" }, input.unwrap_or_default()),
        section("Failure", failure),
    ];
    sections.retain(|section| !section.is_empty());
    sections.join("\n\n")
}
