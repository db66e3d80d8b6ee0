//! Extracts the locations, functions and tests that a text mentions, such as a compiler error, a log or prose.

use std::collections::HashSet;
use std::sync::LazyLock;

use inquest_stacktrace::Frame;
use regex::Regex;

use super::vote::MAX_VOTING_FRAMES;

/// How many bytes are read from each end of a long symptom.
const MAX_END_BYTES: usize = 32 << 10;
const MAX_IDENTIFIERS: usize = 500;
const MAX_MESSAGE_NAMES: usize = 12;
const MAX_TESTS: usize = 5;

/// Matches `FILE:LINE` or `FILE(LINE)`, optionally preceded by `in FUNCTION`.
static LOCATION: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?-u)(?: in ([\w:~]+)(?: at)? )?([\w./\\@+-]*\w\.[A-Za-z]\w{0,4})[:(](\d{1,7})\b";
    Regex::new(pattern).expect("the pattern is valid")
});

pub(super) struct Mentions {
    /// The symptom, with single spaces between its words.
    pub(super) text: String,
    pub(super) locations: Vec<Frame>,
    /// The words that look like identifiers.
    pub(super) identifiers: Vec<String>,
    /// The name of each test, and that name without its `test` prefix.
    pub(super) tests: Vec<(String, String)>,
}

impl Mentions {
    pub(super) fn of(symptom: &str) -> Mentions {
        let (head, rest) = symptom.split_at(symptom.floor_char_boundary(MAX_END_BYTES));
        let tail = &rest[rest.ceil_char_boundary(rest.len().saturating_sub(MAX_END_BYTES))..];
        let text = [head, tail].concat().split_whitespace().collect::<Vec<_>>().join(" ");
        let location = |found: regex::Captures| Frame {
            function: found.get(1).map_or("", |name| name.as_str()).to_owned(),
            file: found[2].to_owned(),
            line: found[3].parse().ok(),
            ..Frame::default()
        };
        let locations = LOCATION.captures_iter(&text).map(location).take(4 * MAX_VOTING_FRAMES).collect();

        let is_boundary = |letter: char| !letter.is_alphanumeric() && letter != '_';
        let words =
            text.split_inclusive(is_boundary).map(|it| (it.trim_end_matches(is_boundary), it.ends_with('(')));
        let has_hump = |word: &str| {
            word.as_bytes().windows(2).any(|it| it[0].is_ascii_lowercase() && it[1].is_ascii_uppercase())
        };
        let code = words.filter(|(word, is_called)| {
            word.len() > 2 && (*is_called || word.contains('_') || has_hump(word))
        });
        let mut seen = HashSet::new();
        let identifiers: Vec<String> = code
            .filter(|(word, _)| seen.insert(*word))
            .map(|(word, _)| word.to_owned())
            .take(MAX_IDENTIFIERS)
            .collect();
        let test = |name: &String| {
            let subject = name.strip_prefix("test").or(name.strip_prefix("Test"))?;
            subject
                .starts_with(|it: char| it == '_' || it.is_uppercase())
                .then(|| (name.clone(), subject.to_owned()))
        };
        let tests = identifiers.iter().filter_map(test).take(MAX_TESTS).collect();
        Mentions { text, locations, identifiers, tests }
    }
}

/// The words of a failure's message that are quoted or look like identifiers.
pub(super) fn names_in(message: &str) -> Vec<String> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?-u)['"`.]([A-Za-z_]\w*)\b|\b([A-Za-z_]\w*)[(.]|\b(\w*(?:_|[a-z][A-Z])\w*)\b"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    let found =
        NAME.captures_iter(message).filter_map(|it| Some(it.iter().skip(1).flatten().next()?.as_str()));
    let mut seen = HashSet::new();
    found
        .filter(|name| name.len() > 1 && seen.insert(*name))
        .take(MAX_MESSAGE_NAMES)
        .map(str::to_owned)
        .collect()
}

/// Normalises a name, so that `parse_date` and `ParseDate` are equal.
pub(super) fn normalize_name(name: &str) -> String {
    name.to_lowercase().replace('_', "")
}
