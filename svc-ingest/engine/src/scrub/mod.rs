//! Removes secrets and personal data. In text they are replaced by a placeholder such as `[email]`. In dumps and other
//! binary files they are overwritten in place, so that every offset stays valid.
//!
//! `find` makes one pass over a text and calls a reader for each kind of structure: `pairs`, `commands`, `connections`,
//! `sql`, `encoded`, `tokens` and `personal`. The readers share the code that classifies names (`names`), classifies
//! values (`values`), and finds where a value ends (`literals`).

mod attributes;
mod binary;
mod bytes;
mod commands;
mod connections;
mod context;
mod encoded;
mod find;
mod finding;
mod literals;
mod names;
mod pairs;
mod personal;
mod replace;
mod separators;
mod sql;
mod tokens;
mod triggers;
mod values;
mod word;

use std::{
    collections::BTreeMap,
    io::{Read, Write},
};

use flate2::{Compression, bufread::MultiGzDecoder, write::GzEncoder};
use inquest_native::DumpFormat;
use inquest_stacktrace::{Context, Frame, ThreadState, Trace, Value};

pub use attributes::attributes;
pub use binary::dump;
pub use context::Secrets;
use finding::TextKind;
use replace::{in_place, replaced};
pub use replace::{text, truncate};

use crate::{ReadError, limits};

/// Scrubs a trace. In its frames, only home directories and credentials in paths are replaced.
pub fn trace(trace: &mut Trace) {
    trace_with(trace, Secrets::default());
}

/// Scrubs a trace like [`trace`], and also hides copies of `secrets`, which come from the rest of its report.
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
    prose.chain(details).for_each(|text| in_place(text, TextKind::Prose));
    in_place(&mut trace.kind, TextKind::Prose);
    stack(&mut trace.frames);
    thread(&mut trace.thread);
    for related in &mut trace.related {
        in_place(&mut related.title, TextKind::Prose);
        stack(&mut related.frames);
    }
    for other in &mut trace.threads {
        thread(&mut other.state);
        stack(&mut other.frames);
    }
    for module in &mut trace.modules {
        [&mut module.path, &mut module.version].into_iter().for_each(|text| in_place(text, TextKind::Code));
    }
    // Private values are dropped, because a value with a placeholder in it would mislead the search for a reproducer.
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

/// Scrubs a file of any kind: text in UTF-8, Latin-1 or UTF-16, or a dump. The file may be gzipped, and `limit` then
/// bounds its decompressed size.
pub fn file(content: Vec<u8>, limit: usize) -> Result<Vec<u8>, ReadError> {
    let mut decompressed = Vec::new();
    if inquest_text::is_gzip(&content) {
        // A process that dies may leave a truncated log. The readable part is kept.
        let _ = MultiGzDecoder::new(&content[..]).take(limit as u64 + 1).read_to_end(&mut decompressed);
        limits::check_size("a decompressed attachment", decompressed.len(), limit)?;
    }
    if decompressed.is_empty() {
        return Ok(plain_file(content));
    }
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    let compressed = encoder.write_all(&plain_file(decompressed)).and_then(|()| encoder.finish());
    Ok(compressed.expect("writing to memory cannot fail"))
}

fn plain_file(mut content: Vec<u8>) -> Vec<u8> {
    if DumpFormat::of(&content).is_some() {
        dump(&mut content);
    } else if memchr::memchr(0, &content).is_some() {
        binary::file(&mut content);
    } else if let Some(scrubbed) = replaced(&content, TextKind::Prose) {
        return scrubbed;
    }
    content
}

fn stack(frames: &mut [Frame]) {
    for Frame { function, file, module, .. } in frames {
        [function, file, module].into_iter().for_each(|text| in_place(text, TextKind::Code));
    }
}

fn thread(state: &mut ThreadState) {
    let ThreadState { id, name, holds, waits_for, blocked_by, .. } = state;
    [id, name, waits_for, blocked_by]
        .into_iter()
        .chain(holds)
        .for_each(|text| in_place(text, TextKind::Prose));
}
