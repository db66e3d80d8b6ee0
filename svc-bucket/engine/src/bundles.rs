//! Recognises bundled JavaScript, whose file names, minified names and positions change with every build.

use std::collections::HashSet;
use std::sync::LazyLock;

use inquest_stacktrace::{Frame, Trace, file_name};
use regex::Regex;

use crate::hash::Hasher;
use crate::messages;

/// Replaces a name that a minifier chose.
pub(crate) const MINIFIED: &str = "<minified>";
/// Hand-written lines are seldom this long.
const LONG_LINE_COLUMNS: u32 = 300;
/// A minifier puts a small program on one line. Hand-written code has no call this far into its first line.
const FIRST_LINE_COLUMNS: u32 = 24;
/// The length of the content hashes that Vite and esbuild put in file names. webpack's are in hex, and may be longer.
const HASH_CHARACTERS: usize = 8;
/// The length of the longest minified names, which only the largest bundles need.
const LONGEST_SHORT_NAME: usize = 3;

/// Matches a property name in one of V8's error messages, or the number of a minified React error.
static PROPERTY_OR_CODE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:reading|setting) '[A-Za-z_$]+'|error #[0-9]+").expect("a valid pattern")
});

/// A script's name without its directory, query, extension and content hash.
pub(crate) fn stem(file: &str) -> &str {
    let stem = without_extension(file);
    let stem = hash_start(stem).map_or(stem, |start| &stem[..start.saturating_sub(1)]);
    // Unnamed chunks get new numbers in each build.
    let is_chunk = stem.len() < without_extension(file).len() || file.contains("/chunks/");
    if is_chunk && stem.bytes().all(|byte| byte.is_ascii_digit()) { "chunk" } else { stem }
}

fn without_extension(file: &str) -> &str {
    let name = file_name(file.split('?').next().unwrap_or(file));
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    [".chunk", ".bundle", ".min"].iter().fold(stem, |stem, word| {
        stem.strip_suffix(word).filter(|rest| hash_start(rest).is_some()).unwrap_or(stem)
    })
}

fn hash_start(stem: &str) -> Option<usize> {
    let starts_part = |start: &usize| *start == 0 || matches!(stem.as_bytes()[start - 1], b'.' | b'-' | b'_');
    let hex = stem.bytes().rev().take_while(u8::is_ascii_hexdigit).count();
    let in_hex = (hex >= HASH_CHARACTERS).then(|| stem.len() - hex).filter(starts_part);
    in_hex.or_else(|| {
        let start = stem.len().checked_sub(HASH_CHARACTERS).filter(starts_part)?;
        is_random(&stem.as_bytes()[start..]).then_some(start)
    })
}

/// Whether `text` looks like a hash rather than words. A word is in lower case or capitalised, and may end in a number.
fn is_random(text: &[u8]) -> bool {
    let is_capital = |at: usize| text.get(at).is_some_and(u8::is_ascii_uppercase);
    let is_lowercase = |at: usize| text.get(at).is_some_and(u8::is_ascii_lowercase);
    let is_unlike_a_word = |at: usize| {
        (is_capital(at) && !(is_lowercase(at + 1) && is_lowercase(at + 2)))
            || (text[at].is_ascii_digit() && (is_lowercase(at + 1) || is_capital(at + 1)))
    };
    text.iter().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
        && (0..text.len()).any(is_unlike_a_word)
}

/// What a bundler has done to a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bundling {
    None,
    Bundled,
    /// A source map has restored the frame's location, but the frame still has its minified name.
    Mapped,
}

/// Determines the [`Bundling`] of each frame. If one frame looks bundled, all frames of the same file are bundled.
pub(crate) fn bundling(frames: &[Frame]) -> Vec<Bundling> {
    let bundles: HashSet<&String> = frames.iter().filter(|it| is_bundled(it)).map(|it| &it.file).collect();
    let of = |frame: &Frame| match &frame.file {
        file if !file.is_empty() && bundles.contains(file) => Bundling::Bundled,
        _ if !bundles.is_empty() && frame.function.len() <= 2 => Bundling::Mapped,
        _ => Bundling::None,
    };
    frames.iter().map(of).collect()
}

/// Whether a frame's position, or its file's name, shows that a bundler wrote the file.
fn is_bundled(frame: &Frame) -> bool {
    let column = frame.column.unwrap_or(0);
    column >= LONG_LINE_COLUMNS
        || (frame.line == Some(1) && column >= FIRST_LINE_COLUMNS && is_short(&frame.function))
        || without_extension(&frame.file).ends_with(".min")
        || hash_start(without_extension(&frame.file)).is_some()
}

/// The part of a function's name that survives minification. Minifiers rename classes and functions, but not methods.
pub(crate) fn unminified_name(name: &str) -> &str {
    if name.len() <= LONGEST_SHORT_NAME {
        return MINIFIED;
    }
    let name = name.strip_prefix("new ").filter(|class| is_short(class)).unwrap_or(name);
    let method = name.split_once('.').filter(|(class, _)| is_short(class)).map_or(name, |(_, method)| method);
    if is_short(method) || matches!(method, "" | "?" | "<anonymous>") { MINIFIED } else { method }
}

/// The stable name of an error class in a bundle. Minifiers rename the application's own classes, so these become
/// `Error`.
pub(crate) fn unminified_class(class: &str) -> &str {
    if (1..=LONGEST_SHORT_NAME).contains(&class.len()) { "Error" } else { class }
}

/// Whether a name looks minified. Three lower-case letters are assumed to be a real word.
fn is_short(name: &str) -> bool {
    match name.len() {
        1 | 2 => true,
        LONGEST_SHORT_NAME => !name.bytes().all(|byte| byte.is_ascii_lowercase()),
        _ => false,
    }
}

/// The debug id or content hash that identifies the build of a frame's file, if the report has one.
pub(crate) fn build<'t>(trace: &'t Trace, frame: &'t Frame) -> Option<&'t str> {
    let stem = without_extension(&frame.file);
    let module = trace.modules.iter().find(|it| it.path == frame.file && !it.debug_id.is_empty());
    module.map(|module| module.debug_id.as_str()).or_else(|| hash_start(stem).map(|start| &stem[start..]))
}

pub(crate) fn position(frame: &Frame) -> Option<u64> {
    Some(u64::from(frame.line?) << 32 | u64::from(frame.column.unwrap_or(0)))
}

/// Hashes the words of a message that are the same in every build. The JavaScript engine's own errors mention
/// properties, which keep their names, and variables, which do not.
pub(crate) fn message_hash(trace: &Trace) -> u32 {
    let words: Vec<&str> = match trace.kind.as_str() {
        "TypeError" | "ReferenceError" => {
            let words = trace.message.split(|c: char| !c.is_alphanumeric() && !"_$".contains(c));
            let words = words.filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
            // The message begins with the variable, as in "e is not a function".
            words.skip_while(|word| word.len() <= LONGEST_SHORT_NAME).collect()
        }
        _ => messages::fixed_words(&trace.message),
    };
    let kept = words.into_iter().filter(|word| word.len() > 2 && !is_short(word));
    let marked = PROPERTY_OR_CODE.find(&trace.message).map_or("", |found| found.as_str());
    Hasher::default().texts(kept).text(marked).finish() as u32
}
