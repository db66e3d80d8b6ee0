//! Finds the packages that a change to a lockfile adds, removes or updates, and matches frames to those packages.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use inquest_stacktrace::{Frame, file_name};
use inquest_text::decode;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const MAX_CHANGES: usize = 2_000;
/// Directories that package managers install into.
const PACKAGE_DIRECTORIES: [&str; 8] =
    ["node_modules", "site_packages", "dist_packages", "gems", "vendor", "registry", "checkouts", "mod"];

#[derive(Serialize, Deserialize)]
pub(crate) struct PackageChange {
    pub(crate) name: String,
    /// The package's versions before and after the change. An empty string means that the package is absent.
    before: String,
    pub(crate) after: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    /// Lines of `name = "a"`, each followed by `version = "1"`.
    Toml,
    Json,
    Yarn,
    Pnpm,
    Go,
    Bundler,
    Pip,
    Gradle,
}

type Versions = BTreeMap<String, BTreeSet<String>>;

impl Format {
    fn of(path: &str) -> Option<Format> {
        Some(match file_name(path) {
            "Cargo.lock" | "poetry.lock" | "uv.lock" | "pdm.lock" | "pylock.toml" => Self::Toml,
            "package-lock.json"
            | "npm-shrinkwrap.json"
            | "Pipfile.lock"
            | "composer.lock"
            | "packages.lock.json" => Self::Json,
            "yarn.lock" => Self::Yarn,
            "pnpm-lock.yaml" => Self::Pnpm,
            "go.mod" | "go.sum" => Self::Go,
            "Gemfile.lock" => Self::Bundler,
            "gradle.lockfile" => Self::Gradle,
            name if name.starts_with("requirements") && name.ends_with(".txt") => Self::Pip,
            _ => return None,
        })
    }

    fn versions(self, text: &[u8]) -> Versions {
        let (mut versions, text) = (Versions::new(), decode(text));
        let mut add = |name: &str, version: &str| {
            let bare = |text: &str| text.trim_matches([' ', '"', '\'', '=', ':', '(', ')', '\\']).to_owned();
            if !bare(name).is_empty() {
                versions.entry(bare(name)).or_default().insert(bare(version));
            }
        };
        if self == Self::Json {
            in_json("", &serde_json::from_str(&text).unwrap_or_default(), &mut add);
        } else {
            let mut heading = "";
            for (name, version) in
                text.lines().filter_map(|line| self.read_line(line.trim_end(), &mut heading))
            {
                add(name, version);
            }
        }
        versions
    }

    /// Returns the package name and version on a line, if any. `heading` tracks the package that the preceding lines
    /// describe.
    fn read_line<'a>(self, line: &'a str, heading: &mut &'a str) -> Option<(&'a str, &'a str)> {
        // The `@` that starts an npm scope is part of the name.
        let at_version = |spec: &'a str| {
            let spec = spec.trim_start_matches(['"', '\'', '/']);
            let at = 1 + spec.get(1..)?.find('@')?;
            Some((&spec[..at], &spec[at + 1..]))
        };
        match self {
            Self::Toml => {
                *heading = line.strip_prefix("name = ").unwrap_or(heading);
                Some((*heading, line.strip_prefix("version = ")?))
            }
            Self::Yarn if !line.starts_with(' ') => {
                *heading = at_version(line).map_or("", |(name, _)| name);
                None
            }
            Self::Yarn => Some((*heading, line.strip_prefix("  version")?)),
            Self::Pnpm => {
                let entry = line.strip_prefix("  ").filter(|entry| !entry.starts_with(' '))?;
                at_version(entry.split(['(', ':']).next()?)
            }
            Self::Go => {
                let mut words = line.trim_start_matches("require").split_whitespace();
                words
                    .next()
                    .zip(words.next())
                    .filter(|(_, it)| it.starts_with('v') && !it.ends_with("/go.mod"))
            }
            Self::Bundler => line.strip_prefix("    ")?.split_once(' '),
            Self::Pip => {
                let (name, version) = line.split(['#', ';']).next()?.split_once("==")?;
                Some((name.split('[').next()?, version.split_whitespace().next()?))
            }
            Self::Gradle => line.split_once('=')?.0.rsplit_once(':'),
            Self::Json => None,
        }
    }
}

fn in_json(key: &str, value: &Value, add: &mut impl FnMut(&str, &str)) {
    match value {
        Value::Object(fields) => {
            let text = |name: &str| fields.get(name).and_then(Value::as_str);
            if let Some(version) = text("version").or(text("resolved")).filter(|_| !key.is_empty()) {
                add(text("name").or(key.rsplit("node_modules/").next()).unwrap_or(key), version);
            }
            fields.iter().for_each(|(key, value)| in_json(key, value, add));
        }
        Value::Array(items) => items.iter().for_each(|item| in_json(key, item, add)),
        _ => {}
    }
}

pub(crate) fn is_lockfile(path: &str) -> bool {
    Format::of(path).is_some()
}

/// Whether the file is a lockfile that a tool generates, rather than one that people edit.
pub(crate) fn is_generated(path: &str) -> bool {
    Format::of(path).is_some_and(|format| format != Format::Pip) && file_name(path) != "go.mod"
}

pub(crate) fn changes(path: &str, old: &[u8], new: &[u8]) -> Vec<PackageChange> {
    let Some(format) = Format::of(path) else { return Vec::new() };
    let (old, new, none) = (format.versions(old), format.versions(new), BTreeSet::new());
    let only_in = |own: &Versions, other: &Versions, name: &String| {
        let versions = own.get(name).unwrap_or(&none).difference(other.get(name).unwrap_or(&none));
        versions.map(String::as_str).collect::<Vec<_>>().join(", ")
    };
    let names: BTreeSet<&String> =
        old.keys().chain(new.keys()).filter(|name| old.get(*name) != new.get(*name)).collect();
    let describe = |name: &String| PackageChange {
        name: name.clone(),
        before: only_in(&old, &new, name),
        after: only_in(&new, &old, name),
    };
    names.into_iter().take(MAX_CHANGES).map(describe).collect()
}

/// Where a frame's code comes from, normalised for comparison with package names.
pub(crate) struct FrameOrigin {
    /// The frame's path from the package manager's directory onwards, with a leading slash.
    installed: String,
    function: String,
}

impl FrameOrigin {
    pub(crate) fn of(frame: &Frame) -> FrameOrigin {
        let path = format!("/{}", normalize_name(&frame.file));
        let store = PACKAGE_DIRECTORIES.iter().filter_map(|store| path.find(&format!("/{store}/"))).min();
        // A build may have removed the leading directories, as Go's `-trimpath` does.
        let store = store.or(path.contains("@v").then_some(0));
        FrameOrigin {
            installed: store.map_or("", |at| &path[at..]).to_owned(),
            function: normalize_name(&frame.function),
        }
    }
}

impl PackageChange {
    pub(crate) fn holds(&self, frame: &FrameOrigin) -> bool {
        let name = normalize_name(&self.name);
        let ends_name = |rest: &str| match rest.as_bytes() {
            [b'/' | b'@', ..] | b".py" => true,
            [b'_', digit, ..] => digit.is_ascii_digit(),
            _ => false,
        };
        let is_directory = frame.installed.split(&format!("/{name}")).skip(1).any(ends_name);
        // A Maven group, a Go module path, a NuGet id or a crate name is a prefix of its functions' names.
        let owner = name.split(':').next().unwrap_or_default();
        let rest = frame.function.trim_start_matches('<').strip_prefix(owner).unwrap_or_default();
        is_directory || rest.starts_with("::") || owner.contains('.') && rest.starts_with(['.', '/'])
    }
}

fn normalize_name(text: &str) -> String {
    text.to_lowercase().replace('-', "_").replace('\\', "/").replace('!', "")
}

impl fmt::Display for PackageChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { name, before, after } if before.is_empty() => write!(f, "added {name} {after}"),
            Self { name, before, after } if after.is_empty() => write!(f, "removed {name} {before}"),
            Self { name, before, after } => write!(f, "updated {name} from {before} to {after}"),
        }
    }
}
