//! Replaces each finding in a text with a placeholder.

use std::borrow::Cow;

use super::{find::findings, finding::TextKind};

/// This many bytes of a secret are always enough to recognise it.
const LONGEST_SECRET_BYTES: usize = 1024;

/// Returns the text with its secrets and personal data replaced.
pub fn text(text: &str) -> Cow<'_, str> {
    in_string(text, TextKind::Prose)
}

/// Truncates a text to `max_bytes`. A text that is too long is scrubbed first, because half of a secret would not be
/// recognised later.
pub fn truncate(whole: &str, max_bytes: usize) -> String {
    let start = &whole[..whole.floor_char_boundary(max_bytes + LONGEST_SECRET_BYTES)];
    let start = if whole.len() > max_bytes { text(start) } else { start.into() };
    start[..start.floor_char_boundary(max_bytes)].to_owned()
}

pub(super) fn in_place(text: &mut String, text_kind: TextKind) {
    if let Cow::Owned(scrubbed) = in_string(text, text_kind) {
        *text = scrubbed;
    }
}

fn in_string(text: &str, text_kind: TextKind) -> Cow<'_, str> {
    match replaced(text.as_bytes(), text_kind).map(String::from_utf8) {
        None => Cow::Borrowed(text),
        Some(Ok(scrubbed)) => Cow::Owned(scrubbed),
        Some(Err(error)) => Cow::Owned(String::from_utf8_lossy(error.as_bytes()).into_owned()),
    }
}

/// Returns the scrubbed text, or `None` if there is nothing to replace.
pub(super) fn replaced(text: &[u8], text_kind: TextKind) -> Option<Vec<u8>> {
    let findings = findings(text, text_kind);
    findings.first()?;
    let (mut scrubbed, mut copied) = (Vec::with_capacity(text.len()), 0);
    for finding in findings {
        scrubbed.extend(&text[copied..finding.range.start]);
        scrubbed.extend(finding.category.replacement().as_bytes());
        copied = finding.range.end;
    }
    scrubbed.extend(&text[copied..]);
    Some(scrubbed)
}
