//! Removes secrets and personal data. In text they are replaced by a word that says what stood there.
//! In dumps and other binary files they are overwritten, so that every offset stays right.
//!
//! `find` makes one pass over a text and calls the readers of structure: `pairs`, `commands`,
//! `connections`, `sql`, `encoded`, `tokens` and `personal`. They share one judgement of names (`names`),
//! one of values (`values`), and one way to find where a value ends (`literals`).

mod binary;
mod bytes;
mod commands;
mod connections;
mod context;
mod cues;
mod encoded;
mod find;
mod links;
mod literals;
mod names;
mod pairs;
mod personal;
mod sql;
mod tokens;
mod values;

use std::{
    borrow::Cow,
    collections::BTreeMap,
    io::{Read, Write},
};

use flate2::{Compression, bufread::MultiGzDecoder, write::GzEncoder};
use inquest_native::DumpFormat;
use inquest_stacktrace::{Context, Frame, ThreadState, Trace, Value};

pub use binary::dump;
use bytes::is_one_of;
pub use context::Secrets;
use find::{Class, Genre, findings};
use names::Subject;

use crate::{ReadError, limits};

/// So much of a secret is enough to know it.
const LONGEST_SECRET_BYTES: usize = 1024;
/// The names of attributes whose values are personal in any form.
const PERSONAL_NAMES: [&str; 9] =
    ["email", "phone", "username", "user_name", "login", "ip", "ip_address", "ssn", "iban"];

/// A text without its secrets and personal data.
pub fn text(text: &str) -> Cow<'_, str> {
    in_string(text, Genre::Prose)
}

/// Brings a text within a limit. What is too long is scrubbed first, since half of a secret would not be
/// recognised later.
pub fn cut(whole: &str, max_bytes: usize) -> String {
    let start = &whole[..whole.floor_char_boundary(max_bytes + LONGEST_SECRET_BYTES)];
    let start = if whole.len() > max_bytes { text(start) } else { start.into() };
    start[..start.floor_char_boundary(max_bytes)].to_owned()
}

/// Scrubs a trace's words. Of its frames, only home directories and credentials in paths change.
pub fn trace(trace: &mut Trace) {
    trace_with(trace, Secrets::default());
}

/// The same, for a trace whose variables may hold copies of the secrets in the rest of its report.
pub fn trace_with(trace: &mut Trace, mut secrets: Secrets) {
    trace.bound_context();
    if *trace.context != Context::default() {
        let messages = trace.related.iter().map(|related| &related.message);
        messages.chain([&trace.message, &trace.context.logged_message]).for_each(|it| secrets.note_text(it));
    }
    let secrets = context::scrub(&mut trace.context, secrets);
    let outer_messages = trace.related.iter_mut().map(|related| &mut related.message);
    let mut messages: Vec<&mut String> = [&mut trace.message].into_iter().chain(outer_messages).collect();
    messages.iter_mut().for_each(|message| secrets.hide_in(message));
    let prose = messages.into_iter().chain(&mut trace.fingerprint);
    let details = trace.evidence.iter_mut().map(|evidence| &mut evidence.detail);
    prose.chain(details).for_each(|text| in_place(text, Genre::Prose));
    in_place(&mut trace.kind, Genre::Prose);
    stack(&mut trace.frames);
    thread(&mut trace.thread);
    for related in &mut trace.related {
        in_place(&mut related.title, Genre::Prose);
        stack(&mut related.frames);
    }
    for other in &mut trace.threads {
        thread(&mut other.state);
        stack(&mut other.frames);
    }
    for module in &mut trace.modules {
        [&mut module.path, &mut module.version].into_iter().for_each(|text| in_place(text, Genre::Code));
    }
    // A hint with a placeholder in it would only mislead the search for an input.
    let (harmless, hidden): (Vec<_>, Vec<_>) =
        std::mem::take(&mut trace.values).into_iter().partition(is_harmless);
    let has_copy = |bytes: &[u8]| hidden.iter().any(|it| memchr::memmem::find(bytes, &it.content).is_some());
    trace.values = harmless.into_iter().filter(|value| !has_copy(&value.content)).collect();
    let line = &trace.command_line;
    if binary::has_secret_argument(line) || text(line) != *line || has_copy(line.as_bytes()) {
        trace.command_line.clear();
    }
}

fn is_harmless(value: &Value) -> bool {
    let content = String::from_utf8_lossy(&value.content).into_owned();
    let assignment = format!("{}=\"{content}\"", value.name);
    let attribute = BTreeMap::from([(value.name.clone(), content)]);
    attributes(attribute.clone()) == attribute && text(&assignment) == assignment
}

/// Scrubs keys and values. A key such as `db.password` or `email` hides its value, whatever that is.
pub fn attributes(mut attributes: BTreeMap<String, String>) -> BTreeMap<String, String> {
    for (key, value) in &mut attributes {
        let subject = names::subject(key.as_bytes());
        if let Some(replacement) = hidden_by_name(key, value) {
            *value = replacement.into();
        } else if subject == Some(Subject::Host) && value.parse().is_ok_and(personal::identifies_host) {
            *value = Class::Address.replacement().into();
        } else {
            in_place(value, if subject == Some(Subject::Version) { Genre::Code } else { Genre::Prose });
        }
    }
    if attributes.keys().all(|key| matches!(text(key), Cow::Borrowed(_))) {
        return attributes;
    }
    attributes.into_iter().map(|(key, value)| (text(&key).into_owned(), value)).collect()
}

/// What stands for a value whose name alone shows that it must go.
fn hidden_by_name(name: &str, value: &str) -> Option<&'static str> {
    if is_one_of(name.rsplit('.').next().unwrap_or_default().as_bytes(), &PERSONAL_NAMES) {
        return Some("[personal]");
    }
    let is_secret = names::holds_secret(name.as_bytes()) && !values::is_keyword(value.as_bytes());
    is_secret.then(|| Class::Secret.replacement())
}

/// Scrubs a file of any kind: text in UTF-8, Latin-1 or UTF-16, a dump, or either in gzip.
/// `limit` is for what gzip unpacks to.
pub fn file(content: Vec<u8>, limit: usize) -> Result<Vec<u8>, ReadError> {
    let mut unpacked = Vec::new();
    if inquest_text::is_gzip(&content) {
        // A process that dies leaves its log cut short. What can be read of that is kept.
        let _ = MultiGzDecoder::new(&content[..]).take(limit as u64 + 1).read_to_end(&mut unpacked);
        limits::check_size("an unpacked attachment", unpacked.len(), limit)?;
    }
    if unpacked.is_empty() {
        return Ok(plain_file(content));
    }
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    let packed = packer.write_all(&plain_file(unpacked)).and_then(|()| packer.finish());
    Ok(packed.expect("memory takes every write"))
}

fn plain_file(mut content: Vec<u8>) -> Vec<u8> {
    if DumpFormat::of(&content).is_some() {
        dump(&mut content);
    } else if memchr::memchr(0, &content).is_some() {
        binary::file(&mut content);
    } else if let Some(scrubbed) = replaced(&content, Genre::Prose) {
        return scrubbed;
    }
    content
}

fn stack(frames: &mut [Frame]) {
    for Frame { function, file, module, .. } in frames {
        [function, file, module].into_iter().for_each(|text| in_place(text, Genre::Code));
    }
}

fn thread(state: &mut ThreadState) {
    let ThreadState { id, name, holds, waits_for, blocked_by, .. } = state;
    [id, name, waits_for, blocked_by].into_iter().chain(holds).for_each(|text| in_place(text, Genre::Prose));
}

fn in_place(text: &mut String, genre: Genre) {
    if let Cow::Owned(scrubbed) = in_string(text, genre) {
        *text = scrubbed;
    }
}

fn in_string(text: &str, genre: Genre) -> Cow<'_, str> {
    match replaced(text.as_bytes(), genre).map(String::from_utf8) {
        None => Cow::Borrowed(text),
        Some(Ok(scrubbed)) => Cow::Owned(scrubbed),
        Some(Err(cut)) => Cow::Owned(String::from_utf8_lossy(cut.as_bytes()).into_owned()),
    }
}

/// `None` where there is nothing to replace.
fn replaced(text: &[u8], genre: Genre) -> Option<Vec<u8>> {
    let findings = findings(text, genre);
    findings.first()?;
    let (mut scrubbed, mut copied) = (Vec::with_capacity(text.len()), 0);
    for finding in findings {
        scrubbed.extend(&text[copied..finding.range.start]);
        scrubbed.extend(finding.class.replacement().as_bytes());
        copied = finding.range.end;
    }
    scrubbed.extend(&text[copied..]);
    Some(scrubbed)
}
