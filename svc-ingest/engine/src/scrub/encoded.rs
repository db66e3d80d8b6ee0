//! Decodes percent-encoding, HTML entities and `\u` escapes, so that the other readers can scan the plain text.

use std::ops::Range;

use super::{
    bytes::{is_word, skip, tail, to_line_end},
    word::Word,
};

pub(super) const TRIGGERS: [&str; 8] =
    ["%$$", "&quot;", "&#39;", "&#34;", "&#x27;", "&amp;", "&lt;", "\\u00"];
/// A longer encoded text is read in pieces of this size, which bounds the memory.
const MAX_BYTES: usize = 64 << 10;
const ENTITIES: [(&str, u8); 7] = [
    ("&quot;", b'"'),
    ("&#34;", b'"'),
    ("&#39;", b'\''),
    ("&#x27;", b'\''),
    ("&amp;", b'&'),
    ("&lt;", b'<'),
    ("&gt;", b'>'),
];

/// A part of a text with one layer of encoding removed.
pub(super) struct Decoded {
    pub(super) text: Vec<u8>,
    /// The original position of each decoded byte, followed by the position where the part ends.
    sources: Vec<usize>,
}

impl Decoded {
    pub(super) fn source_of(&self, range: Range<usize>) -> Range<usize> {
        self.sources[range.start]..self.sources[range.end]
    }

    pub(super) fn end(&self) -> usize {
        self.sources[self.text.len()]
    }
}

/// Decodes the text around the escape that follows `word`: a part of a URL, or else the line. The bytes before `done`
/// have been decoded already.
pub(super) fn read(word: Word, done: usize) -> Option<Decoded> {
    escape(word.after())?;
    let in_url = |byte: u8| is_word(byte) || b"%-.~+*/:@!".contains(&byte);
    let before = &word.text[done..word.end];
    let (mut at, text) = if word.after()[0] == b'%' {
        let mut end = skip(word.text, word.end, MAX_BYTES, in_url);
        // An encoded name, such as `user%5Bpassword%5D`, is read with its value.
        if word.text[end..].starts_with(b"=") {
            end = skip(word.text, end + 1, MAX_BYTES, in_url);
        }
        (word.end - tail(before, 256, in_url).len(), &word.text[..end])
    } else {
        (word.end - tail(before, 256, |byte| byte >= b' ').len(), to_line_end(word.text, word.end, MAX_BYTES))
    };
    let mut decoded = Decoded { text: Vec::new(), sources: Vec::new() };
    while at < text.len() {
        let (byte, length) = escape(&text[at..]).unwrap_or((text[at], 1));
        // Forms encode a space as `+`. It is decoded only after a separator, since elsewhere it may be a real plus.
        let is_blank = text[at] == b'+' && matches!(decoded.text.last(), Some(b':' | b','));
        decoded.text.push(if is_blank { b' ' } else { byte });
        decoded.sources.push(at);
        at += length;
    }
    decoded.sources.push(at);
    Some(decoded)
}

/// Decodes the escape at the start of a text, and returns the byte and the escape's length.
fn escape(text: &[u8]) -> Option<(u8, usize)> {
    let byte =
        |high: u8, low: u8| Some((char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?) as u8);
    match *text {
        [b'%', high, low, ..] => Some((byte(high, low)?, 3)),
        [b'\\', b'u', b'0', b'0', high, low, ..] => Some((byte(high, low)?, 6)),
        [b'&', ..] => ENTITIES
            .iter()
            .find(|(name, _)| text.starts_with(name.as_bytes()))
            .map(|(name, byte)| (*byte, name.len())),
        _ => None,
    }
}
