//! Scrubs variables, requests and other nested values while preserving their structure.

use std::collections::{BTreeMap, BTreeSet};

use inquest_stacktrace::Context;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::{
    attributes::{attributes, replacement_for_name},
    find::findings,
    finding::{Category, TextKind},
    replace::{in_place, text},
};

/// Copies of a shorter secret are left alone, because it may be an ordinary word elsewhere.
const MIN_COPIED_SECRET_BYTES: usize = 6;
/// This bounds the work, since each known secret is searched for in every text of the context.
const MAX_COPIED_SECRETS: usize = 32;

/// Values that are known to be secret, so that their copies can be hidden too. For example, a calling frame often has
/// the same secret in an unnamed list of arguments.
#[derive(Clone, Default)]
pub struct Secrets(BTreeSet<String>);

pub(super) fn scrub(context: &mut Context, mut secrets: Secrets) -> Secrets {
    let Context { frames, request, packages, details, logged_message } = context;
    let (mut lines, mut values) = (vec![logged_message], Vec::new());
    let mut maps = vec![details];
    for frame in frames {
        lines.extend([&mut frame.source].into_iter().chain(&mut frame.before).chain(&mut frame.after));
        maps.push(&mut frame.variables);
    }
    for map in maps {
        *map =
            std::mem::take(map).into_iter().map(|(name, value)| (text(&name).into_owned(), value)).collect();
        values.extend(map.iter_mut().map(|(name, value)| (name.as_str(), value)));
    }
    if let Some(request) = request {
        for (name, value) in
            request.headers.iter().filter(|(name, value)| replacement_for_name(name, value).is_some())
        {
            // The credential of an `Authorization` header follows the name of its scheme.
            for part in value.split(';') {
                let cookie = part.split_once('=').filter(|_| name.eq_ignore_ascii_case("cookie"));
                let credential = cookie.map_or(part.rsplit(' ').next().unwrap_or_default(), |it| it.1);
                secrets.note(name, &credential.into());
            }
        }
        request.query = scrub_form(&request.query, &mut secrets);
        let body = serde_json::from_str::<String>(&request.body).ok();
        if let Some(form) = body.filter(|it| !it.contains(char::is_whitespace)) {
            request.body = Value::from(scrub_form(&form, &mut secrets)).to_string();
        }
        request.headers = attributes(std::mem::take(&mut request.headers));
        request.query = text(&format!("?{}", request.query)).trim_start_matches('?').to_owned();
        lines.extend([&mut request.method, &mut request.url, &mut request.query]);
        lines.extend(request.headers.values_mut());
        values.extend(Some(("body", &mut request.body)).filter(|(_, body)| !body.is_empty()));
    }
    let scrubbed: Vec<Value> =
        values.iter().map(|(name, json)| scrub_value(name, json, &mut secrets)).collect();
    for ((_, json), mut value) in values.into_iter().zip(scrubbed) {
        for_each_string(&mut value, &mut |string| secrets.hide_in(string));
        *json = value.to_string();
    }
    for line in lines {
        in_place(line, TextKind::Prose);
        secrets.hide_in(line);
    }
    let mut scrub_package = |(name, mut version): (String, String)| {
        in_place(&mut version, TextKind::Code);
        (text(&name).into_owned(), version)
    };
    *packages = std::mem::take(packages).into_iter().map(&mut scrub_package).collect::<BTreeMap<_, _>>();
    secrets
}

/// Hides the fields of a query or a form by their names. The decoded values are recorded too, because a program's
/// variables hold them in that form.
fn scrub_form(form: &str, secrets: &mut Secrets) -> String {
    let decoded = |text: &str| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned();
    let field = |field: &str| {
        let (name, value) = field.split_once('=').unwrap_or((field, ""));
        let Some(replacement) = replacement_for_name(&decoded(name), value).filter(|_| !value.is_empty())
        else {
            return field.to_owned();
        };
        secrets.note(&decoded(name), &Value::from([value.to_owned(), decoded(value)]));
        format!("{name}={replacement}")
    };
    form.split('&').map(field).collect::<Vec<_>>().join("&")
}

/// Parses and scrubs a named JSON value. Text that is not valid JSON is treated as a string.
fn scrub_value(name: &str, json: &str, secrets: &mut Secrets) -> Value {
    let mut value = serde_json::from_str(json).unwrap_or_else(|_| Value::from(json));
    scrub_by_name(name, &mut value, secrets);
    // Some secrets can only be recognised from adjacent values, as in `["mysql", "-pX"]` or
    // `{"name": "token", "value": "X"}`.
    let mut plain = value.clone();
    for_each_string(&mut plain, &mut |string| *string = unquoted(string).to_owned());
    let whole = serde_json::json!({ name: plain });
    let written = whole.to_string();
    let scrubbed = text(&written);
    if scrubbed != written {
        let scrubbed: Value = serde_json::from_str(&scrubbed).unwrap_or_default();
        take_changes(&mut value, &whole[name], &scrubbed[name]);
    }
    value
}

fn scrub_by_name(name: &str, value: &mut Value, secrets: &mut Secrets) {
    let shown = match &*value {
        Value::String(string) => unquoted(string).to_owned(),
        Value::Null | Value::Bool(_) => return,
        Value::Number(number) => number.to_string(),
        Value::Array(_) | Value::Object(_) => "nested".to_owned(),
    };
    if let Some(replacement) = replacement_for_name(name, &shown).filter(|_| shown != "None") {
        secrets.note(name, value);
        *value = replacement.into();
        return;
    }
    match value {
        Value::String(string) => in_place(string, TextKind::Prose),
        Value::Array(items) => items.iter_mut().for_each(|item| scrub_by_name(name, item, secrets)),
        Value::Object(fields) => {
            let field = |(key, mut value): (String, Value)| {
                scrub_by_name(&key, &mut value, secrets);
                (text(&key).into_owned(), value)
            };
            *fields = std::mem::take(fields).into_iter().map(field).collect();
        }
        _ => {}
    }
}

/// Hides the parts of `value` in which `scrubbed` differs from `plain`. `value` and `plain` have the same shape.
fn take_changes(value: &mut Value, plain: &Value, scrubbed: &Value) {
    match (&mut *value, scrubbed) {
        _ if plain == scrubbed => {}
        (Value::Array(items), Value::Array(new)) if items.len() == new.len() => {
            items.iter_mut().enumerate().for_each(|(at, item)| take_changes(item, &plain[at], &new[at]));
        }
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter_mut().for_each(|(key, field)| take_changes(field, &plain[key], &scrubbed[key]));
        }
        (Value::String(string), Value::String(new)) => *string = string.replacen(unquoted(string), new, 1),
        _ => *value = Category::Secret.replacement().into(),
    }
}

/// Removes the quotes from a string. Python's SDK sends strings as `repr` prints them.
fn unquoted(string: &str) -> &str {
    let between = |quote| string.strip_prefix('b').unwrap_or(string).strip_prefix(quote)?.strip_suffix(quote);
    between('\'').or_else(|| between('"')).unwrap_or(string)
}

fn for_each_string(value: &mut Value, change: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(string) => change(string),
        Value::Array(items) => items.iter_mut().for_each(|item| for_each_string(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|field| for_each_string(field, change)),
        _ => {}
    }
}

impl Secrets {
    /// Records the secrets that the scrubber would remove from a text.
    pub fn note_text(&mut self, text: &str) {
        let found = findings(text.as_bytes(), TextKind::Prose)
            .into_iter()
            .filter(|it| it.category == Category::Secret);
        for secret in found.filter_map(|it| text.get(it.range)) {
            // A URL's credentials are `user:password`, and only the password is a secret elsewhere.
            self.add(secret.split_once(':').map_or(secret, |(_, password)| password));
        }
    }

    /// Records a value if its name marks it as a secret.
    pub fn note_named(&mut self, name: &str, value: &str) {
        if replacement_for_name(name, value) == Some(Category::Secret.replacement()) {
            self.add(value);
        }
    }

    fn note(&mut self, name: &str, value: &Value) {
        for_each_string(&mut value.clone(), &mut |string| self.note_named(name, unquoted(string)));
    }

    fn add(&mut self, secret: &str) {
        let is_distinctive = secret.len() >= MIN_COPIED_SECRET_BYTES && !secret.starts_with(['[', '<']);
        if is_distinctive && self.0.len() < MAX_COPIED_SECRETS {
            self.0.insert(secret.to_owned());
        }
    }

    pub(super) fn hide_in(&self, text: &mut String) {
        for secret in &self.0 {
            if text.contains(secret) {
                *text = text.replace(secret, Category::Secret.replacement());
            }
        }
    }
}
