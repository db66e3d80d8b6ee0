//! Names and messages without what differs between builds and runs.

use inquest_stacktrace::{Frame, file_name};

use crate::bundles::{self, Bundling};
use crate::hash::Hasher;
use crate::rules::Runtime;

const LIBRARY_ENDINGS: [&str; 3] = [".so", ".dll", ".dylib"];
/// What runtimes call a function that has no name.
const ANONYMOUS: [&str; 6] =
    ["{closure}", "<lambda>", "<anonymous>", "{{closure}}", "block in <main>", "block in <top (required)>"];

/// A function's name, which tells it from the others of its program. `file` has forward slashes.
pub(crate) fn function(runtime: Runtime, frame: &Frame, file: &str, bundling: Bundling) -> String {
    let name = frame.function.as_str();
    match runtime {
        Runtime::Native | Runtime::Rust => without_template_arguments(name),
        Runtime::Python => in_file(file.trim_end_matches("/__init__.py"), name),
        Runtime::Node => {
            // V8 says how the function was called, which may differ from call to call.
            let name = ["async ", "Object.", "Function.", "Module.", "module.exports.", "exports."]
                .iter()
                .fold(name, |name, word| name.strip_prefix(word).unwrap_or(name));
            let name = match name.split(" [as ").next().unwrap_or(name) {
                name if bundling == Bundling::Bundled => bundles::kept_name(name),
                _ if bundling == Bundling::Mapped => "<anonymous>",
                "" | "?" => "<anonymous>",
                name => name,
            };
            qualified(bundles::stem(file), name)
        }
        Runtime::Php if !name.contains("::") || name.contains("{closure") => in_file(file, name),
        Runtime::Ruby => {
            // Ruby 3.4 began to print a method's class.
            let (block, method) =
                name.split_once(" in ").map_or(("", name), |(_, method)| ("block in ", method));
            in_file(file, &format!("{block}{}", method.rsplit(['#', '.']).next().unwrap_or(method)))
        }
        _ => name.to_owned(),
    }
}

pub(crate) fn is_anonymous(function: &str) -> bool {
    ANONYMOUS.iter().any(|name| function.ends_with(name))
}

/// Scripts print a bare name, which many files may share.
fn in_file(file: &str, function: &str) -> String {
    let name = file_name(file);
    qualified(name.rsplit_once('.').map_or(name, |(stem, _)| stem), function)
}

fn qualified(scope: &str, function: &str) -> String {
    if scope.is_empty() || function.is_empty() { function.to_owned() } else { format!("{scope}.{function}") }
}

/// The instances of a template share their source, and so their bugs.
fn without_template_arguments(function: &str) -> String {
    if !function.contains('<') {
        return function.to_owned();
    }
    let (name, operator) = function.split_at(function.rfind("operator").unwrap_or(function.len()));
    // Rust begins a method's name with `<Type as Trait>`, which is no argument.
    let (mut outside, name) = name.strip_prefix('<').map_or((String::new(), name), |rest| ("<".into(), rest));
    let (mut depth, mut previous) = (0usize, ' ');
    for character in name.chars() {
        match character {
            '<' if depth == 0 && outside.ends_with("::") => {
                outside.truncate(outside.len() - "::".len());
                depth = 1;
            }
            '<' => depth += 1,
            '>' if depth > 0 && previous != '-' => depth -= 1,
            _ if depth == 0 => outside.push(character),
            _ => {}
        }
        previous = character;
    }
    if depth == 0 { outside + operator } else { outside }
}

/// A module's name without its directory, ending and version.
pub(crate) fn module(path: &str) -> &str {
    let name = file_name(path);
    let Some(stem) = library_stem(name) else { return name };
    let version = stem
        .match_indices(['-', '.'])
        .find(|(at, _)| stem[at + 1..].bytes().all(|byte| byte.is_ascii_digit() || byte == b'.'));
    version.map_or(stem, |(at, _)| &stem[..at])
}

pub(crate) fn is_library(path: &str) -> bool {
    library_stem(file_name(path)).is_some()
}

fn library_stem(name: &str) -> Option<&str> {
    name.match_indices('.').map(|(at, _)| name.split_at(at)).find_map(|(stem, rest)| {
        let ending = rest[1..].find('.').map_or(rest, |dot| &rest[..=dot]);
        LIBRARY_ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known)).then_some(stem)
    })
}

/// A message's fixed words: those outside quotes that are plain letters. Numbers, ids and paths are not.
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
        // One capital is a drive, or a name such as the B in "plan B".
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

pub(crate) fn wording(message: &str) -> Option<u32> {
    let words = fixed_words(message);
    (!words.is_empty()).then(|| Hasher::default().texts(words).finish() as u32)
}
