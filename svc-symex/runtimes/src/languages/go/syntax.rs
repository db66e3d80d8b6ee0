//! Reads package and module names from Go files, and adds imports to them.

/// Finds the name in a file's package clause, which only comments may precede.
pub(super) fn package_of(text: &str) -> Option<regex::Match<'_>> {
    regex!(r"\A(?:\s|//.*\n|/\*(?:[^*]|\*+[^*/])*\*+/)*package\s+(\w+)").captures(text)?.get(1)
}

pub(super) fn declared_module(module_file: &str) -> Option<String> {
    Some(regex!(r#"(?m)^module\s+"?([\w./~-]+)"#).captures(module_file)?[1].to_owned())
}

/// Adds an import to a Go file without changing its line numbers.
pub fn with_go_import(text: &str, name: &str, path: &str) -> String {
    let (start, rest) = text.split_at(package_of(text).map_or(0, |name| name.end()));
    format!("{start}; import {name} {path:?}{rest}")
}
