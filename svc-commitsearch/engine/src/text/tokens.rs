//! Splits code, logs and prose into search terms.

use std::cell::RefCell;

use rust_stemmers::{Algorithm, Stemmer};

/// A longer word is assumed to be a hash or encoded data, and is skipped.
const MAX_WORD_BYTES: usize = 64;
/// The size of a term, which leaves room for its field and count in 64 bits.
pub(super) const TERM_BITS: u32 = 48;
const CACHED_WORDS: usize = 1 << 15;
/// The most common English words, and the source file extensions that nearly every trace and commit has. The list must
/// stay sorted.
const STOP_WORDS: [&str; 63] = [
    "an", "and", "are", "as", "at", "be", "been", "but", "by", "can", "cc", "could", "cpp", "did", "do",
    "does", "for", "from", "had", "has", "have", "hpp", "if", "in", "into", "is", "it", "its", "java", "may",
    "no", "not", "of", "on", "or", "py", "should", "so", "some", "such", "than", "that", "the", "their",
    "then", "there", "these", "they", "this", "those", "to", "was", "we", "were", "what", "when", "where",
    "which", "while", "will", "with", "would", "you",
];

/// The hash of a word's stem, or of two consecutive stems. Terms are stored, so the hash must never change.
pub(crate) type Term = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Word,
    /// An identifier made of several words, in any naming style.
    Compound,
    /// Two consecutive words on a line.
    Pair,
}

thread_local! {
    /// A cache from a word's hash to its term, because stemming is slow and code repeats its words. A stop word's term
    /// is 0.
    static TERMS: RefCell<Vec<(u64, Term)>> = RefCell::new(vec![(0, 0); CACHED_WORDS]);
}

/// Calls `emit` with each term, its shape, and the text that it came from.
pub(crate) fn for_each_term<'a>(text: &'a str, mut emit: impl FnMut(Term, Shape, &'a str)) {
    let offset = |part: &str| part.as_ptr().addr() - text.as_ptr().addr();
    TERMS.with_borrow_mut(|known| {
        for line in text.lines() {
            let mut previous: Option<(Term, usize)> = None;
            for word in line.split(|letter: char| !letter.is_alphanumeric() && letter != '_') {
                if word.len() < 2 || word.len() > MAX_WORD_BYTES || is_address(word) {
                    continue;
                }
                let mut parts = 0;
                for_each_part(word, |part| {
                    parts += usize::from(!matches!(part, "" | "_"));
                    let Some(term) = term_of(part, known) else { return };
                    emit(term, Shape::Word, part);
                    if let Some((first, start)) = previous.replace((term, offset(part))) {
                        emit(
                            shorten(first.rotate_left(21) ^ term),
                            Shape::Pair,
                            &text[start..offset(part) + part.len()],
                        );
                    }
                });
                if let Some(term) = (parts > 1).then(|| term_of(word, known)).flatten() {
                    emit(term, Shape::Compound, word);
                }
            }
        }
    });
}

/// The 64-bit FNV-1a hash.
pub(crate) fn hash(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

fn shorten(hash: u64) -> Term {
    (hash ^ hash >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - TERM_BITS)
}

fn term_of(word: &str, known: &mut [(u64, Term)]) -> Option<Term> {
    let spelling = (word.len() > 1).then(|| hash(word.as_bytes()))?;
    let slot = &mut known[shorten(spelling) as usize % CACHED_WORDS];
    if slot.0 != spelling {
        let plain = word.to_lowercase().replace('_', "");
        let is_stop_word = plain.len() < 2 || STOP_WORDS.binary_search(&plain.as_str()).is_ok();
        let stem = Stemmer::create(Algorithm::English).stem(&plain);
        *slot = (spelling, if is_stop_word { 0 } else { shorten(hash(stem.as_bytes())) });
    }
    Some(slot.1).filter(|&term| term != 0)
}

/// Splits a word at underscores, digits and changes of case, as in `parse_HTTPHeader2`.
fn for_each_part<'a>(word: &'a str, mut emit: impl FnMut(&'a str)) {
    let bytes = word.as_bytes();
    let mut start = 0;
    for at in 1..bytes.len() {
        let (last, this) = (bytes[at - 1], bytes[at]);
        let starts_word = this.is_ascii_uppercase()
            && (last.is_ascii_lowercase() || bytes.get(at + 1).is_some_and(u8::is_ascii_lowercase));
        if last == b'_' || this == b'_' || last.is_ascii_digit() != this.is_ascii_digit() || starts_word {
            emit(&word[start..at]);
            start = at;
        }
    }
    emit(&word[start..]);
}

fn is_address(word: &str) -> bool {
    word.len() > 7
        && word.strip_prefix("0x").is_some_and(|digits| digits.bytes().all(|d| d.is_ascii_hexdigit()))
}
