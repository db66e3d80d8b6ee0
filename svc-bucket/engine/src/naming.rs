//! Normalises the names of functions and modules by removing what differs between builds and runs.

use inquest_stacktrace::{Frame, file_name};

use crate::bundles::{self, Bundling};

use crate::rules::Runtime;

const LIBRARY_EXTENSIONS: [&str; 3] = [".so", ".dll", ".dylib"];
/// The names that runtimes print for anonymous functions.
const ANONYMOUS: [&str; 6] =
    ["{closure}", "<lambda>", "<anonymous>", "{{closure}}", "block in <main>", "block in <top (required)>"];

/// A stable name that distinguishes a function from the others in its program. `file` must use forward slashes.
pub(crate) fn function(runtime: Runtime, frame: &Frame, file: &str, bundling: Bundling) -> String {
    let name = frame.function.as_str();
    match runtime {
        Runtime::Native | Runtime::Rust => without_template_arguments(name),
        Runtime::Python => in_file(file.trim_end_matches("/__init__.py"), name),
        Runtime::Node => {
            // V8's prefixes show how the function was called, which may differ from call to call.
            let name = ["async ", "Object.", "Function.", "Module.", "module.exports.", "exports."]
                .iter()
                .fold(name, |name, word| name.strip_prefix(word).unwrap_or(name));
            let name = match name.split(" [as ").next().unwrap_or(name) {
                name if bundling == Bundling::Bundled => bundles::unminified_name(name),
                _ if bundling == Bundling::Mapped => "<anonymous>",
                "" | "?" => "<anonymous>",
                name => name,
            };
            qualified(bundles::stem(file), name)
        }
        Runtime::Php if !name.contains("::") || name.contains("{closure") => in_file(file, name),
        Runtime::Ruby => {
            // Ruby prints a method's class only since version 3.4.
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

/// Qualifies a function with its file. Script runtimes print bare names, which many files may share.
fn in_file(file: &str, function: &str) -> String {
    let name = file_name(file);
    qualified(name.rsplit_once('.').map_or(name, |(stem, _)| stem), function)
}

fn qualified(scope: &str, function: &str) -> String {
    if scope.is_empty() || function.is_empty() { function.to_owned() } else { format!("{scope}.{function}") }
}

/// Removes template arguments. All instances of a template share their source, and therefore their bugs.
fn without_template_arguments(function: &str) -> String {
    if !function.contains('<') {
        return function.to_owned();
    }
    let (name, operator) = function.split_at(function.rfind("operator").unwrap_or(function.len()));
    // Rust begins a method's name with `<Type as Trait>`, which is not an argument.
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

/// A module's name without its directory, extension and version.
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
        let extension = rest[1..].find('.').map_or(rest, |dot| &rest[..=dot]);
        LIBRARY_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)).then_some(stem)
    })
}
