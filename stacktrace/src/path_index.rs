//! Finds the file of a repository that a frame's path means.

use std::collections::HashMap;

use crate::paths::{JVM_EXTENSIONS, file_name};
use crate::{Ecosystem, Frame, Package, PackagePath};

/// Directories of installed code. A file under one is the repository's only when more than its name agrees.
const INSTALLED_DIRECTORIES: [&str; 5] =
    ["site-packages", "dist-packages", "sysdeps", "libsanitizer", "compiler-rt"];

/// The directories under which package managers and toolchains keep other people's code. Its paths end in the
/// same `src/lib.rs` or `lib/index.js` as anyone's.
const PACKAGE_DIRECTORIES: [&[&str]; 7] = [
    &["node_modules"],
    &["gems"],
    &["lib", "ruby"],
    &["pkg", "mod"],
    &["registry", "src"],
    &["git", "checkouts"],
    &["rustc"],
];

/// The files of a repository, ready to be matched against frames.
#[derive(Clone, Debug, Default)]
pub struct PathIndex {
    by_name: HashMap<String, Vec<String>>,
    /// There are none until they have been read.
    packages: Option<Vec<Package>>,
}

/// The answer of [`PathIndex::resolve`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Resolution<'a> {
    Found(&'a str),
    /// Several files match equally well. They are sorted.
    Ambiguous(Vec<&'a str>),
    NotFound,
}

impl<'a> Resolution<'a> {
    /// The file, when exactly one matches.
    pub fn unique(&self) -> Option<&'a str> {
        match self {
            Resolution::Found(file) => Some(file),
            _ => None,
        }
    }

    /// Every file that may be meant.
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

    /// The path from the repository's root that a file of one of its installed packages has. It may be a file
    /// that only a build makes.
    pub fn in_own_package(&self, path: &str) -> Option<String> {
        let (path, packages) = (PackagePath::of(path)?, self.packages.as_ref()?);
        // A module from before `go.mod` does not say what it is called.
        let is_old_go =
            path.ecosystem == Ecosystem::Go && packages.iter().all(|it| it.ecosystem != Ecosystem::Go);
        let directory = path.among(packages).map(|package| &*package.directory).or(is_old_go.then_some(""))?;
        // A package that is installed from git has the whole repository in its directory.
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

    /// Finds the frame's file. For a JVM frame, the package stands for the directories.
    pub fn resolve(&self, frame: &Frame) -> Resolution<'_> {
        let is_jvm = JVM_EXTENSIONS.iter().any(|extension| frame.file.ends_with(extension));
        if !is_jvm || frame.file.contains(['/', '\\']) {
            return self.resolve_path(&frame.file);
        }
        // The last two parts of the name are the class and the method.
        let package = frame.function.rsplitn(3, '.').nth(2).unwrap_or_default();
        let path = format!("{}/{}", package.replace('.', "/"), frame.file);
        let path = path.trim_start_matches('/');
        // Only Java ties directories to packages.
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
            // Deploying often renames the directory, as when `src` is copied to `/app`.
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

/// How far a frame's path and a repository's file agree, from their ends.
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

    /// A class of another package is another class, unless the repository keeps its sources flat.
    fn accepts_package(&self) -> bool {
        self.whole_path || self.whole_file
    }

    /// A relative path under another directory, such as the C library's `./stdlib/abort.c`, is another file.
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

/// How many components of the path lie under a package manager's directory. They begin with the package's name.
fn depth_in_package(path: &str) -> Option<usize> {
    let parts = components(path);
    (1..parts.len())
        .rev()
        .find(|end| PACKAGE_DIRECTORIES.iter().any(|directory| parts[..*end].ends_with(directory)))
        .map(|end| parts.len() - end)
}

/// Whether the path lies in the system's or a package manager's directories.
fn is_installed(path: &str) -> bool {
    let parts = components(path);
    let directories = &parts[..parts.len().saturating_sub(1)];
    // A module installed as one file has no directory that could agree.
    let is_single_module = directories.last().is_some_and(|directory| directory.ends_with("-packages"));
    let is_system = path.starts_with("/usr/include/")
        || path.starts_with("/usr/lib/")
        || path.starts_with("/usr/local/go/")
        || directories.windows(2).any(|pair| pair[0] == "lib" && pair[1].starts_with("python"));
    !is_single_module
        && (is_system || directories.iter().any(|directory| INSTALLED_DIRECTORIES.contains(directory)))
}

/// Splits a path, applying `.` and `..` and dropping a `..` that leaves the known part.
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
