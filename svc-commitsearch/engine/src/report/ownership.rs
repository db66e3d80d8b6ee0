//! Decides whether a frame or a package is this repository's code.
//!
//! Ranking may match a frame to a file by the file name alone. That is not enough for choosing a revision or for
//! warning the user, because many applications have a `main.go` or an `app.py`.

use std::cell::OnceCell;

use gix::bstr::ByteSlice;
use inquest_source::Lexed;
use inquest_stacktrace::{
    Ecosystem, Frame, Package, PackagePath, PathIndex, file_name, is_same_package, short_name,
};

use super::hints::{Hint, Source};
use super::tags::PrefixKind;
use crate::error::{Error, Result};
use crate::limits::MAX_TEXT_FILE_BYTES;
use crate::{CommitId, Repository};

/// Directory names so common that finding one in a frame's path proves nothing.
const COMMON_DIRECTORIES: [&str; 8] = ["src", "lib", "app", "cmd", "bin", "source", "internal", "include"];
const JVM_BUILD_FILES: [&str; 5] =
    ["pom.xml", "settings.gradle", "settings.gradle.kts", "build.gradle", "build.sbt"];
/// The most frames that are checked for one version.
const MAX_FRAMES: usize = 64;

/// The files of a commit.
pub(crate) struct Tree<'a> {
    repository: &'a Repository,
    pub(super) commit: CommitId,
    /// The paths of the files, sorted.
    files: Vec<String>,
    index: PathIndex,
    packages: OnceCell<Vec<Package>>,
}

impl<'a> Tree<'a> {
    pub(crate) fn new(repository: &'a Repository, commit: CommitId) -> Result<Self> {
        let files = repository.files(commit)?;
        Ok(Tree { repository, commit, index: PathIndex::new(&files), files, packages: OnceCell::new() })
    }

    /// Whether the hint is a version of this repository's code. `prefix_kind` describes this commit's tag, if it has
    /// one.
    pub(super) fn owns(&self, hint: &Hint, prefix_kind: Option<PrefixKind>) -> Result<bool> {
        match &hint.source {
            // A symptom without source files is assumed to be about the repository that is being searched.
            Source::Line(frames) if frames.iter().all(|frame| frame.file.is_empty()) => Ok(true),
            Source::Line(frames) => self.has_entry_point(frames),
            Source::Module(_) if is_same_package(&hint.package, &self.repository.directory_name()) => {
                Ok(true)
            }
            Source::Module(frames) => self.has_any(frames.iter().copied()),
            // One jar may contain an application together with its dependencies.
            Source::Jar(frame) => match self.locate(frame)? {
                Some(path) => Ok(hint.package.is_empty()
                    || prefix_kind == Some(PrefixKind::Package)
                    || self.builds_jar(&path, &hint.package)?),
                None => Ok(false),
            },
            Source::Path(path, frame) => Ok(match self.package(path) {
                // In a repository with several packages, a plain tag may be the release of another package.
                Some(package) if prefix_kind == Some(PrefixKind::Plain) && !package.directory.is_empty() => {
                    match &package.version {
                        Some(version) => *version == hint.version,
                        None => {
                            package.ecosystem != Ecosystem::Go
                                || path.name.ends_with(package.directory.trim_end_matches('/'))
                                    && package.directory.starts_with('v')
                        }
                    }
                }
                Some(_) => true,
                None => self.unpacked_file(path, frame)?.is_some(),
            }),
        }
    }

    /// The repository file that a frame is in, if there is strong evidence for the match.
    pub(crate) fn locate(&self, frame: &Frame) -> Result<Option<String>> {
        if let Some(path) = PackagePath::of(&frame.file) {
            if let Some(package) = self.package(&path) {
                return Ok(
                    Some(format!("{}{}", package.directory, path.file)).filter(|file| self.has_file(file))
                );
            }
            let file = self.unpacked_file(&path, frame)?;
            // A directory with a version in its name may also belong to a toolchain, or be far above the project.
            if file.is_some() || path.ecosystem != Ecosystem::Directory {
                return Ok(file);
            }
        }
        let Some(file) = self.index.resolve(frame).unique() else { return Ok(None) };
        Ok(self.is_convincing(frame, file)?.then(|| file.to_owned()))
    }

    fn has_any<'f>(&self, frames: impl Iterator<Item = &'f Frame>) -> Result<bool> {
        for frame in frames.take(MAX_FRAMES) {
            if self.locate(frame)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the program that ran is this repository's code, rather than a program that has it as an installed
    /// dependency.
    fn has_entry_point(&self, frames: &[Frame]) -> Result<bool> {
        let is_installed = |frame: &&Frame| {
            PackagePath::of(&frame.file).is_some_and(|path| path.ecosystem != Ecosystem::Directory)
                || frame.file.contains("-packages/")
        };
        self.has_any(frames.iter().filter(|frame| !is_installed(frame)))
    }

    /// Finds a frame's file for a package that has no manifest in the repository, provided that the package has the
    /// same layout as the repository's root. A vendored copy deeper in the repository does not count.
    fn unpacked_file(&self, path: &PackagePath, frame: &Frame) -> Result<Option<String>> {
        let is_old_go = path.ecosystem == Ecosystem::Go && !self.has_file("go.mod");
        if path.ecosystem != Ecosystem::Directory && !is_old_go {
            return Ok(None);
        }
        let file = ["", "src/", "lib/"]
            .iter()
            .map(|root| format!("{root}{}", path.file))
            .find(|it| self.has_file(it));
        match file {
            Some(file)
                if is_same_package(&path.name, &self.repository.directory_name())
                    || self.is_convincing(frame, &file)? =>
            {
                Ok(Some(file))
            }
            _ => Ok(None),
        }
    }

    /// Whether more than the file name connects a frame to `file`: a directory, a JVM package, or the function.
    fn is_convincing(&self, frame: &Frame, file: &str) -> Result<bool> {
        let pairs = frame.file.rsplit(['/', '\\']).zip(file.rsplit('/')).take_while(|(a, b)| a == b);
        let mut directories = pairs.skip(1).map(|(directory, _)| directory);
        let class =
            file.rsplit_once('.').map_or(file, |(stem, _)| stem).rsplit('/').take(2).collect::<Vec<_>>();
        let is_in_package =
            matches!(class[..], [name, package] if frame.function.contains(&format!("{package}.{name}")));
        if directories.any(|directory| !COMMON_DIRECTORIES.contains(&directory))
            || is_in_package && frame.file == file_name(file)
        {
            return Ok(true);
        }
        let function = short_name(&frame.function);
        if function.is_empty() || function == "main" {
            return Ok(false);
        }
        let text = self.repository.read_source(self.commit, file)?.unwrap_or_default();
        Ok(Lexed::new(file, &text).functions().iter().any(|it| it.name == function))
    }

    /// Whether a jar is named after the project, or after the module that contains the file `source`.
    fn builds_jar(&self, source: &str, jar: &str) -> Result<bool> {
        let module = source.find("src/").map_or("", |at| &source[..at]);
        if is_same_package(jar, &self.repository.directory_name())
            || module.split('/').any(|it| is_same_package(it, jar))
        {
            return Ok(true);
        }
        let mentions = [format!(">{jar}<"), format!("'{jar}'"), format!("\"{jar}\"")];
        for path in JVM_BUILD_FILES.iter().flat_map(|name| [format!("{module}{name}"), name.to_string()]) {
            let text = self.repository.read_source(self.commit, &path)?.unwrap_or_default();
            if mentions.iter().any(|mention| text.contains_str(mention)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn has_file(&self, path: &str) -> bool {
        self.files.binary_search_by(|file| file.as_str().cmp(path)).is_ok()
    }

    fn package(&self, path: &PackagePath) -> Option<&Package> {
        if path.ecosystem == Ecosystem::Directory {
            return None;
        }
        path.among(self.packages.get_or_init(|| self.repository.packages(self.commit, &self.files)))
    }
}

impl Repository {
    /// The packages that a commit with these files declares.
    pub fn packages(&self, commit: CommitId, files: &[String]) -> Vec<Package> {
        Package::all(files, |path| {
            Some(inquest_text::decode(&self.read_source(commit, path).ok()??).into_owned())
        })
    }

    /// Reads a file of a commit. Returns `None` if the file is missing or too large to be source code.
    pub(crate) fn read_source(&self, commit: CommitId, path: &str) -> Result<Option<Vec<u8>>> {
        match self.read_file(commit, path, MAX_TEXT_FILE_BYTES) {
            Err(Error::FileTooLarge { .. }) => Ok(None),
            read => read,
        }
    }
}
