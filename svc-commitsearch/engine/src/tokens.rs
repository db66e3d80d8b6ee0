//! Splits code, logs and prose into search terms.

/// A longer word is a hash or encoded data.
const MAX_WORD_BYTES: usize = 64;

/// Calls `emit` with each term in lower case: every identifier whole, and its parts if it has several.
pub(crate) fn for_each_term(text: &str, mut emit: impl FnMut(&str)) {
    let mut buffer = String::new();
    let mut add = |word: &str| {
        buffer.clear();
        if word.is_ascii() {
            buffer.push_str(word);
            buffer.make_ascii_lowercase();
        } else {
            buffer.push_str(&word.to_lowercase());
        }
        if buffer.len() > 1 && !is_stop_word(&buffer) {
            emit(singular(&buffer));
        }
    };
    for word in text.split(|letter: char| !letter.is_alphanumeric() && letter != '_') {
        if word.len() < 2 || word.len() > MAX_WORD_BYTES || is_address(word) {
            continue;
        }
        add(word);
        for_each_part(word, |part| {
            if part.len() < word.len() {
                add(part);
            }
        });
    }
}

/// Splits at underscores, at digits and where the case changes, as in `parse_HTTPHeader2`.
fn for_each_part(word: &str, mut emit: impl FnMut(&str)) {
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

/// Drops a plural's `s`, so that "totals" in a report finds `total` in code.
fn singular(word: &str) -> &str {
    match word.strip_suffix('s') {
        Some(stem) if stem.len() > 3 && !stem.ends_with(['s', 'u', 'i', '_']) => stem,
        _ => word,
    }
}

fn is_stop_word(word: &str) -> bool {
    matches!(
        word,
        "an" | "and"
            | "are"
            | "as"
            | "at"
            | "be"
            | "been"
            | "but"
            | "by"
            | "can"
            | "could"
            | "does"
            | "for"
            | "from"
            | "has"
            | "have"
            | "if"
            | "in"
            | "into"
            | "is"
            | "it"
            | "its"
            | "no"
            | "not"
            | "of"
            | "on"
            | "or"
            | "should"
            | "so"
            | "such"
            | "than"
            | "that"
            | "the"
            | "their"
            | "then"
            | "there"
            | "these"
            | "they"
            | "this"
            | "to"
            | "was"
            | "we"
            | "were"
            | "when"
            | "where"
            | "which"
            | "will"
            | "with"
            | "would"
            // The endings of source files, which every trace and every commit has.
            | "cc" | "cpp" | "hpp" | "java" | "py"
    )
}
