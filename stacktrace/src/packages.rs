//! Extracts the package, version and file from the path of installed code, and finds that package in a repository.

use std::sync::LazyLock;

use regex::Regex;

use crate::file_name;
use crate::text::pattern;

/// Directories that contain third-party packages.
const VENDOR_DIRECTORIES: [&str; 4] = ["node_modules", "vendor", "third_party", "testdata"];
const MAX_MANIFESTS: usize = 1000;
/// Prefixes that many unrelated JVM projects share. A project under one of them is identified by three name components.
const UMBRELLA_PACKAGES: [&str; 9] = [
    "org.apache",
    "org.eclipse",
    "org.jboss",
    "com.google",
    "com.github",
    "io.github",
    "uk.co",
    "br.com",
    "au.com",
];

static NAME_AND_VERSION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^([A-Za-z][0-9A-Za-z_.-]*?)-v?([0-9]+(?:\.[0-9]+)+[0-9A-Za-z.+~-]*)$"));
/// Matches the store directories of pnpm (`@scope+name@1.2.3_peer@4.5.6`) and Yarn (`name-npm-1.2.3-HASH.zip`).
static STORE_DIRECTORY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^@?[^@]+@([0-9]+\.[0-9]+\.[0-9A-Za-z.+-]+)|-npm-([0-9]+\.[0-9]+\.[0-9A-Za-z.-]+?)(?:-[0-9a-f]{10})+(?:\.zip)?$",
    )
});

/// The package manager that installed a package. It determines which manifest declares the package in a repository.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ecosystem {
    Cargo,
    Go,
    Npm,
    /// An egg, a gem or an unpacked release, in a directory named `name-1.2.3`.
    Directory,
}

/// The path of a file inside an installed package.
#[derive(Clone, Debug)]
pub struct PackagePath {
    pub ecosystem: Ecosystem,
    pub name: String,
    /// The version, or empty if the path has none. For a Cargo dependency from git, it is a commit id.
    pub version: String,
    /// The file's path inside the package.
    pub file: String,
}

/// A package that a `Cargo.toml`, `package.json` or `go.mod` in a repository declares.
#[derive(Clone, Debug)]
pub struct Package {
    pub ecosystem: Ecosystem,
    pub name: String,
    pub version: Option<String>,
    /// The manifest's directory with a trailing slash, or empty for the repository's root.
    pub directory: String,
}

impl Package {
    /// Whether a path is a package manifest outside all vendor directories.
    pub fn is_manifest(path: &str) -> bool {
        matches!(file_name(path), "Cargo.toml" | "package.json" | "go.mod")
            && !path.split('/').any(|directory| VENDOR_DIRECTORIES.contains(&directory))
    }

    /// Returns the packages that the manifests among `files` declare. A manifest that cannot be read is skipped.
    pub fn all(
        files: impl IntoIterator<Item = impl AsRef<str>>,
        read: impl Fn(&str) -> Option<String>,
    ) -> Vec<Self> {
        let manifests = files.into_iter().filter(|path| Self::is_manifest(path.as_ref())).take(MAX_MANIFESTS);
        manifests.filter_map(|path| Self::declared(path.as_ref(), &read(path.as_ref())?)).collect()
    }

    fn declared(path: &str, text: &str) -> Option<Self> {
        let of_fields = |ecosystem, fields: &serde_json::Value| {
            Some((
                ecosystem,
                fields["name"].as_str()?.to_owned(),
                fields["version"].as_str().map(str::to_owned),
            ))
        };
        let (ecosystem, name, version) = match file_name(path) {
            "Cargo.toml" => {
                of_fields(Ecosystem::Cargo, &toml::from_str::<serde_json::Value>(text).ok()?["package"])?
            }
            "package.json" => of_fields(Ecosystem::Npm, &serde_json::from_str(text).ok()?)?,
            _ => {
                let module =
                    text.lines().find_map(|line| line.strip_prefix("module "))?.split_whitespace().next()?;
                (Ecosystem::Go, module.trim_matches('"').to_owned(), None)
            }
        };
        Some(Self {
            ecosystem,
            name,
            version,
            directory: path[..path.len() - file_name(path).len()].to_owned(),
        })
    }
}

impl PackagePath {
    /// Finds this package among the packages of a repository.
    pub fn among<'p>(&self, packages: &'p [Package]) -> Option<&'p Package> {
        let named = packages
            .iter()
            .filter(|it| it.ecosystem == self.ecosystem && is_same_package(&it.name, &self.name));
        named.min_by_key(|package| package.directory.len())
    }

    /// Parses a path into the innermost package that contains the file.
    pub fn of(path: &str) -> Option<PackagePath> {
        let parts: Vec<&str> = path.split(['/', '\\']).collect();
        (0..parts.len() - 1).rev().find_map(|at| {
            let (above, directory) = (&parts[..at], parts[at]);
            let (ecosystem, name, version) = match above {
                [store @ .., "node_modules"] if !directory.starts_with(['@', '.']) => {
                    (Ecosystem::Npm, directory.to_owned(), store_version(store))
                }
                [store @ .., "node_modules", scope] if scope.starts_with('@') => {
                    (Ecosystem::Npm, format!("{scope}/{directory}"), store_version(store))
                }
                [.., "git", "checkouts", clone] => {
                    (Ecosystem::Cargo, clone.rsplit_once('-')?.0.to_owned(), directory)
                }
                [.., "registry", "src", _] => {
                    let (name, version) = name_and_version(directory)?;
                    (Ecosystem::Cargo, name.to_owned(), version)
                }
                _ if let Some((last, version)) =
                    directory.split_once("@v").filter(|(_, it)| it.starts_with(char::is_numeric)) =>
                {
                    (Ecosystem::Go, go_module(above, last), version)
                }
                _ => {
                    // An egg is named `name-1.2.3-py3.11-PLATFORM.egg`.
                    let release =
                        directory.strip_suffix(".egg").map(|egg| egg.split("-py").next().unwrap_or(egg));
                    let (name, version) = name_and_version(release.unwrap_or(directory))?;
                    (Ecosystem::Directory, name.to_owned(), version)
                }
            };
            Some(PackagePath {
                ecosystem,
                name,
                version: version.to_owned(),
                file: parts[at + 1..].join("/"),
            })
        })
    }
}

/// Splits `name-1.2.3`.
pub fn name_and_version(text: &str) -> Option<(&str, &str)> {
    NAME_AND_VERSION.captures(text).map(|found| found.extract().1.into())
}

fn store_version<'a>(store: &[&'a str]) -> &'a str {
    let found = store.last().and_then(|directory| STORE_DIRECTORY.captures(directory));
    found.and_then(|found| found.get(1).or(found.get(2))).map_or("", |version| version.as_str())
}

/// Rebuilds a Go module's name from its directories. The module cache writes a capital letter as `!` and the lower-case
/// letter. With `-trimpath`, a path starts at the module.
fn go_module(above: &[&str], last: &str) -> String {
    let start = above.windows(2).rposition(|pair| pair == ["pkg", "mod"]).map_or(0, |at| at + 2);
    [&above[start..], &[last]].concat().join("/").replace('!', "")
}

/// Compares package names, ignoring case and treating `-` and `_` as equal.
pub fn is_same_package(a: &str, b: &str) -> bool {
    let plain = |byte: u8| if byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
    !a.is_empty() && a.bytes().map(plain).eq(b.bytes().map(plain))
}

/// Returns the prefix of a JVM package name that identifies its project, such as `org.postgresql`.
pub fn jvm_project(package: &str) -> &str {
    let first =
        |parts: usize| package.match_indices('.').nth(parts - 1).map_or(package, |it| &package[..it.0]);
    match first(1).len() {
        _ if UMBRELLA_PACKAGES.contains(&first(2)) => first(3),
        // A first component this short is a top-level domain.
        ..=3 => first(2),
        _ => first(1),
    }
}
