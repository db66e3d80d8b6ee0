//! Finds secrets in SQL, and in the values that databases and drivers repeat in their errors. A literal that is
//! compared with or assigned to a column is read by `pairs`.

use std::ops::Range;

use super::{
    bytes::{is_one_of, is_word, skip, span, tail, to_line_end},
    literals::{list, quoted, strings},
    names::{self, Secrecy},
    values::{is_identifier, is_secret},
    word::Word,
};

pub(super) const TRIGGERS: [&str; 6] = ["values", "identified", ")=(", "duplicate", "failing", "parameters"];
/// How many bytes before a statement's values are searched for its columns.
const MAX_COLUMNS_BYTES: usize = 1024;
const LOOKAHEAD: usize = 256;

/// Adds the secrets of the clause at `word` to `found`, and returns the position up to which it has read.
pub(super) fn read(word: Word, found: &mut Vec<Range<usize>>) -> Option<usize> {
    let (text, after) = (word.text, word.after());
    let is = |keyword: &str| word.bytes().eq_ignore_ascii_case(keyword.as_bytes());
    if after.starts_with(b")=(") {
        // PostgreSQL: `Key (a, b)=(1, 2) already exists`.
        rows(to_line_end(text, word.end, MAX_COLUMNS_BYTES), word.end + 1, word.end + 2, found)
    } else if is("values") {
        let columns_end = word.start - tail(&text[..word.start], 64, |it| it.is_ascii_whitespace()).len();
        rows(text, columns_end, skip(text, word.end, 64, |it| it.is_ascii_whitespace()), found)
    } else if is("identified") {
        identified_by(to_line_end(text, word.end, LOOKAHEAD), word.end, found)
    } else if is("duplicate") && after.starts_with(b" entry ") {
        // MySQL: `Duplicate entry 'a' for key 'users.token'`.
        let line = to_line_end(text, word.end, LOOKAHEAD);
        let entry = quoted(line, word.end + " entry ".len())?;
        let key = line[entry.end..].strip_prefix(b" for key ")?;
        mentions_secret(&key[..span(key, 64, |byte| byte != b' ')]).then(|| found.push(entry.content))?;
        Some(entry.end)
    } else if is("duplicate") && after.starts_with(b" key value is (") {
        // SQL Server names the constraint earlier in the line.
        let (line, start) = (to_line_end(text, word.end, LOOKAHEAD), word.end + " key value is (".len());
        let end = skip(line, start, LOOKAHEAD, |byte| byte != b')');
        mentions_secret(tail(&text[..word.start], LOOKAHEAD, |byte| byte != b'\n'))
            .then(|| found.push(start..end))?;
        Some(end)
    } else if is("failing") && after.starts_with(b" row contains (") {
        // PostgreSQL prints the whole row without the names of the columns.
        let (line, start) = (to_line_end(text, word.end, usize::MAX), word.end + " row contains (".len());
        found.push(start..memchr::memrchr(b')', &line[start..]).map_or(line.len(), |length| start + length));
        Some(line.len())
    } else if is("parameters") && after.starts_with(b": $1 = ") {
        // PostgreSQL logs a statement's values by position, without its columns.
        let line = to_line_end(text, word.end, usize::MAX);
        found.extend(strings(line, word.end..line.len()));
        Some(line.len())
    } else if is("parameters") && matches!(after, [b':', b' ', b'(' | b'[', ..]) {
        // SQLAlchemy prints a statement's values by position, after the statement.
        let statement = &text[word.start.saturating_sub(MAX_COLUMNS_BYTES)..word.start];
        let statement = &statement[memchr::memmem::rfind(statement, b"[SQL: ")?..];
        let line = mentions_secret(statement).then(|| to_line_end(text, word.end, usize::MAX))?;
        found.extend(strings(line, word.end..line.len()));
        Some(line.len())
    } else {
        None
    }
}

/// Matches each row from `at` on to the list of columns that ends at `columns_end`, and adds the secret values.
fn rows(text: &[u8], columns_end: usize, mut at: usize, found: &mut Vec<Range<usize>>) -> Option<usize> {
    let before = text[..columns_end].strip_suffix(b")").filter(|_| text.get(at) == Some(&b'('))?;
    let columns = tail(before, MAX_COLUMNS_BYTES, |byte| byte != b'(');
    let columns: Vec<_> = columns.split(|byte| *byte == b',').map(names::holds_secret).collect();
    columns.contains(&true).then_some(())?;
    let is_statement = text[at - 1] != b'=';
    while text.get(at) == Some(&b'(') {
        let row = list(text, at);
        for (item, _) in row.items.into_iter().zip(&columns).filter(|(_, is_secret)| **is_secret) {
            let (count, value) = (found.len(), text[item.clone()].trim_ascii_end());
            found.extend(strings(text, item.clone()));
            let is_expression = is_statement && (is_identifier(value) || value.contains(&b'('));
            if found.len() == count && !is_expression && is_secret(value, Secrecy::Certain) {
                found.push(item.start..item.start + value.len());
            }
        }
        at = skip(text, row.end, 64, |byte| byte == b',' || byte.is_ascii_whitespace());
    }
    Some(at)
}

/// Reads `IDENTIFIED BY 'a'` and `IDENTIFIED WITH plugin AS 'a'`. Oracle also accepts a password without quotes.
fn identified_by(line: &[u8], mut at: usize, found: &mut Vec<Range<usize>>) -> Option<usize> {
    let is_upper_case = line[at - 1] == b'D';
    for _ in 0..3 {
        let start = skip(line, at, 8, |byte| byte == b' ');
        at = skip(line, start, 64, |byte| byte > b' ');
        if is_one_of(&line[start..at], &["by", "as"]) {
            let start = skip(line, at, 8, |byte| byte == b' ');
            let bare = start..skip(line, start, 128, |byte| is_word(byte) || b"$#".contains(&byte));
            let is_keyword = is_one_of(&line[bare.clone()], &["password", "random", "values"]);
            let value =
                quoted(line, start).map(|it| it.content).or((is_upper_case && !is_keyword).then_some(bare))?;
            is_secret(&line[value.clone()], Secrecy::Certain).then(|| found.push(value))?;
            return Some(start);
        }
    }
    None
}

/// Whether any part of a statement or of an index's name, such as `users_token_unique`, names a secret.
fn mentions_secret(text: &[u8]) -> bool {
    text.split(|byte| !is_word(*byte)).any(|name| {
        let name = &name[..name.len().min(64)];
        let mut ends = memchr::memchr_iter(b'_', name).chain([name.len()]);
        ends.any(|end| names::holds_secret(&name[..end]))
    })
}
