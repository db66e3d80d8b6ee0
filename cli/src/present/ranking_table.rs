//! Formats ranked lines, functions or files as a table.

use console::style;
use inquest_proto::v1::RankedElement;

use crate::output::{Table, plain};

/// How many of the first rows get remarks below the table.
const REMARKED_ROWS: usize = 3;

/// Returns the table, followed by remarks on the first few rows. A row that an earlier remark mentions is skipped.
pub(crate) fn table(elements: &[RankedElement]) -> String {
    let mut text = rows(elements);
    let is_mentioned =
        |at: usize| elements[..at].iter().any(|row| row.indistinguishable.contains(&elements[at].name));
    for at in (0..elements.len()).filter(|at| !is_mentioned(*at)).take(REMARKED_ROWS) {
        let remarks: Vec<String> = remarks(&elements[at]).collect();
        if !remarks.is_empty() && elements[at].score > 0.0 {
            text += &format!("\n{}", style(plain(&format!("{}: {}", at + 1, remarks.join("; ")))).dim());
        }
    }
    text
}

/// Returns the reasons for a row's rank, and the other elements that exactly the same tests cover.
pub(crate) fn remarks(row: &RankedElement) -> impl Iterator<Item = String> {
    let own_file = format!("{}:", row.name.rsplit_once(':').map_or("", |(file, _)| file));
    let names: Vec<&str> =
        row.indistinguishable.iter().map(|it| it.strip_prefix(&own_file).unwrap_or(it).trim()).collect();
    let unnamed = (row.indistinguishable_count as usize).saturating_sub(names.len());
    let more = if unnamed > 0 { format!(" and {unnamed} more") } else { String::new() };
    let alike =
        (!names.is_empty()).then(|| format!("no test distinguishes it from {}{more}", names.join(", ")));
    row.reasons.iter().cloned().chain(alike)
}

pub(crate) fn rows(elements: &[RankedElement]) -> String {
    if elements.is_empty() {
        return "No element is left to show.".into();
    }
    let has_source = elements.iter().any(|element| !element.source.is_empty());
    let source_title = if has_source { "source" } else { "" };
    let mut table = Table::new(["rank", "score", "failing", "passing", "alike", "element", source_title]);
    for (rank, element) in (1..).zip(elements) {
        table.row([
            &rank,
            &format!("{:.4}", element.score),
            &element.failing_count,
            &element.passing_count,
            &element.indistinguishable_count,
            &element.name,
            &element.source,
        ]);
    }
    table.to_string()
}
