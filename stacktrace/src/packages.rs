//! Reads the package, the version and the file out of the path of installed code, and finds that package in a repository.

use std::sync::LazyLock;

use regex::Regex;

use crate::file_name;
use crate::text::pattern;

/// Directories of other people's packages.
const VENDOR_DIRECTORIES: [&str; 4] = ["node_modules", "vendor", "third_party", "testdata"];
const MAX_MANIFESTS: usize = 1000;
/// Hosts of many unrelated JVM projects, whose names therefore have a third part.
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
/// pnpm's `@scope+name@1.2.3_peer@4.5.6`, and Yarn's `name-npm-1.2.3-HASH.zip`.
static STORE_DIRECTORY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^@?[^@]+@([0-9]+\.[0-9]+\.[0-9A-Za-z.+-]+)|-npm-([0-9]+\.[0-9]+\.[0-9A-Za-z.-]+?)(?:-[0-9a-f]{10})+(?:\.zip)?$",
    )
});

/// Who installed a package, which decides how a repository says that the package is its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ecosystem {
    Cargo,
    Go,
    Npm,
    /// An egg, a gem or an unpacked release: a directory that is called `name-1.2.3`.
    Directory,
}

#[derive(Clone, Debug)]
pub struct PackagePath {
    pub ecosystem: Ecosystem,
    pub name: String,
    /// Empty if the path has none. For a Cargo dependency from git, it is a commit id.
    pub version: String,
    /// The file's path inside the package.
    pub file: String,
}

/// What a `Cargo.toml`, a `package.json` or a `go.mod` of a repository declares.
#[derive(Clone, Debug)]
pub struct Package {
    pub ecosystem: Ecosystem,
    pub name: String,
    pub version: Option<String>,
    /// Empty for the root, and otherwise with a slash at its end.
    pub directory: String,
}

impl Package {
    /// Whether a file of a repository may declare one of its own packages.
    pub fn is_manifest(path: &str) -> bool {
        matches!(file_name(path), "Cargo.toml" | "package.json" | "go.mod")
            && !path.split('/').any(|directory| VENDOR_DIRECTORIES.contains(&directory))
    }

    /// The packages of a repository with these files. A manifest that cannot be read declares nothing.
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
    /// Which of a repository's packages this one is.
    pub fn among<'p>(&self, packages: &'p [Package]) -> Option<&'p Package> {
        let named = packages
            .iter()
            .filter(|it| it.ecosystem == self.ecosystem && is_same_package(&it.name, &self.name));
        named.min_by_key(|package| package.directory.len())
    }

    /// The innermost package that holds the file.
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
                    // An egg is called `name-1.2.3-py3.11-PLATFORM.egg`.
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

/// The module cache writes a capital as `!` and the small letter. With `-trimpath` a path starts at the module.
fn go_module(above: &[&str], last: &str) -> String {
    let start = above.windows(2).rposition(|pair| pair == ["pkg", "mod"]).map_or(0, |at| at + 2);
    [&above[start..], &[last]].concat().join("/").replace('!', "")
}

/// Package names are compared without regard to case, and with `-` and `_` alike.
pub fn is_same_package(a: &str, b: &str) -> bool {
    let plain = |byte: u8| if byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
    !a.is_empty() && a.bytes().map(plain).eq(b.bytes().map(plain))
}

/// The start of a JVM package's name that its whole project shares, such as `org.postgresql`.
pub fn jvm_project(package: &str) -> &str {
    let first =
        |parts: usize| package.match_indices('.').nth(parts - 1).map_or(package, |it| &package[..it.0]);
    match first(1).len() {
        _ if UMBRELLA_PACKAGES.contains(&first(2)) => first(3),
        // Such a part is a top-level domain.
        ..=3 => first(2),
        _ => first(1),
    }
}
