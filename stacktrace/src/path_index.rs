//! Maps the path in a frame to a file of a repository.

use std::collections::HashMap;

use crate::paths::{JVM_EXTENSIONS, file_name};
use crate::{Ecosystem, Frame, Package, PackagePath};

/// Directories of installed code. A path under one of them matches a repository's file only if a directory matches too.
const INSTALLED_DIRECTORIES: [&str; 5] =
    ["site-packages", "dist-packages", "sysdeps", "libsanitizer", "compiler-rt"];

/// Directories in which package managers and toolchains store third-party code. Paths under them often end in
/// `src/lib.rs` or `lib/index.js`, just as the repository's own paths do.
const PACKAGE_DIRECTORIES: [&[&str]; 7] = [
    &["node_modules"],
    &["gems"],
    &["lib", "ruby"],
    &["pkg", "mod"],
    &["registry", "src"],
    &["git", "checkouts"],
    &["rustc"],
];

/// The files of a repository, indexed for matching against frames.
#[derive(Clone, Debug, Default)]
pub struct PathIndex {
    by_name: HashMap<String, Vec<String>>,
    /// The repository's packages. `None` until [`PathIndex::with_packages`] is called.
    packages: Option<Vec<Package>>,
}

/// The result of [`PathIndex::resolve`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Resolution<'a> {
    Found(&'a str),
    /// Several files match equally well. They are sorted.
    Ambiguous(Vec<&'a str>),
    NotFound,
}

impl<'a> Resolution<'a> {
    /// Returns the file if exactly one matches.
    pub fn unique(&self) -> Option<&'a str> {
        match self {
            Resolution::Found(file) => Some(file),
            _ => None,
        }
    }

    /// Returns all matching files.
    pub fn candidates(self) -> Vec<&'a str> {
        match self {
            Resolution::Found(file) => vec![file],
            Resolution::Ambiguous(files) => files,
            Resolution::NotFound => Vec::new(),
        }
    }
}

impl PathIndex {
    /// Indexes paths that are relative to the repository's root and separated by `/`.
    pub fn new<S: AsRef<str>>(files: impl IntoIterator<Item = S>) -> PathIndex {
        let mut by_name: HashMap<String, Vec<String>> = HashMap::new();
        for file in files {
            let file = file.as_ref();
            by_name.entry(file_name(file).to_lowercase()).or_default().push(file.to_owned());
        }
        for files in by_name.values_mut() {
            files.sort();
            files.dedup();
        }
        PathIndex { by_name, packages: None }
    }

    /// Lets a frame in an installed package match the repository's file, if the repository declares that package.
    pub fn with_packages(self, packages: Vec<Package>) -> PathIndex {
        PathIndex { packages: Some(packages), ..self }
    }

    /// If `path` is in an installed copy of one of the repository's packages, returns the corresponding path in the
    /// repository. That file need not exist, since a build may generate it.
    pub fn in_own_package(&self, path: &str) -> Option<String> {
        let (path, packages) = (PackagePath::of(path)?, self.packages.as_ref()?);
        // A Go module from before `go.mod` does not declare its name.
        let is_old_go =
            path.ecosystem == Ecosystem::Go && packages.iter().all(|it| it.ecosystem != Ecosystem::Go);
        let directory = path.among(packages).map(|package| &*package.directory).or(is_old_go.then_some(""))?;
        // A package that is installed from git contains the whole repository.
        let (inside, is_at_root) = (format!("{directory}{}", path.file), self.file_at(&path.file).is_some());
        Some(if is_at_root && self.file_at(&inside).is_none() && path.file.starts_with(directory) {
            path.file
        } else {
            inside
        })
    }

    fn file_at(&self, path: &str) -> Option<&str> {
        self.by_name
            .get(&file_name(path).to_lowercase())?
            .iter()
            .map(String::as_str)
            .find(|file| *file == path)
    }

    /// Finds the frame's file. For a JVM frame, the package supplies the directories.
    pub fn resolve(&self, frame: &Frame) -> Resolution<'_> {
        let is_jvm = JVM_EXTENSIONS.iter().any(|extension| frame.file.ends_with(extension));
        if !is_jvm || frame.file.contains(['/', '\\']) {
            return self.resolve_path(&frame.file);
        }
        // The last two components of the name are the class and the method.
        let package = frame.function.rsplitn(3, '.').nth(2).unwrap_or_default();
        let path = format!("{}/{}", package.replace('.', "/"), frame.file);
        let path = path.trim_start_matches('/');
        // Only Java requires directories to match packages.
        self.best(path, |overlap| !frame.file.ends_with(".java") || overlap.accepts_package())
    }

    /// Finds the file that shares the most trailing components with `path`.
    pub fn resolve_path(&self, path: &str) -> Resolution<'_> {
        if let Some(file) = self.in_own_package(path).and_then(|own| self.file_at(&own)) {
            Resolution::Found(file)
        } else if let Some(depth) = depth_in_package(path) {
            self.best(path, |overlap| overlap.shared >= depth)
        } else if is_installed(path) {
            self.best(path, Overlap::accepts_installed)
        } else if path.starts_with(['/', '\\']) || has_drive(path) {
            // Deployment often renames the directory, as when `src` is copied to `/app`.
            self.best(path, |_| true)
        } else {
            self.best(path, Overlap::accepts_relative)
        }
    }

    fn best(&self, path: &str, accepts: impl Fn(&Overlap) -> bool) -> Resolution<'_> {
        let wanted = components(path);
        let Some(files) = wanted.last().and_then(|name| self.by_name.get(&name.to_lowercase())) else {
            return Resolution::NotFound;
        };
        let ignore_case = path.contains('\\') || has_drive(path);
        let matches: Vec<(Overlap, &str)> = files
            .iter()
            .map(|file| (Overlap::between(&wanted, file, ignore_case), file.as_str()))
            .filter(|(overlap, _)| overlap.shared > 0 && accepts(overlap))
            .collect();
        let best = matches.iter().map(|(overlap, _)| overlap.rank()).max();
        let files: Vec<&str> = matches
            .iter()
            .filter(|(overlap, _)| Some(overlap.rank()) == best)
            .map(|(_, file)| *file)
            .collect();
        match files[..] {
            [] => Resolution::NotFound,
            [file] => Resolution::Found(file),
            _ => Resolution::Ambiguous(files),
        }
    }
}

/// How many trailing components a frame's path and a repository's file share.
struct Overlap {
    shared: usize,
    whole_file: bool,
    whole_path: bool,
}

impl Overlap {
    fn between(wanted: &[&str], file: &str, ignore_case: bool) -> Overlap {
        let same = |(a, b): &(&&str, &str)| if ignore_case { a.eq_ignore_ascii_case(b) } else { *a == b };
        let shared = wanted.iter().rev().zip(file.rsplit('/')).take_while(same).count();
        Overlap { shared, whole_file: shared == file.split('/').count(), whole_path: shared == wanted.len() }
    }

    fn rank(&self) -> (usize, bool) {
        (self.shared, self.whole_file)
    }

    /// Rejects a class of the same name in another package, unless the repository's path omits the package's outer
    /// directories.
    fn accepts_package(&self) -> bool {
        self.whole_path || self.whole_file
    }

    /// Rejects a relative path in a different directory, such as the C library's `./stdlib/abort.c`.
    fn accepts_relative(&self) -> bool {
        self.whole_path || self.whole_file || self.shared > 1
    }

    fn accepts_installed(&self) -> bool {
        self.shared > 1
    }
}

fn has_drive(path: &str) -> bool {
    path.as_bytes().get(1) == Some(&b':')
}

/// Counts the components of a path below a package manager's directory. The first of them is the package's name.
fn depth_in_package(path: &str) -> Option<usize> {
    let parts = components(path);
    (1..parts.len())
        .rev()
        .find(|end| PACKAGE_DIRECTORIES.iter().any(|directory| parts[..*end].ends_with(directory)))
        .map(|end| parts.len() - end)
}

/// Whether a path is in a directory of the system or of a package manager.
fn is_installed(path: &str) -> bool {
    let parts = components(path);
    let directories = &parts[..parts.len().saturating_sub(1)];
    // A module that is installed as a single file has no directory to match.
    let is_single_module = directories.last().is_some_and(|directory| directory.ends_with("-packages"));
    let is_system = path.starts_with("/usr/include/")
        || path.starts_with("/usr/lib/")
        || path.starts_with("/usr/local/go/")
        || directories.windows(2).any(|pair| pair[0] == "lib" && pair[1].starts_with("python"));
    !is_single_module
        && (is_system || directories.iter().any(|directory| INSTALLED_DIRECTORIES.contains(directory)))
}

/// Splits a path into components and resolves `.` and `..`. A `..` with no component before it is dropped.
fn components(path: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for part in path.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts
}
