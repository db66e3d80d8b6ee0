//! Finds secrets and personal data in one pass over a text. Each word that contains a trigger is passed to the readers
//! that have that trigger.
//!
//! The time is linear in the text's size: either a reader looks only a bounded distance around a word, or the pass
//! never gives it the same bytes twice.

use std::{ops::Range, sync::LazyLock};

use super::{
    bytes::{is_word, skip, tail},
    commands, connections, encoded,
    finding::{Category, Finding, TextKind},
    names, pairs, personal, sql, tokens,
    triggers::{Set, TriggerTable},
    word::Word,
};

/// How many layers of encoding are decoded, as in a URL inside a URL inside a URL.
const MAX_ENCODINGS: usize = 3;

/// The triggers of each reader.
struct Readers {
    triggers: TriggerTable,
    pairs: Set,
    tokens: Set,
    commands: Set,
    connections: Set,
    sql: Set,
    encoded: Set,
    personal: Set,
}

static READERS: LazyLock<Readers> = LazyLock::new(|| {
    let mut triggers = TriggerTable::new();
    Readers {
        pairs: triggers.add(names::triggers()),
        tokens: triggers.add(tokens::triggers()),
        commands: triggers.add(commands::triggers()),
        connections: triggers.add(connections::TRIGGERS),
        sql: triggers.add(sql::TRIGGERS),
        encoded: triggers.add(encoded::TRIGGERS),
        personal: triggers.add(personal::TRIGGERS),
        triggers,
    }
});

/// Returns the findings in a text, sorted and without overlaps.
pub(super) fn findings(text: &[u8], text_kind: TextKind) -> Vec<Finding> {
    let mut found = scan(text, text_kind, MAX_ENCODINGS);
    let is_done =
        |range: &Range<usize>| text[range.start..].starts_with(Category::Secret.replacement().as_bytes());
    found.retain(|finding| !finding.range.is_empty() && !is_done(&finding.range));
    found.sort_by_key(|finding| (finding.range.start, finding.category != Category::Secret));
    found.dedup_by(|next, kept| {
        let overlaps = next.range.start < kept.range.end;
        if overlaps {
            kept.range.end = kept.range.end.max(next.range.end);
        }
        overlaps
    });
    found
}

/// Returns the ranges of the secrets that commands in a text take as arguments, in no particular order.
pub(super) fn commands_in(text: &[u8]) -> Vec<Range<usize>> {
    let (mut at, mut offsets, mut secrets) = (0, commands::ReadOffsets::default(), Vec::new());
    while let Some(trigger) = text.get(at..).and_then(|rest| READERS.triggers.first(rest)).map(|it| at + it) {
        let word = word_at(text, trigger, 0);
        commands::read(word, &mut offsets, &mut secrets);
        at = word.end + 1;
    }
    secrets
}

fn scan(text: &[u8], text_kind: TextKind, encodings: usize) -> Vec<Finding> {
    let readers = &*READERS;
    // Readers of lists add to `secrets` and `nested`. The scan continues inside a list, which may contain more.
    let (mut found, mut secrets, mut nested) = (Vec::new(), Vec::new(), Vec::new());
    let mut commands_read = commands::ReadOffsets::default();
    let (mut at, mut context_start, mut decoded_end, mut sql_end) = (0, 0, 0, 0);
    while let Some(trigger) = text.get(at..).and_then(|rest| readers.triggers.first(rest)).map(|it| at + it) {
        let word = word_at(text, trigger, context_start);
        let triggers = readers.triggers.within(&text[trigger..], word.end + 1 - trigger);
        let has = |set: Set| triggers & set != 0;
        if has(readers.commands) {
            commands::read(word, &mut commands_read, &mut secrets);
        }
        if has(readers.sql) && word.start >= sql_end {
            sql_end = sql::read(word, &mut secrets).unwrap_or(sql_end);
        }
        if has(readers.encoded)
            && encodings > 0
            && word.end >= decoded_end
            && let Some(decoded) = encoded::read(word, decoded_end)
        {
            let inner = scan(&decoded.text, text_kind, encodings - 1).into_iter();
            found.extend(inner.map(|it| Finding { range: decoded.source_of(it.range), ..it }));
            decoded_end = decoded.end();
        }
        let secret = (has(readers.tokens).then(|| tokens::read(word)).flatten())
            .or_else(|| has(readers.connections).then(|| connections::read(word)).flatten())
            .or_else(|| has(readers.pairs).then(|| pairs::read(word, &mut nested)).flatten());
        let finding = (secret.map(|range| Finding { range, category: Category::Secret }))
            .or_else(|| has(readers.personal).then(|| personal::read(word, text_kind)).flatten());
        at = word.end + 1;
        if let Some(finding) = finding {
            (at, context_start) = (at.max(finding.range.end), finding.range.end);
            found.push(finding);
        }
    }
    found
        .extend(secrets.into_iter().chain(nested).map(|range| Finding { range, category: Category::Secret }));
    found
}

/// Returns the word that contains the byte at `trigger`, or that ends there. The word may be empty.
fn word_at(text: &[u8], trigger: usize, context_start: usize) -> Word<'_> {
    let start = trigger - tail(&text[context_start..trigger], usize::MAX, is_word).len();
    let end = skip(text, trigger, usize::MAX, is_word);
    // The last letter of an escape such as `\n`, or of a colour code, is not part of the word.
    let before = &text[context_start..start];
    let escape = match (before, &text[start..end]) {
        ([.., b'\\'], [b'n' | b'r' | b't', ..]) => 1,
        ([.., b'[' | b';'], word) => {
            let codes = tail(before, 32, |byte| byte.is_ascii_digit() || byte == b';').len();
            let is_colour = before[..before.len() - codes].ends_with(b"\x1b[");
            word.iter().position(u8::is_ascii_alphabetic).filter(|_| is_colour).map_or(0, |at| at + 1)
        }
        _ => 0,
    };
    Word {
        text,
        start: start + escape,
        end,
        context_start: if escape > 0 { start + escape } else { context_start },
    }
}
