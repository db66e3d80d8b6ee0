//! Reads a commit's `package.json` files.

use std::collections::BTreeMap;

use inquest_manifest::{Runtime, Tree, is_inside, join, split};
use serde_json::Value;

use crate::Source;

pub(super) const MODULES: &str = "node_modules";
/// The usual directories for a package's build output.
const OUTPUT_DIRECTORIES: [&str; 7] = ["build", "cjs", "dist", "es", "esm", "lib", "out"];

/// Each `package.json` of the commit, by its directory.
pub(super) fn packages(source: &Source) -> BTreeMap<String, Value> {
    let paths =
        source.paths().iter().filter(|path| split(path).1 == "package.json" && !path.contains(MODULES));
    paths
        .filter_map(|it| Some((split(it).0.to_owned(), serde_json::from_str(&source.read(it)?).ok()?)))
        .collect()
}

/// Lists the package's entry points that its build generates from `src`.
pub(super) fn outputs(source: &Source, directory: &str, package: &Value) -> Vec<String> {
    let sources = join(directory, "src");
    if !source.below(&sources).any(|path| Runtime::of_file(path) == Some(Runtime::Node)) {
        return Vec::new();
    }
    let mut pending: Vec<_> =
        ["main", "module", "browser", "exports"].iter().map(|key| &package[key]).collect();
    let mut found = Vec::new();
    while let Some(entry) = pending.pop() {
        pending.extend(entry.as_object().into_iter().flat_map(|entries| entries.values()));
        let path = entry.as_str().unwrap_or_default().trim_start_matches("./");
        if is_inside(path) && path.split_once('/').is_some_and(|(top, _)| OUTPUT_DIRECTORIES.contains(&top)) {
            found.push(join(directory, path));
        }
    }
    found
}
