//! Normalises function names and source paths, so that a program's map and its stack frames spell them alike.

use addr2line::gimli;

pub(crate) fn demangle(symbol: &str) -> String {
    let is_mangled = symbol.starts_with("_Z");
    let demangled = is_mangled.then(|| addr2line::demangle(symbol, gimli::DW_LANG_C_plus_plus));
    demangled.flatten().unwrap_or_else(|| symbol.to_owned())
}

/// Joins a directory and a name, and resolves `.` and `..` components.
pub(crate) fn join_path(directory: &str, name: &str) -> String {
    let directory = if name.starts_with('/') { "/" } else { directory };
    let mut parts = Vec::new();
    for part in directory.split('/').chain(name.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    format!("{}{}", if directory.starts_with('/') { "/" } else { "" }, parts.join("/"))
}
