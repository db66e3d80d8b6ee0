//! Prints a ranking of lines, functions or files as a table, JSON, CSV or SARIF.

use std::collections::HashMap;

use anyhow::Result;
use inquest_client::UsageError;
use inquest_proto::v1::RankedElement;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::{Value, json};

use super::ranking_table;
use crate::{
    args::values,
    output::{Output, plain, print},
};

/// The default number of rows in a table and in SARIF.
const DEFAULT_ROWS: usize = 20;
const RULE: &str = "suspicious-code";
const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Table,
    Json,
    Csv,
    Sarif,
}

#[derive(clap::Args)]
pub(crate) struct FormatArgs {
    /// The output format. CSV is safe to open in a spreadsheet, and SARIF is version 2.1.0 [default: table, or json
    /// with --json]
    #[arg(long, value_enum, ignore_case = true, global = true)]
    format: Option<Format>,
    /// How many elements to print [default: 20, or all in JSON and CSV]
    #[arg(long, value_name = "N", value_parser = values::count, global = true)]
    top: Option<usize>,
}

/// A ranking to print, and the reasons why it differs from the previous ranking.
pub(crate) struct Listing<'a> {
    pub(crate) heading: String,
    pub(crate) changes: Vec<String>,
    pub(crate) elements: Vec<RankedElement>,
    /// The error of an interactive command that changed nothing.
    pub(crate) error: Option<&'a str>,
}

/// One element in JSON. Every key is present even if its value is zero, unlike in protobuf's JSON form.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct JsonRow<'a> {
    name: &'a str,
    score: f64,
    failing_count: u32,
    passing_count: u32,
    indistinguishable_count: u32,
    indistinguishable: &'a [String],
    file: &'a str,
    line: u32,
    function: &'a str,
    source: &'a str,
    reasons: &'a [String],
}

#[derive(Serialize)]
struct JsonList<'a> {
    elements: Vec<JsonRow<'a>>,
    changes: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
}

impl FormatArgs {
    /// Returns the format and the maximum number of rows.
    pub(crate) fn choose(&self, out: Output) -> Result<(Format, usize)> {
        let format = self.format.unwrap_or(if out.is_json() { Format::Json } else { Format::Table });
        if out.is_json() && matches!(format, Format::Table | Format::Csv) {
            return Err(UsageError("with --json, --format can only be json or sarif".into()).into());
        }
        let default = if matches!(format, Format::Table | Format::Sarif) { DEFAULT_ROWS } else { usize::MAX };
        Ok((format, self.top.unwrap_or(default)))
    }
}

impl Listing<'_> {
    pub(crate) fn show(&self, format: Format) -> Result<()> {
        print(&match format {
            Format::Table => {
                let above = self.heading.lines().chain(self.changes.iter().map(String::as_str));
                let above: String = above.map(|line| format!("{}\n", plain(line))).collect();
                format!("{above}\n{}", ranking_table::table(&self.elements))
                    .trim_start_matches('\n')
                    .to_owned()
            }
            Format::Json => {
                let elements = self.elements.iter().map(json_row).collect();
                serde_json::to_string(&JsonList { elements, changes: &self.changes, error: self.error })?
            }
            Format::Csv => csv(&self.elements)?,
            Format::Sarif => sarif(&self.elements).to_string(),
        })
    }
}

fn json_row(row: &RankedElement) -> JsonRow<'_> {
    JsonRow {
        name: &row.name,
        score: row.score,
        failing_count: row.failing_count,
        passing_count: row.passing_count,
        indistinguishable_count: row.indistinguishable_count,
        indistinguishable: &row.indistinguishable,
        file: &row.file,
        line: row.line,
        function: &row.function,
        source: &row.source,
        reasons: &row.reasons,
    }
}

fn csv(elements: &[RankedElement]) -> Result<String> {
    // A spreadsheet would run a cell that starts with one of these as a formula.
    let text = |text: &str| match plain(text) {
        text if text.trim_start().starts_with(['=', '+', '-', '@']) => format!("'{text}"),
        text => text.into_owned(),
    };
    let mut writer = csv::Writer::from_writer(Vec::new());
    let columns = "rank,name,score,failing,passing,indistinguishable,file,line,function,source,reasons";
    writer.write_record(columns.split(','))?;
    for (rank, row) in (1..).zip(elements) {
        let counts = (row.failing_count, row.passing_count, row.indistinguishable_count);
        let location = (text(&row.file), (row.line > 0).then_some(row.line), text(&row.function));
        writer.serialize((
            rank,
            text(&row.name),
            row.score,
            counts,
            location,
            text(&row.source),
            text(&row.reasons.join("; ")),
        ))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// Returns a SARIF 2.1.0 log, with a result for each element whose score is above zero.
fn sarif(elements: &[RankedElement]) -> Value {
    let best = elements.iter().map(|row| row.score).fold(f64::MIN_POSITIVE, f64::max);
    let mut repeats = HashMap::<String, u32>::new();
    let result = |(rank, row): (usize, &RankedElement)| {
        // GitHub identifies an alert across runs by this digest. It uses the line's text if that is known, so that the
        // alert survives when the line moves.
        let text = Some(row.source.trim()).filter(|text| !text.is_empty()).unwrap_or(&row.name);
        let digest = inquest_platform::ids::derived(&[&row.file, &row.function, text]);
        let count = *repeats.entry(digest.clone()).and_modify(|count| *count += 1).or_insert(1);
        let mut location = json!({"logicalLocations": [{"fullyQualifiedName": row.name}]});
        if !row.file.is_empty() {
            let path = utf8_percent_encode(&row.file, ESCAPED_IN_PATHS).to_string();
            location["physicalLocation"]["artifactLocation"] = match path.starts_with('/') {
                true => json!({"uri": format!("file://{path}")}),
                false => json!({"uri": path, "uriBaseId": "%SRCROOT%"}),
            };
        }
        if !row.file.is_empty() && row.line > 0 {
            location["physicalLocation"]["region"] = json!({"startLine": row.line});
        }
        let reasons: String = row.reasons.iter().map(|reason| format!("; {reason}")).collect();
        let (failing, passing) = (row.failing_count, row.passing_count);
        let text =
            format!("Suspect {rank}: {failing} failing and {passing} passing tests cover this{reasons}.");
        // In a message, braces are placeholders and brackets make links.
        let text = text
            .replace('\\', "\\\\")
            .replace('[', "\\[")
            .replace(']', "\\]")
            .replace('{', "{{")
            .replace('}', "}}");
        json!({
            "ruleId": RULE,
            "level": if rank == 1 { "warning" } else { "note" },
            "rank": 100.0 * (row.score / best),
            "message": {"text": text},
            "locations": [location],
            "partialFingerprints": {"primaryLocationLineHash": format!("{digest}:{count}")},
            "properties": {"score": row.score, "failingCount": failing, "passingCount": passing},
        })
    };
    let rule = json!({"id": RULE, "shortDescription": {"text": "Failing tests point at this code"}});
    let results: Vec<Value> = (1..).zip(elements).filter(|(_, row)| row.score > 0.0).map(result).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "Inquest", "version": env!("CARGO_PKG_VERSION"), "rules": [rule]}},
            "results": results,
        }],
    })
}
