//! Extracts the parts of an error message that stay the same from run to run.

use crate::hash::Hasher;

/// A message's fixed words: the purely alphabetic words outside quotes. This leaves out numbers, ids and paths.
pub(crate) fn fixed_words(message: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let mut closing_quote = None;
    for word in message.lines().next().unwrap_or_default().split([' ', ',', ':', '=']) {
        let word = word.trim_start_matches('(').trim_end_matches(['.', ';', '!', '?', ')']);
        let opening = word.chars().next().filter(|first| closing_quote.is_none() && "\"'`".contains(*first));
        let is_quoted = closing_quote.is_some() || opening.is_some();
        closing_quote = closing_quote.or(opening);
        let closes = |quote| word.ends_with(quote) || (quote == '`' && word.ends_with('\''));
        if closing_quote.is_some_and(closes) && word.len() > usize::from(opening.is_some()) {
            closing_quote = None;
        }
        // A single capital letter is a drive, or a name such as the B in "plan B".
        let is_id = (word.len() >= 8 && word.bytes().all(|byte| byte.is_ascii_hexdigit()))
            || matches!(word.as_bytes(), [b'A'..=b'Z']);
        if !is_quoted && !is_id && !word.is_empty() && word.chars().all(|c| c.is_alphabetic() || c == '\'') {
            words.push(word);
        }
    }
    words
}

/// The number after a word such as "error", in lower case.
pub(crate) fn error_code(message: &str) -> Option<String> {
    let message = message.lines().next()?.to_lowercase();
    let words: Vec<&str> =
        message.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty()).collect();
    let is_code = |pair: &&[&str]| {
        ["error", "code", "status", "errno", "hresult"].contains(&pair[0])
            && pair[1].starts_with(|c: char| c.is_ascii_digit())
    };
    words.windows(2).find(is_code).map(|pair| pair[1].to_owned())
}

pub(crate) fn hash(message: &str) -> Option<u32> {
    let words = fixed_words(message);
    (!words.is_empty()).then(|| Hasher::default().texts(words).finish() as u32)
}
