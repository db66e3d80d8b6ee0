//! Formats small values for a terminal.

use std::borrow::Cow;

use inquest_proto::{Timestamp, time};

const SHORT_SHA_DIGITS: usize = 10;

/// Sanitizes users' text for a terminal: joins its lines, and escapes control and bidirectional characters.
pub(crate) fn plain(text: &str) -> Cow<'_, str> {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut shown = String::new();
    for c in text.chars() {
        match c {
            '\t' | '\n' | '\r' => shown.push(' '),
            c if is_unsafe(c) => shown.extend(c.escape_unicode()),
            c => shown.push(c),
        }
    }
    shown.into()
}

/// Like [`plain`], but keeps the line breaks and puts `indent` before each line.
pub(crate) fn plain_lines(text: &str, indent: &str) -> String {
    let lines: Vec<_> =
        text.lines().map(|line| format!("{indent}{}", plain(&line.replace('\t', "    ")))).collect();
    lines.join("\n")
}

/// Formats a time in UTC, to the second. A missing time is a dash.
pub(crate) fn time(timestamp: Option<Timestamp>) -> String {
    let time = timestamp.and_then(time::system_time);
    time.map_or_else(|| "-".into(), |time| humantime::format_rfc3339_seconds(time).to_string())
}

/// Draws a bar for each count, scaled to the largest count.
pub(crate) fn sparkline(counts: &[u64]) -> String {
    const MARKS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let largest = counts.iter().copied().fold(1, u64::max);
    counts.iter().map(|count| MARKS[(count * 8).div_ceil(largest) as usize]).collect()
}

/// Abbreviates a commit's id.
pub(crate) fn short_sha(sha: &str) -> &str {
    sha.get(..SHORT_SHA_DIGITS).unwrap_or(sha)
}
