//! Reads a minidump upload from Crashpad, Breakpad, Electron or Sentry's native SDK.

use bytes::Bytes;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    ParsedRequest, ReadError, Skipped,
    dump::is_dump,
    json, limits, multipart,
    sentry::{self, EventParts},
};

const DUMP_FIELD: &str = "upload_file_minidump";
/// The annotations in which uploaders send the program and the version, in order of priority.
const PROGRAM_FIELDS: [&str; 5] = ["_productName", "ProductName", "prod", "product", "Product"];
const VERSION_FIELDS: [&str; 5] = ["_version", "Version", "ver", "version", "Ver"];
/// These annotations identify the installation, not the report.
const USER_FIELDS: [&str; 3] = ["guid", "client_id", "UserID"];
/// The most levels in a field's name. For example, `sentry[contexts][gpu][name]` has three.
const MAX_FIELD_DEPTH: usize = 8;
/// The total size of the annotations, which allows for a whole event split among them and as much again.
const MAX_FIELD_BYTES: usize = 2 * limits::EVENT_BYTES;

/// Reads a form with a dump and its annotations, or a bare dump. `query` holds further annotations.
pub fn read(content_type: &str, query: &[(String, String)], body: Bytes) -> Result<ParsedRequest, ReadError> {
    let body_bytes = body.len() as u64;
    let (bare_dump, form) = if is_dump(&body) {
        (Some(body), Vec::new())
    } else if content_type.to_ascii_lowercase().starts_with("multipart/") {
        (None, multipart::parts(content_type, body)?)
    } else {
        return Err(ReadError::malformed("the upload", "it is neither a form nor a minidump"));
    };
    let (mut parts, mut fields, mut field_bytes) = (EventParts::default(), Vec::new(), 0);
    parts.dump = bare_dump.as_deref().map(Ok);
    for part in &form {
        let content = &part.content[..];
        match (part.name.as_str(), part.file_name.clone()) {
            (name, file) if part.is_truncated => {
                parts.dump.get_or_insert(Err(ReadError::malformed("the form", "it is cut short")));
                parts.add_truncated_part(file.filter(|_| name != DUMP_FIELD));
            }
            (DUMP_FIELD, _) => parts.dump = Some(Ok(content)),
            (sentry::EVENT_FILE, _) => parts.add_msgpack_event(content),
            (name, _) if name.starts_with(sentry::BREADCRUMB_FILES) => parts.add_breadcrumbs(content),
            ("sentry", _) => parts.add_json(content),
            (name, Some(file)) => {
                parts.files.push((if file.is_empty() { name.into() } else { file }, content))
            }
            (_, None) if field_bytes + content.len() > MAX_FIELD_BYTES => {
                parts.skipped.push(Skipped::DamagedPart)
            }
            (name, None) => {
                field_bytes += content.len();
                fields.push((name.to_owned(), inquest_text::decode(content).trim().to_owned()))
            }
        }
    }
    let dump = parts
        .dump
        .clone()
        .ok_or_else(|| ReadError::malformed("the form", format!("it has no `{DUMP_FIELD}`")))?;
    fields.extend(query.iter().cloned());
    let annotations = sentry_fields(fields, &mut parts);

    let mut parsed = parts.assemble("")?;
    let Some(failure) = &mut parsed.failure else { return Ok(parsed) };
    let field = |names: &[&str]| {
        let value = |name: &&str| annotations.iter().find(|(key, value)| key == name && !value.is_empty());
        names.iter().find_map(value).map(|(_, value)| value.clone()).unwrap_or_default()
    };
    for (target, names) in [
        (&mut failure.program, &PROGRAM_FIELDS[..]),
        (&mut failure.version, &VERSION_FIELDS),
        (&mut failure.user, &USER_FIELDS),
    ] {
        if target.is_empty() {
            *target = field(names);
        }
    }
    if failure.id.is_empty() {
        let mut digest = Sha256::new().chain_update(field(&USER_FIELDS));
        match dump {
            Ok(dump) => digest.update(dump),
            // Without a complete dump, a retry is recognised by the form's size and its other parts.
            Err(_) => {
                digest.update(body_bytes.to_le_bytes());
                form.iter().for_each(|part| digest.update(&part.content));
            }
        }
        failure.id = hex::encode(&digest.finalize()[..16]);
    }
    let known = [&PROGRAM_FIELDS[..], &VERSION_FIELDS, &USER_FIELDS].concat();
    for (key, value) in annotations.iter().filter(|(key, _)| !known.contains(&key.as_str())) {
        failure.add_attribute(key, value);
    }
    Ok(parsed)
}

/// Merges the fields that belong to a Sentry event into that event, and returns the other fields.
fn sentry_fields(fields: Vec<(String, String)>, parts: &mut EventParts) -> Vec<(String, String)> {
    let (mut others, mut chunks) = (Vec::new(), Vec::new());
    for (key, value) in fields {
        if let Some(path) = key.strip_prefix("sentry[").and_then(|path| path.strip_suffix(']')) {
            let nest = |inner: Value, key: &str| json!({ key: inner });
            parts.add_event(path.rsplit("][").take(MAX_FIELD_DEPTH).fold(value.into(), nest));
        } else if key.starts_with("sentry___") {
            parts.add_json(value.as_bytes());
        } else if let Some(number) = key.strip_prefix("sentry__").and_then(|it| it.parse::<u32>().ok()) {
            // Crashpad limits the length of an annotation, so Electron sends the event in pieces.
            chunks.push((number, value));
        } else if !key.starts_with("sentry_") {
            others.push((key, value));
        }
    }
    if !chunks.is_empty() {
        chunks.sort();
        parts.add_json(chunks.into_iter().map(|(_, chunk)| chunk).collect::<String>().as_bytes());
    }
    others
}

impl EventParts<'_> {
    fn add_json(&mut self, bytes: &[u8]) {
        let event = limits::check_size("the event", bytes.len(), limits::EVENT_BYTES);
        match event.and_then(|()| json::object("the event", bytes, &self.budget)) {
            Ok(event) => self.add_event(event),
            Err(_) => self.skipped.push(Skipped::DamagedPart),
        }
    }
}
