//! Formats numbers, times, states and messages for display.

use inquest_proto::{Timestamp, names::id_of, time};
use maud::{Markup, html};

/// Formats a number with thousands separators, such as `12,480`.
pub(crate) fn number(count: impl Into<u64>) -> String {
    let digits = count.into().to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// Formats a count with its noun, such as `1 hit` or `2 hits`.
pub(crate) fn counted(count: impl Into<u64>, noun: &str) -> String {
    let count = count.into();
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

pub(crate) fn percent(share: f64) -> String {
    match share {
        _ if share > 0.0 && share < 0.01 => "<1%".into(),
        _ if share > 0.99 && share < 1.0 => ">99%".into(),
        _ => format!("{:.0}%", 100.0 * share),
    }
}

/// Turns a message into a sentence, with a capital letter and a full stop.
pub(crate) fn sentence(text: &str) -> String {
    let first = text.split(' ').next().unwrap_or_default();
    // A name, a path or a command keeps its spelling.
    let is_word = first.bytes().all(|byte| byte.is_ascii_lowercase()) && !first.is_empty();
    let start = if is_word { text[..1].to_uppercase() + &text[1..] } else { text.to_owned() };
    if text.is_empty() || text.ends_with(['.', '?', '!']) { start } else { start + "." }
}

/// Returns the name under which the forms show a field of the API.
pub(crate) fn field(path: &str) -> String {
    match path.rsplit('.').next().unwrap_or(path).split('[').next().unwrap_or_default() {
        "others" => "The buckets to merge".into(),
        "versions" => "Fixed in".into(),
        "variants" => "The variants to split off".into(),
        "good" => "The last good version".into(),
        "bad" => "The build".into(),
        "project_id" => "The name".into(),
        "existing_dsn" => "The DSN to keep".into(),
        "uri" => "The URL".into(),
        name => format!("The {}", name.replace('_', " ")),
    }
}

/// Replaces each resource name in a message by its id, which is what users know.
pub(crate) fn without_resource_names(text: &str) -> String {
    let plain = |word: &str| if word.starts_with("projects/") { id_of(word) } else { word.to_owned() };
    text.split(' ').map(plain).collect::<Vec<_>>().join(" ")
}

/// Returns a token's display name: its description, or else its id.
pub(crate) fn actor(token: &str, description: &str) -> String {
    if description.is_empty() { id_of(token) } else { description.to_owned() }
}

/// Renders the text between backticks as code.
pub(crate) fn with_code(text: &str) -> Markup {
    let parts: Vec<_> = text.split('`').collect();
    html! {
        @if parts.len() % 2 == 0 { (text) } @else {
            @for (at, part) in parts.iter().enumerate() { @if at % 2 == 1 { code { (part) } } @else { (part) } }
        }
    }
}

/// Formats a time such as `2026-03-01T12:00:00Z`.
pub(crate) fn rfc3339(when: Timestamp) -> String {
    time::system_time(when)
        .map(|when| humantime::format_rfc3339_seconds(when).to_string())
        .unwrap_or_default()
}

/// Formats a day such as `Mar 1`.
pub(crate) fn day(when: Timestamp) -> String {
    const MONTHS: [&str; 12] =
        ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
    let text = rfc3339(when);
    let part = |at: usize| text.get(at..at + 2).and_then(|digits| digits.parse().ok()).unwrap_or(1usize);
    format!("{} {}", MONTHS[part(5) - 1], part(8))
}

/// Formats a duration in its largest fitting unit.
pub(crate) fn duration_text(seconds: i64) -> String {
    match seconds {
        ..60 => format!("{} s", seconds.max(0)),
        60..3600 => format!("{} min", seconds / 60),
        3600..172_800 => format!("{} h", seconds / 3600),
        _ => format!("{} days", seconds / 86_400),
    }
}

/// Renders a time relative to now, with the exact time as a tooltip.
pub(crate) fn ago(when: Option<Timestamp>) -> Markup {
    let Some(when) = when else { return html! { "never" } };
    let seconds = time::now().seconds - when.seconds;
    html! {
        time datetime=(rfc3339(when)) title=(rfc3339(when)) {
            @match seconds {
                ..-60 => { "in " (duration_text(-seconds)) },
                -60..60 => "just now",
                _ => { (duration_text(seconds)) " ago" },
            }
        }
    }
}

/// Returns an enum value's name in lower case and without its prefix, such as `verified` for `STATE_VERIFIED`.
pub(crate) fn enum_word(name: &str) -> String {
    name.split_once('_').map_or(name, |(_, word)| word).to_lowercase().replace('_', " ")
}

/// Renders a state as a badge whose colour shows its meaning.
pub(crate) fn badge(state: &str) -> Markup {
    let tone = match state {
        "verified" | "resolved" | "succeeded" | "passes" | "clean" | "the same failure" => "good",
        "regressed" | "spiking" | "failed" | "fails" | "faulty" | "error" | "fatal" => "bad",
        "new" | "running" | "ranked" => "note",
        "partial" | "a guess" | "similar" | "warning" => "warn",
        _ => "plain",
    };
    html! { span.badge.(tone) { (state) } }
}

pub(crate) fn short_sha(commit: &str) -> &str {
    commit.get(..10).unwrap_or(commit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_messages_read_well() {
        assert_eq!([0u64, 999, 1000, 12_345_678].map(number), ["0", "999", "1,000", "12,345,678"]);
        assert_eq!(
            ["there is none", "a.c:3 fails.", "éa", ""].map(sentence),
            ["There is none.", "a.c:3 fails.", "éa.", ""]
        );
        assert_eq!(
            without_resource_names("no bucket projects/a/programs/b/buckets/12 here"),
            "no bucket 12 here"
        );
        assert_eq!(day(Timestamp { seconds: 1_772_366_400, nanos: 0 }), "Mar 1");
        assert_eq!([0.004, 0.996, 1.0].map(percent), ["<1%", ">99%", "100%"]);
        assert_eq!(["options.good", "wanted_data"].map(field), ["The last good version", "The wanted data"]);
        assert_eq!(
            ["adds `a<b`", "one ` alone"].map(|text| with_code(text).into_string()),
            ["adds <code>a&lt;b</code>", "one ` alone"]
        );
    }
}
