//! Reads the files that name a matrix's columns and rows.

use std::collections::HashMap;
use std::path::PathBuf;

use super::ReadError;
use super::text::TextFile;
use crate::spectra::{MAX_ELEMENTS, MAX_NAME_BYTES, MAX_TESTS, SpectraError, Test};

const SEPARATORS: [char; 3] = [',', ';', '\t'];

pub(super) struct List<T> {
    pub(super) path: PathBuf,
    pub(super) items: Vec<T>,
}

/// Reads one element from each line, after an optional `name` header. A repeated name gets ` (2)`, ` (3)` and so on, so
/// that each column can be labelled.
pub(super) fn read_names(mut text: TextFile) -> Result<List<String>, ReadError> {
    let mut items = Vec::new();
    let mut uses: HashMap<String, usize> = HashMap::new();
    while let Some(line) = text.next_line()? {
        // A spreadsheet pads every row to the width of the widest.
        let name = unquoted(String::from_utf8_lossy(line).trim_end_matches(SEPARATORS));
        if name.is_empty() || (items.is_empty() && name.eq_ignore_ascii_case("name")) {
            continue;
        }
        if name.len() > MAX_NAME_BYTES {
            return Err(
                text.malformed(format!("an element's name exceeds the limit of {MAX_NAME_BYTES} bytes"))
            );
        }
        if items.len() == MAX_ELEMENTS {
            return Err(SpectraError::TooLarge { what: "elements", limit: MAX_ELEMENTS }.into());
        }
        let count = uses.entry(name.clone()).or_default();
        *count += 1;
        items.push(if *count == 1 { name } else { format!("{name} ({count})") });
    }
    Ok(List { path: text.path, items })
}

/// Reads GZoltar's `tests.csv`: `name,outcome,runtime,stacktrace`. Names and traces contain unquoted commas, so a CSV
/// parser cannot split it. A line without an outcome is the header or the continuation of a trace.
pub(super) fn read_tests(mut text: TextFile) -> Result<List<Test>, ReadError> {
    let mut items = Vec::new();
    while let Some(line) = text.next_line()? {
        items.extend(parse_test(&String::from_utf8_lossy(line)));
        if items.len() > MAX_TESTS {
            return Err(SpectraError::TooLarge { what: "tests", limit: MAX_TESTS }.into());
        }
    }
    Ok(List { path: text.path, items })
}

fn parse_test(line: &str) -> Option<Test> {
    line.match_indices(SEPARATORS).find_map(|(position, _)| {
        let failed = match unquoted(line[position + 1..].split(SEPARATORS).next()?).to_uppercase().as_str() {
            "PASS" => false,
            "FAIL" => true,
            _ => return None,
        };
        Some(Test { name: unquoted(&line[..position]), failed })
    })
}

/// Removes the quotes that a spreadsheet adds around fields with commas when it saves the file.
fn unquoted(field: &str) -> String {
    let field = field.trim();
    match field.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) => inner.trim().replace("\"\"", "\""),
        None => field.to_owned(),
    }
}
