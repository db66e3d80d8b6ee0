//! Undoes the changes that editors, terminals and log shippers make to a text.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::joined;
use crate::formats;
use crate::formats::ips;
use crate::text::{pattern, push_line};

/// The keys under which JSON logs store a record's message.
const MESSAGE_KEYS: [&str; 6] = ["log", "message", "msg", "MESSAGE", "textPayload", "body"];
/// The maximum number of times that a text is unwrapped from a JSON record.
const MAX_JSON_WRAPPINGS: usize = 3;

/// HTML entities and their replacements. GitHub's importers add a zero-width space after each `#`.
const ENTITIES: [(&str, &str); 8] = [
    ("&#8203;", ""),
    ("&nbsp;", " "),
    ("&lt;", "<"),
    ("&gt;", ">"),
    ("&quot;", "\""),
    ("&#39;", "'"),
    ("&#039;", "'"),
    ("&amp;", "&"),
];

static TERMINAL_CODE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:\x1b|#033)\[[0-9;?]*[A-Za-z]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b\(B"));
static LOGFMT_MESSAGE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:msg|message|error)="([^"\\]*)""#));
static QUOTED: LazyLock<Regex> = LazyLock::new(|| pattern(r#""(?:[^"\\]|\\.)*""#));

/// Removes control codes, JSON wrapping, trailing whitespace and blank lines, and limits the length of each line.
pub(crate) fn normalize_text(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    push_text(&mut plain, text, 0);
    plain
}

fn push_text(plain: &mut String, text: &str, wrappings: usize) {
    let mut start = 0;
    let ends = memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()).chain([text.len()]);
    let lines = ends.map(|end| &text[std::mem::replace(&mut start, end + 1)..end]);
    let mut lines = lines.filter(|line| !line.is_empty()).peekable();
    while let Some(line) = lines.next() {
        let line = printable(line);
        let line = without_entities(&line).map_or(line, Cow::Owned);
        if ips::holds_frames(&line) && !line.contains("#012") {
            // This line is JSON from an `.ips` report, and must stay whole. It is truncated after it has been parsed.
            plain.extend([line.trim_end(), "\n"]);
        } else if let Some(line) = without_inspect_quotes(&line) {
            push_line(plain, &line);
        } else if wrappings < MAX_JSON_WRAPPINGS
            && let Some(texts) = wrapped_texts(&line).or_else(|| Some(vec![unescaped(&line)?]))
        {
            texts.iter().for_each(|text| push_text(plain, text, wrappings + 1));
        } else {
            joined::split(&line, lines.peek().copied()).for_each(|part| push_line(plain, part));
        }
    }
}

fn printable(line: &str) -> Cow<'_, str> {
    // The fold has no early exit, so the compiler can vectorize it.
    let is_plain = line.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~' | b'\t'));
    if is_plain && !line.contains("#033[") {
        return Cow::Borrowed(line);
    }
    let visible = |character: char| match character {
        '\t' => Some('\t'),
        '\u{feff}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => None,
        '\u{201c}' | '\u{201d}' => Some('"'),
        _ if character.is_control() => None,
        _ if character.is_whitespace() => Some(' '),
        _ => Some(character),
    };
    Cow::Owned(TERMINAL_CODE.replace_all(line, "").chars().filter_map(visible).collect())
}

/// Decodes HTML entities if the result is a frame. In other lines, an entity may be the program's own data.
fn without_entities(line: &str) -> Option<String> {
    if !line.contains('&') || (line.contains('"') && !line.contains(ENTITIES[0].0)) {
        return None;
    }
    let text =
        ENTITIES.iter().fold(line.to_owned(), |text, (entity, character)| text.replace(entity, character));
    formats::frame_start(&text).map(|_| text)
}

/// Extracts the escaped texts from a JSON, logfmt or syslog record.
fn wrapped_texts(line: &str) -> Option<Vec<String>> {
    let mut texts = Vec::new();
    if line.ends_with('}')
        && let Some(start) = line.find("{\"")
        && let Ok(record) = serde_json::from_str::<Value>(&line[start..])
        && (start == 0 || line.contains("\\n"))
    {
        let message = MESSAGE_KEYS.iter().find_map(|key| record[key].as_str());
        texts.extend(message.filter(|message| !message.contains('\n')).map(str::to_owned));
        collect_multiline(&record, &mut texts);
        // An exception whose message is JSON is left unchanged.
        if start > 0 && !texts.iter().any(|text| holds_frame(text)) {
            return None;
        }
    } else if line.contains("\\n") && !line.contains("#012") {
        let strings = QUOTED.find_iter(line).filter_map(|quoted| serde_json::from_str(quoted.as_str()).ok());
        texts.extend(strings.filter(|text: &String| holds_frame(text)));
        let message = LOGFMT_MESSAGE.captures(line).filter(|_| !texts.is_empty());
        texts.splice(..0, message.map(|found| found[1].to_owned()));
    } else if line.contains("#012") {
        // Syslog escapes line breaks and tabs in octal.
        let is_stamp = |head: &str| {
            head.contains(' ') && head.contains(|c: char| c.is_ascii_digit()) && !head.contains('#')
        };
        let line = line.split_once(": ").filter(|(head, _)| is_stamp(head)).map_or(line, |(_, text)| text);
        texts.extend(Some(line.replace("#012", "\n").replace("#011", "\t")).filter(|text| holds_frame(text)));
    }
    (!texts.is_empty()).then_some(texts)
}

/// Unquotes one piece of a multi-line string as Node prints it, such as `'    at f (a.js:1:2)\n' +`.
fn without_inspect_quotes(line: &str) -> Option<String> {
    let line = line.trim_end().trim_end_matches(',');
    let piece = line.strip_suffix(" +").unwrap_or(line);
    let quote = piece.chars().next_back().filter(|last| "'\"`".contains(*last))?;
    let (head, text) = piece[..piece.len() - 1].split_once(quote)?;
    let is_last_frame = || text.starts_with("    at ") && !text.contains("\\n");
    let text =
        if piece.len() < line.len() { text.strip_suffix("\\n")? } else { is_last_frame().then_some(text)? };
    // The pieces are indented, except that the first one follows the property's name.
    Some(format!(
        "{}{}",
        if head.ends_with(": ") { head } else { head.trim_end() },
        text.replace("\\\\", "\\")
    ))
}

/// Expands `\n` escapes if that reveals a frame. Web servers and `repr` write such escapes outside JSON strings too.
fn unescaped(line: &str) -> Option<String> {
    let starts_frame =
        |line: &str| formats::frame_start(line).is_some_and(|start| line[..start].trim().is_empty());
    if !line.contains("\\n") || starts_frame(line) {
        return None;
    }
    let plain = |part: &str| {
        part.replace("\\r\\n", "\n").replace("\\n", "\n").replace("\\t", "\t").replace("\\\"", "\"")
    };
    let text = line.split("\\\\").map(plain).collect::<Vec<_>>().join("\\");
    text.lines().skip(1).any(starts_frame).then_some(text)
}

fn holds_frame(text: &str) -> bool {
    text.contains('\n') && text.lines().any(|line| formats::frame_start(line).is_some())
}

/// Collects the multi-line strings in a JSON value. The recursion is safe because the JSON parser limits the depth.
fn collect_multiline(value: &Value, texts: &mut Vec<String>) {
    match value {
        Value::String(text) if text.contains('\n') => texts.push(text.clone()),
        Value::Array(items)
            if items.iter().filter_map(Value::as_str).any(|it| formats::frame_start(it).is_some()) =>
        {
            texts.push(items.iter().filter_map(Value::as_str).flat_map(|line| [line, "\n"]).collect());
        }
        Value::Array(items) => items.iter().for_each(|item| collect_multiline(item, texts)),
        Value::Object(fields) => fields.values().for_each(|item| collect_multiline(item, texts)),
        _ => {}
    }
}
