//! The titled sections and the test listings in which verdicts and fix checks are printed.

use console::style;
use inquest_proto::v1::TestInput;

use crate::output::plain;

const INPUT_BYTES_SHOWN: usize = 200;
pub(super) const SCRIPT_LINES_SHOWN: usize = 30;
const SCRIPT_COLUMNS: usize = 160;

/// Indents the rows, and puts the title before the first row. Without rows, the section is empty.
pub(super) fn section(title: &str, rows: Vec<String>) -> String {
    let lines = rows.iter().enumerate().map(|(index, row)| {
        format!("{}{row}", style(format!("{:<9}", if index == 0 { title } else { "" })).bold())
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// Formats a test. If it has a file named `test_file`, it is shown as source code, and otherwise as a program's input.
pub(super) fn test_rows(input: &TestInput, test_file: &str) -> Vec<String> {
    input.files.get(test_file).map_or_else(|| input_rows(input), |source| script_rows(source))
}

fn script_rows(source: &[u8]) -> Vec<String> {
    let source = String::from_utf8_lossy(source);
    let lines: Vec<&str> = source.lines().filter(|line| !line.is_empty()).collect();
    let shown = |line: &&str| console::truncate_str(&plain(line), SCRIPT_COLUMNS, "...").into_owned();
    let rest = (lines.len() > SCRIPT_LINES_SHOWN).then(|| format!("... ({} lines)", lines.len()));
    lines.iter().take(SCRIPT_LINES_SHOWN).map(shown).chain(rest).collect()
}

fn input_rows(input: &TestInput) -> Vec<String> {
    let quoted = |bytes: &[u8]| {
        let start = bytes[..bytes.len().min(INPUT_BYTES_SHOWN)].escape_ascii();
        let rest = if bytes.len() > INPUT_BYTES_SHOWN {
            format!("... ({} bytes)", bytes.len())
        } else {
            String::new()
        };
        format!("\"{start}\"{rest}")
    };
    let mut rows = Vec::new();
    if !input.args.is_empty() {
        rows.push(format!(
            "arguments {}",
            input.args.iter().map(|arg| quoted(arg)).collect::<Vec<_>>().join(" ")
        ));
    }
    if !input.stdin.is_empty() {
        rows.push(format!("standard input {}", quoted(&input.stdin)));
    }
    rows.extend(input.env.iter().map(|(name, value)| format!("variable {} {}", plain(name), quoted(value))));
    rows.extend(
        input.files.iter().map(|(name, content)| format!("file {} {}", plain(name), quoted(content))),
    );
    if rows.is_empty() {
        rows.push("no arguments, and an empty standard input".into());
    }
    rows
}
