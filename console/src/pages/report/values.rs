//! Renders tables of names and values, such as local variables. A value may be any JSON.

use maud::{Markup, html};
use serde_json::Value;

/// A list or a map that is longer than this is printed with one item per line.
const LINE_CHARACTERS: usize = 80;
const INDENT: &str = "  ";

/// Renders values that are JSON texts. Set `is_python_repr` for Python's SDK, whose strings already are the `repr` of a
/// value.
pub(super) fn table<'v>(
    values: impl IntoIterator<Item = (&'v String, &'v String)>,
    is_python_repr: bool,
) -> Markup {
    pairs(values.into_iter().map(|(name, json)| (name, readable(json, is_python_repr))))
}

pub(super) fn pairs(pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Markup {
    html! { dl.values { @for (name, value) in pairs { dt { (name.as_ref()) } dd { (value.as_ref()) } } } }
}

pub(super) fn readable(json: &str, is_python_repr: bool) -> String {
    match serde_json::from_str(json) {
        Ok(Value::String(text)) => text,
        Ok(value) => print(&value, is_python_repr),
        Err(_) => json.to_owned(),
    }
}

fn print(value: &Value, is_python_repr: bool) -> String {
    let (open, close, items): (_, _, Vec<String>) = match value {
        Value::Array(items) => ('[', ']', items.iter().map(|it| print(it, is_python_repr)).collect()),
        Value::Object(fields) => (
            '{',
            '}',
            fields.iter().map(|(key, it)| format!("{key}: {}", print(it, is_python_repr))).collect(),
        ),
        Value::String(text) if is_python_repr => return text.clone(),
        plain => return plain.to_string(),
    };
    match items.join(", ") {
        line if line.len() <= LINE_CHARACTERS => format!("{open}{line}{close}"),
        _ => format!("{open}\n{INDENT}{}\n{close}", items.join(",\n").replace('\n', &format!("\n{INDENT}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::readable;

    #[test]
    fn values_look_as_their_language_prints_them() {
        assert_eq!(readable(r#"{"id": "7", "tags": ["'a'"]}"#, true), "{id: 7, tags: ['a']}");
        assert_eq!(readable(r#"{"id": "7", "n": null}"#, false), r#"{id: "7", n: null}"#);
        let long = "x".repeat(80);
        assert_eq!(readable(&format!(r#"[["{long}"], 1]"#), true), format!("[\n  [{long}],\n  1\n]"));
    }
}
