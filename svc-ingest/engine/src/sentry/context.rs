//! Reads an event's variables, source lines, request and packages.

use std::collections::BTreeMap;

use inquest_stacktrace::{Context, FrameContext, MAX_FIELD_BYTES, Request};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::{
    json::{entries, first_text, text},
    limits::{ATTRIBUTE_KEY_BYTES, BODY_BYTES, SOURCE_LINE_BYTES, SOURCE_LINES, VARIABLE_BYTES},
    scrub::truncate,
};

/// Reads an event's context. `stacks` has the trace's own stack and then each related stack, innermost frame first.
pub(super) fn context(event: &Value, stacks: &[Vec<&Value>]) -> Context {
    let frames = (0..).zip(stacks).flat_map(|(stack, frames)| {
        (0..).zip(frames).filter_map(move |(depth, frame)| frame_context(stack, depth, frame))
    });
    let is_nested = |value: &Value| value.is_object() || value.is_array();
    let extra = entries(&event["extra"]).into_iter().map(|(name, value)| (format!("extra.{name}"), value));
    // Contexts without nested values are skipped, because they are already among the report's attributes.
    let contexts = entries(&event["contexts"]).into_iter();
    let contexts = contexts.filter(|(_, fields)| entries(fields).iter().any(|(_, value)| is_nested(value)));
    let details = extra.chain(contexts.map(|(name, fields)| (format!("contexts.{name}"), fields)));
    let logged = [&event["logentry"], &event["message"]].map(|it| first_text(it, &["formatted", "message"]));
    let logged = logged.into_iter().chain([text(&event["message"])]).find(|it| !it.is_empty());
    Context {
        frames: frames.collect(),
        request: request(&event["request"]),
        packages: texts(&event["modules"]),
        details: json_texts(details),
        logged_message: truncate(&logged.unwrap_or_default(), VARIABLE_BYTES),
    }
}

fn frame_context(stack: u32, depth: u32, frame: &Value) -> Option<FrameContext> {
    let line = |line: &Value| truncate(line.as_str().unwrap_or_default().trim_end(), SOURCE_LINE_BYTES);
    let [before, after] =
        ["pre_context", "post_context"].map(|key| frame[key].as_array().map_or(&[][..], |it| it));
    let context = FrameContext {
        stack,
        depth,
        source: line(&frame["context_line"]),
        before: before[before.len().saturating_sub(SOURCE_LINES)..].iter().map(line).collect(),
        after: after.iter().take(SOURCE_LINES).map(line).collect(),
        variables: json_texts(entries(&frame["vars"])),
    };
    (!context.source.is_empty() || !context.variables.is_empty()).then_some(context)
}

fn request(request: &Value) -> Option<Request> {
    let whole_url = text(&request["url"]);
    let whole_url = whole_url.split('#').next().unwrap_or_default();
    let (url, query_of_url) = whole_url.split_once('?').unwrap_or((whole_url, ""));
    let encoded = |text: &str| {
        // These characters stay unencoded, because the scrubber needs them to recognise names such as `api_key`.
        const RESERVED: &percent_encoding::AsciiSet =
            &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');
        utf8_percent_encode(text, RESERVED).to_string()
    };
    let query = match &request["query_string"] {
        Value::Null => query_of_url.to_owned(),
        Value::String(query) => query.trim_start_matches('?').to_owned(),
        pairs => {
            let pair =
                |(key, value): (String, &Value)| format!("{}={}", encoded(&key), encoded(&text(value)));
            entries(pairs).into_iter().map(pair).collect::<Vec<_>>().join("&")
        }
    };
    let has_body = !request["data"].is_null() && request["data"] != "";
    let request = Request {
        method: truncate(&text(&request["method"]), ATTRIBUTE_KEY_BYTES),
        url: truncate(url, VARIABLE_BYTES),
        query: truncate(&query, VARIABLE_BYTES),
        headers: texts(&request["headers"]),
        body: if has_body { json_text(&request["data"], BODY_BYTES) } else { String::new() },
    };
    (request != Request::default()).then_some(request)
}

fn texts(object: &Value) -> BTreeMap<String, String> {
    let entry = |(key, value): (String, &Value)| {
        (truncate(&key, ATTRIBUTE_KEY_BYTES), truncate(&text(value), MAX_FIELD_BYTES))
    };
    entries(object).into_iter().filter(|(key, _)| !key.is_empty()).map(entry).collect()
}

fn json_texts<'a>(values: impl IntoIterator<Item = (String, &'a Value)>) -> BTreeMap<String, String> {
    values
        .into_iter()
        .map(|(name, value)| (truncate(&name, ATTRIBUTE_KEY_BYTES), json_text(value, VARIABLE_BYTES)))
        .collect()
}

/// Serialises a value in about `max_bytes`. A larger value keeps its first members, and is still valid JSON.
fn json_text(value: &Value, max_bytes: usize) -> String {
    truncate_value(value, &mut { max_bytes }).to_string()
}

/// Copies as much of a value as fits in `remaining`. The recursion is safe because the parser bounds the depth.
fn truncate_value(value: &Value, remaining: &mut usize) -> Value {
    /// The estimated size of a member's quotes, commas and digits.
    const MEMBER_BYTES: usize = 4;
    *remaining = remaining.saturating_sub(MEMBER_BYTES);
    match value {
        Value::String(whole) => {
            let start = truncate(whole, *remaining);
            *remaining -= start.len();
            start.into()
        }
        Value::Array(items) => {
            items.iter().map_while(|it| (*remaining > 0).then(|| truncate_value(it, remaining))).collect()
        }
        Value::Object(fields) => {
            let field = |(key, value): (&String, &Value)| {
                *remaining = remaining.checked_sub(key.len()).filter(|left| *left > 0)?;
                Some((key.clone(), truncate_value(value, remaining)))
            };
            Value::Object(fields.iter().map_while(field).collect())
        }
        plain => plain.clone(),
    }
}
