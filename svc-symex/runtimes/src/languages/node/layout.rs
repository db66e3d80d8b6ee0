//! Distinguishes a project's sources from its build output, and resolves imports to source files.

use std::collections::BTreeMap;

use inquest_manifest::{Runtime, Tree, join, split};
use inquest_symex_calls::Dialect;
use serde_json::Value;

use super::Node;
use super::package_json::{MODULES, outputs, packages};
use crate::Source;

const IMPORT_SUFFIXES: [&str; 12] = [
    "",
    ".js",
    ".ts",
    ".mjs",
    ".cjs",
    ".tsx",
    ".mts",
    ".cts",
    ".json",
    "/index.js",
    "/index.ts",
    "/index.mjs",
];
/// Top-level directories of a package that contain no production code.
const NON_PRODUCTION_DIRECTORIES: [&str; 11] = [
    "bench",
    "benchmark",
    "benchmarks",
    "coverage",
    "demo",
    "doc",
    "docs",
    "example",
    "examples",
    "vendor",
    "website",
];

pub(super) struct Layout {
    /// Each `package.json`, by its directory.
    pub packages: BTreeMap<String, Value>,
    /// Each directory of build output, with a trailing slash, and the directory of its package.
    built: Vec<(String, String)>,
}

impl Layout {
    pub(super) fn of(source: &Source) -> Self {
        let (packages, mut built) = (packages(source), Vec::new());
        for (directory, package) in &packages {
            let tops = outputs(source, directory, package).into_iter().filter_map(|path| {
                Some(join(directory, path[directory.len()..].trim_start_matches('/').split('/').next()?))
            });
            built.extend(
                tops.chain([join(directory, "dist")]).map(|top| (format!("{top}/"), directory.clone())),
            );
        }
        Self { packages, built }
    }

    /// If `path` is build output, returns its package's directory and the path below the output directory. Build output
    /// may be committed, but then it changes only at releases, so it is never run.
    pub(super) fn as_built<'p>(&self, path: &'p str) -> Option<(&str, &'p str)> {
        self.built.iter().find_map(|(top, package)| Some((&**package, path.strip_prefix(top)?)))
    }

    pub(super) fn is_production_code(&self, path: &str) -> bool {
        let is_beside = |package: &str| {
            let inside = path.strip_prefix(package).unwrap_or_default().trim_start_matches('/');
            inside.split_once('/').is_some_and(|(top, _)| NON_PRODUCTION_DIRECTORIES.contains(&top))
        };
        Runtime::of_file(path) == Some(Runtime::Node)
            && !regex!(r"\.(d\.[cm]?ts|min\.js|json)$").is_match(path)
            && !Node.is_test(path)
            && !path.split('/').any(|part| part == MODULES)
            && !self.packages.keys().map(String::as_str).chain([""]).any(is_beside)
            && self.as_built(path).is_none()
    }

    /// Finds the replacement for a file that this commit lacks: the only source with the same name, or else the
    /// package's entry point.
    pub(super) fn moved(&self, source: &Source, path: &str) -> Option<String> {
        let stem = |path: &str| split(path).1.split('.').next().unwrap_or_default().to_lowercase();
        let wanted = stem(path);
        let named: Vec<_> =
            source.paths().iter().filter(|it| stem(it) == wanted && self.is_production_code(it)).collect();
        let package = self.packages.keys().rfind(|it| path.starts_with(*it)).filter(|_| wanted == "index");
        let without_extension = path.rsplit_once('.').map_or(path, |(start, _)| start);
        let only = || Some(named.first().filter(|_| named.len() == 1)?.to_string());
        file_at(source, without_extension)
            .filter(|it| self.is_production_code(it))
            .or_else(only)
            .or_else(|| self.source_of(source, package?))
    }

    /// Resolves a module specifier in `directory` to a repository file. Returns `None` for an external package, and
    /// `Some(None)` for a missing file.
    pub(super) fn resolve(&self, source: &Source, directory: &str, module: &str) -> Option<Option<String>> {
        if module.starts_with('.') {
            let mut parts: Vec<&str> = directory.split('/').filter(|it| !it.is_empty()).collect();
            for part in module.split('/').filter(|it| !["", "."].contains(it)) {
                match part {
                    ".." => parts.truncate(parts.len().saturating_sub(1)),
                    _ => parts.push(part),
                }
            }
            return Some(self.source_of(source, &parts.join("/")));
        }
        self.packages.iter().find_map(|(directory, package)| {
            let rest = module
                .strip_prefix(package["name"].as_str()?)
                .filter(|it| it.is_empty() || it.starts_with('/'))?;
            let inside = |top: &str| {
                self.source_of(
                    source,
                    join(&join(directory, top), rest.trim_start_matches('/')).trim_end_matches('/'),
                )
            };
            Some(inside("").or_else(|| inside("src")))
        })
    }

    pub(super) fn source_of(&self, source: &Source, path: &str) -> Option<String> {
        if let Some(package) = self.packages.get(path) {
            return self.entry_of(source, path, package);
        }
        let with_slash = format!("{path}/");
        let Some((package, rest)) = self.as_built(&with_slash) else { return file_at(source, path) };
        // Builds often separate module formats by directory, as in `dist/cjs`, or by name, as in `dist/shop.cjs.js`.
        let rests =
            [rest, rest.split('.').next().unwrap_or(rest), rest.split_once('/').map_or("", |it| it.1)];
        rests.iter().find_map(|rest| file_at(source, join(&join(package, "src"), rest).trim_end_matches('/')))
    }

    fn entry_of(&self, source: &Source, directory: &str, package: &Value) -> Option<String> {
        let root = package["exports"].get(".").unwrap_or(&package["exports"]);
        let named = [
            &package["source"],
            &package["main"],
            &package["module"],
            root,
            &root["import"],
            &root["default"],
        ];
        let name = package["name"].as_str().unwrap_or_default().rsplit('/').next().unwrap_or_default();
        let conventional =
            ["src/index", &format!("src/{name}"), "src/main", "index", "source/index"].map(str::to_owned);
        let paths = named
            .into_iter()
            .filter_map(Value::as_str)
            .map(|it| it.trim_start_matches("./").to_owned())
            .chain(conventional);
        let mut paths = paths
            .map(|path| join(directory, path.trim_end_matches('/')))
            .filter(|it| !self.packages.contains_key(it));
        paths.find_map(|path| self.source_of(source, &path))
    }
}

/// Finds the file for an import path, which may omit the extension or use `.js` for a TypeScript file.
fn file_at(source: &Source, path: &str) -> Option<String> {
    let stem = regex!(r"\.[cm]?jsx?$").replace(path, "");
    let candidates =
        [path, &stem].into_iter().flat_map(|start| IMPORT_SUFFIXES.map(|ending| format!("{start}{ending}")));
    candidates.into_iter().find(|candidate| source.has(candidate))
}

/// Whether a file is written as an ES module.
pub(super) fn is_module(text: &str) -> bool {
    regex!(r"(?m)^(import|export)\s").is_match(text) && !regex!(r"(?m)^export =").is_match(text)
}
