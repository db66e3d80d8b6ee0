//! Parses the not quite valid JSON that SDKs write, and reads its values leniently.

use serde::de::DeserializeSeed;
use serde_json::Value;

use crate::{ReadError, limits, tree::TreeBudget};

/// Reads one JSON object.
pub(crate) fn object(what: &'static str, bytes: &[u8], budget: &TreeBudget) -> Result<Value, ReadError> {
    let parse = |text: &str| {
        let mut parser = serde_json::Deserializer::from_str(text);
        budget.builder().deserialize(&mut parser).and_then(|value| parser.end().map(|()| value))
    };
    let parsed = str::from_utf8(bytes).ok().and_then(|text| parse(text).ok());
    match parsed.map_or_else(|| parse(&repaired(bytes)), Ok) {
        Err(_) if budget.is_full() => {
            Err(ReadError::TooLarge { what: "the parsed event", limit: limits::TREE_BYTES })
        }
        Ok(object @ Value::Object(_)) => Ok(object),
        Ok(_) => Err(ReadError::malformed(what, "it is not a JSON object")),
        Err(error) if error.to_string().starts_with("recursion limit") => {
            Err(ReadError::TooMany { what: "levels of nesting", limit: limits::NESTING })
        }
        Err(error) => Err(ReadError::malformed(what, error)),
    }
}

/// Repairs what SDKs get wrong in JSON: a byte-order mark, invalid UTF-8, Python's `NaN` and `Infinity`, and the lone
/// surrogate that JavaScript leaves when it truncates a string.
pub fn repaired(bytes: &[u8]) -> String {
    let text = inquest_text::decode(bytes);
    let (mut output, mut rest, mut in_string) = (String::with_capacity(text.len()), &*text, false);
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    while let Some(first) = rest.chars().next() {
        let number = || ["NaN", "Infinity", "-Infinity"].into_iter().find(|word| rest.starts_with(word));
        let (length, replacement) = match unit(rest) {
            Some(0xd800..=0xdbff) if matches!(unit(&rest[6..]), Some(0xdc00..=0xdfff)) => (12, None),
            Some(0xd800..=0xdfff) => (6, Some("\u{fffd}")),
            _ if rest.starts_with("\\\"") || rest.starts_with("\\\\") => (2, None),
            _ if !in_string && let Some(word) = number() => (word.len(), Some("null")),
            _ => (first.len_utf8(), None),
        };
        in_string ^= first == '"';
        output.push_str(replacement.unwrap_or(&rest[..length]));
        rest = &rest[length..];
    }
    output
}

/// Returns a string, a number or a boolean as text. Any other value becomes the empty string.
pub(crate) fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        _ => String::new(),
    }
}

/// Returns the first non-empty text under any of these keys.
pub(crate) fn first_text(object: &Value, keys: &[&str]) -> String {
    keys.iter().map(|key| text(&object[key])).find(|text| !text.is_empty()).unwrap_or_default()
}

/// Reads a whole number, which may also be written as a float, a decimal string or a hex string with `0x`.
pub(crate) fn number(value: &Value) -> Option<u64> {
    let with_point = || value.as_f64().filter(|it| it.fract() == 0.0 && *it >= 0.0).map(|it| it as u64);
    let Value::String(text) = value else { return value.as_u64().or_else(with_point) };
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Returns the items of a list. SDKs write a list as an array, as an object with `values`, or as its only item.
pub(crate) fn items(value: &Value) -> &[Value] {
    match value.get("values").unwrap_or(value) {
        Value::Array(items) => items,
        item @ Value::Object(_) => std::slice::from_ref(item),
        _ => &[],
    }
}

/// Returns the entries of an object, or of a list of pairs.
pub(crate) fn entries(value: &Value) -> Vec<(String, &Value)> {
    match value {
        Value::Object(fields) => fields.iter().map(|(key, value)| (key.clone(), value)).collect(),
        Value::Array(pairs) => pairs.iter().map(|pair| (text(&pair[0]), &pair[1])).collect(),
        _ => Vec::new(),
    }
}
