//! Reads the package, the version and the file out of the path of installed code.

use std::sync::LazyLock;

use regex::Regex;

use super::pattern;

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
pub(super) enum Ecosystem {
    Cargo,
    Go,
    Npm,
    /// An egg, a gem or an unpacked release: a directory that is called `name-1.2.3`.
    Directory,
}

#[derive(Clone, Debug)]
pub(super) struct PackagePath {
    pub(super) ecosystem: Ecosystem,
    pub(super) name: String,
    /// Empty if the path has none. For a Cargo dependency from git, it is a commit id.
    pub(super) version: String,
    /// The file's path inside the package.
    pub(super) file: String,
}

impl PackagePath {
    /// The innermost package that holds the file.
    pub(super) fn of(path: &str) -> Option<PackagePath> {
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
pub(super) fn name_and_version(text: &str) -> Option<(&str, &str)> {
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
