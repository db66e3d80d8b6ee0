//! Finds secrets and personal data in one pass over a text, by handing each word with a cue to its readers.
//!
//! The time is linear in the text's size. A reader either looks a bounded way around a word, or the pass
//! does not hand it the same bytes again.

use std::{ops::Range, sync::LazyLock};

use super::{
    bytes::{is_word, skip, tail},
    commands, connections,
    cues::{Cues, Set},
    encoded, names, pairs, personal, sql, tokens,
};

/// How many layers of encoding are undone, as in a URL inside a URL inside a URL.
const MAX_ENCODINGS: usize = 3;

/// What was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Secret,
    Email,
    Address,
    Card,
    /// The name of a home directory.
    User,
}

impl Class {
    pub(super) fn replacement(self) -> &'static str {
        match self {
            Self::Secret => "[secret]",
            Self::Email => "[email]",
            Self::Address => "[ip]",
            Self::Card => "[card]",
            // It stands inside frames, where brackets mean something else.
            Self::User => "USER",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Finding {
    pub(super) range: Range<usize>,
    pub(super) class: Class,
}

/// What a text is, which decides the rules that apply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Genre {
    Prose,
    /// A path, a version or the name of a function, whose numbers are never personal.
    Code,
}

/// A run of letters, digits and underscores, in its text.
#[derive(Clone, Copy)]
pub(super) struct Word<'a> {
    pub(super) text: &'a [u8],
    pub(super) start: usize,
    pub(super) end: usize,
    /// Nothing before this belongs to the word's context: an escape or an earlier finding ends here.
    pub(super) floor: usize,
}

impl<'a> Word<'a> {
    pub(super) fn bytes(&self) -> &'a [u8] {
        &self.text[self.start..self.end]
    }

    pub(super) fn before(&self) -> &'a [u8] {
        &self.text[self.floor..self.start]
    }

    pub(super) fn after(&self) -> &'a [u8] {
        &self.text[self.end..]
    }

    /// The word and all that follows it.
    pub(super) fn onward(&self) -> &'a [u8] {
        &self.text[self.start..]
    }
}

/// The cues of each reader.
struct Readers {
    cues: Cues,
    pairs: Set,
    tokens: Set,
    commands: Set,
    connections: Set,
    sql: Set,
    encoded: Set,
    personal: Set,
}

static READERS: LazyLock<Readers> = LazyLock::new(|| {
    let mut cues = Cues::new();
    Readers {
        pairs: cues.add(names::cues()),
        tokens: cues.add(tokens::cues()),
        commands: cues.add(commands::cues()),
        connections: cues.add(connections::CUES),
        sql: cues.add(sql::CUES),
        encoded: cues.add(encoded::CUES),
        personal: cues.add(personal::CUES),
        cues,
    }
});

/// The findings of a text, in order and apart from each other.
pub(super) fn findings(text: &[u8], genre: Genre) -> Vec<Finding> {
    let mut found = scan(text, genre, MAX_ENCODINGS);
    let is_done =
        |range: &Range<usize>| text[range.start..].starts_with(Class::Secret.replacement().as_bytes());
    found.retain(|finding| !finding.range.is_empty() && !is_done(&finding.range));
    found.sort_by_key(|finding| (finding.range.start, finding.class != Class::Secret));
    found.dedup_by(|next, kept| {
        let overlaps = next.range.start < kept.range.end;
        if overlaps {
            kept.range.end = kept.range.end.max(next.range.end);
        }
        overlaps
    });
    found
}

/// The secrets that the programs in a text take as arguments, in any order.
pub(super) fn commands_in(text: &[u8]) -> Vec<Range<usize>> {
    let (mut at, mut progress, mut secrets) = (0, commands::Progress::default(), Vec::new());
    while let Some(cue) = text.get(at..).and_then(|rest| READERS.cues.first(rest)).map(|it| at + it) {
        let word = word_at(text, cue, 0);
        commands::read(word, &mut progress, &mut secrets);
        at = word.end + 1;
    }
    secrets
}

fn scan(text: &[u8], genre: Genre, encodings: usize) -> Vec<Finding> {
    let readers = &*READERS;
    // Readers of lists add to `secrets` and `nested`. The pass goes on inside a list, which may hold more.
    let (mut found, mut secrets, mut nested) = (Vec::new(), Vec::new(), Vec::new());
    let mut commands_read = commands::Progress::default();
    let (mut at, mut floor, mut decoded_end, mut sql_end) = (0, 0, 0, 0);
    while let Some(cue) = text.get(at..).and_then(|rest| readers.cues.first(rest)).map(|it| at + it) {
        let word = word_at(text, cue, floor);
        let cues = readers.cues.within(&text[cue..], word.end + 1 - cue);
        let has = |set: Set| cues & set != 0;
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
            let inner = scan(&decoded.text, genre, encodings - 1).into_iter();
            found.extend(inner.map(|it| Finding { range: decoded.source_of(it.range), ..it }));
            decoded_end = decoded.end();
        }
        let secret = (has(readers.tokens).then(|| tokens::read(word)).flatten())
            .or_else(|| has(readers.connections).then(|| connections::read(word)).flatten())
            .or_else(|| has(readers.pairs).then(|| pairs::read(word, &mut nested)).flatten());
        let finding = (secret.map(|range| Finding { range, class: Class::Secret }))
            .or_else(|| has(readers.personal).then(|| personal::read(word, genre)).flatten());
        at = word.end + 1;
        if let Some(finding) = finding {
            (at, floor) = (at.max(finding.range.end), finding.range.end);
            found.push(finding);
        }
    }
    found.extend(secrets.into_iter().chain(nested).map(|range| Finding { range, class: Class::Secret }));
    found
}

/// The word that holds the byte at `cue`, or ends there. It may be empty.
fn word_at(text: &[u8], cue: usize, floor: usize) -> Word<'_> {
    let start = cue - tail(&text[floor..cue], usize::MAX, is_word).len();
    let end = skip(text, cue, usize::MAX, is_word);
    // The end of an escaped line break or a colour code is not part of the word.
    let before = &text[floor..start];
    let escape = match (before, &text[start..end]) {
        ([.., b'\\'], [b'n' | b'r' | b't', ..]) => 1,
        ([.., b'[' | b';'], word) => {
            let codes = tail(before, 32, |byte| byte.is_ascii_digit() || byte == b';').len();
            let is_colour = before[..before.len() - codes].ends_with(b"\x1b[");
            word.iter().position(u8::is_ascii_alphabetic).filter(|_| is_colour).map_or(0, |at| at + 1)
        }
        _ => 0,
    };
    Word { text, start: start + escape, end, floor: if escape > 0 { start + escape } else { floor } }
}
