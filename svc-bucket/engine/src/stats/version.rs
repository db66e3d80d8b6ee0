//! Orders versions as their authors mean them: 1.10 follows 1.9, and 2.0-rc1 comes before 2.0.

/// The words that mark a pre-release, earliest stage first.
const PRERELEASES: [&str; 13] =
    ["snapshot", "nightly", "canary", "next", "dev", "a", "alpha", "b", "beta", "m", "pre", "preview", "rc"];
/// A version that consists of at least this many hex digits is a commit hash, which has no order.
const MIN_HASH_DIGITS: usize = 7;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version {
    /// The dotted numbers, without trailing zeros.
    numbers: Vec<u64>,
    /// The position in [`PRERELEASES`], or one past its end for a final release.
    stage: usize,
    rest: Vec<Part>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Number(u64),
    Word(String),
}

impl Version {
    /// Returns `None` for text that has no order, such as a commit hash or a code name.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let text = text.rsplit('@').next()?.to_lowercase();
        let is_hash = |word: &str| {
            word.len() >= MIN_HASH_DIGITS
                && word.bytes().all(|byte| byte.is_ascii_hexdigit())
                && !word.bytes().all(|byte| byte.is_ascii_digit())
        };
        let (name, text) = text.split_at(text.find(|c: char| c.is_ascii_digit())?);
        let is_named =
            matches!(name, "" | "v" | "r") || name.trim_end_matches('v').ends_with(['-', '_', ' ', '/']);
        if !is_named || is_hash(text) {
            return None;
        }
        let (numbers, suffix) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let numbers = numbers.trim_end_matches('.').split('.').map(|number| number.parse().ok());
        let mut numbers: Vec<u64> = numbers.collect::<Option<_>>()?;
        while numbers.pop_if(|last| *last == 0).is_some() {}

        let rest = parts(suffix);
        let stage = match &rest[..] {
            _ if suffix.starts_with('+') => None,
            // A letter alone comes after the release, as in 1.1.1b. A letter with a number marks a pre-release.
            [Part::Word(letter)] if letter.len() == 1 => None,
            [Part::Word(word), ..] => PRERELEASES.iter().position(|preview| preview == word),
            _ => None,
        };
        let stage = stage.or(suffix.starts_with('~').then_some(0)).unwrap_or(PRERELEASES.len());
        Some(Self { numbers, stage, rest })
    }

    /// Whether the major version is more than one above that of `earlier`.
    pub(super) fn skips_major_from(&self, earlier: &Self) -> bool {
        let major = |version: &Self| version.numbers.first().copied().unwrap_or(0);
        major(self).saturating_sub(major(earlier)) > 1
    }

    /// Whether this version is in the same release line as `other`. For example, 1.9.7 is in the line of 1.9.5, but
    /// 1.10 is not.
    pub(super) fn is_in_line_of(&self, other: &Self) -> bool {
        let line = other.numbers.len().saturating_sub(1).max(1);
        let number = |version: &Self, at: usize| version.numbers.get(at).copied().unwrap_or(0);
        (0..line).all(|at| number(self, at) == number(other, at))
    }
}

fn parts(text: &str) -> Vec<Part> {
    let runs = text.as_bytes().chunk_by(|a, b| {
        (a.is_ascii_digit() && b.is_ascii_digit()) || (a.is_ascii_alphabetic() && b.is_ascii_alphabetic())
    });
    runs.filter(|run| run[0].is_ascii_alphanumeric())
        .map(String::from_utf8_lossy)
        .map(|run| run.parse().map_or_else(|_| Part::Word(run.to_string()), Part::Number))
        .collect()
}
