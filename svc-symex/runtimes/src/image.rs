//! Examines a container image that holds an application and its dependencies.
//!
//! The application's directory is treated like a developer's clone. Each commit replaces the application's source and
//! uses the packages that are installed in the image.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use inquest_manifest::{Tree, join, split};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use crate::source::write_below;
use crate::system_paths::SYSTEM_PATH;
use crate::{Error, Source};

/// Directories that belong to the running container, not to its image.
const HIDDEN: [&str; 5] = ["/dev", "/proc", "/run", "/sys", "/tmp"];
/// Directories of installed packages, which never contain the application's own code.
const PACKAGE_DIRECTORIES: [&str; 3] = ["dist-packages", "node_modules", "site-packages"];
/// Directories of build output. It was compiled from the image's commit and would shadow another commit's source.
const OUTPUT_DIRECTORIES: [&str; 9] =
    [".git", ".next", ".nuxt", ".output", "__pycache__", "build", "dist", "out", "target"];
const COMPILED_EXTENSIONS: [&str; 8] = [".a", ".class", ".jar", ".map", ".node", ".o", ".pyc", ".so"];
const JAVASCRIPT_EXTENSIONS: [&str; 4] = [".cjs", ".d.ts", ".js", ".mjs"];
/// Roughly how many source files are looked up in the image to find the application.
const SAMPLE_FILES: usize = 2000;
/// The maximum depth of an application's directory in its repository.
const MAX_DEPTH: usize = 4;
const MAX_EXTRA_BYTES: u64 = 256 << 20;

/// The files that an image was built from: the SHA-256 of each file's content, by path.
pub type SourceFiles = BTreeMap<String, [u8; 32]>;

/// The container image that this process runs in.
#[derive(Debug, Default)]
pub struct Image {
    pub(crate) application: Option<Application>,
    /// Paths that cover the whole image except the application's directory.
    pub(crate) readable: Vec<PathBuf>,
}

/// The application inside an image.
#[derive(Debug, PartialEq)]
pub(crate) struct Application {
    pub(crate) directory: PathBuf,
    /// The repository directory of which `directory` is a copy.
    pub(crate) origin: String,
    /// The application's files that the repository lacks, such as generated modules and settings.
    extra_files: Vec<String>,
    /// The application's files that were copied from elsewhere in the repository, each with its original path.
    copies: Vec<(String, String)>,
}

impl Image {
    /// Examines the image that this process runs in. `source` lists the files that the image was built from, and
    /// `hints` are paths that may be in the application's directory.
    pub fn examine(source: &SourceFiles, hints: &[PathBuf]) -> Self {
        let application = Application::find(source, hints);
        let hidden = HIDDEN.map(PathBuf::from).into_iter().chain([std::env::temp_dir()]);
        let hidden: Vec<_> = hidden.chain(application.as_ref().map(|it| it.directory.clone())).collect();
        Self { application, readable: readable_paths(Path::new("/"), &hidden) }
    }

    /// Stops commits from receiving the image's files that the repository lacks.
    pub fn omit_extra_files(&mut self) {
        self.application.iter_mut().for_each(|application| application.extra_files.clear());
    }

    /// The application's directory, which is hidden from commits unless it contains the system's programs.
    pub(crate) fn hidden_directory(&self) -> Option<&Path> {
        let directory = &self.application.as_ref()?.directory;
        std::env::split_paths(SYSTEM_PATH).all(|it| !it.starts_with(directory)).then_some(directory)
    }
}

impl Application {
    /// Finds the directory of the image that contains the most source files.
    fn find(source: &SourceFiles, hints: &[PathBuf]) -> Option<Self> {
        let hints: Vec<_> = hints.iter().filter_map(|hint| hint.canonicalize().ok()).collect();
        let is_installed =
            |path: &Path| path.iter().any(|part| PACKAGE_DIRECTORIES.iter().any(|it| part == *it));
        let above = hints.iter().filter(|hint| !is_installed(hint)).flat_map(|hint| hint.ancestors());
        let mut counts = BTreeMap::<(&Path, &str), usize>::new();
        for directory in above.filter(|it| it.parent().is_some() && it.is_dir()).collect::<BTreeSet<_>>() {
            for path in source.keys().step_by(source.len().div_ceil(SAMPLE_FILES).max(1)) {
                let cuts =
                    path.match_indices('/').take(MAX_DEPTH).map(|(at, _)| (&path[..at], &path[at + 1..]));
                for (origin, rest) in [("", path.as_str())].into_iter().chain(cuts) {
                    if directory.join(rest).is_file() {
                        *counts.entry((directory, origin)).or_default() += 1;
                    }
                }
            }
        }
        let ((directory, origin), _) =
            counts.into_iter().max_by_key(|((_, origin), count)| (*count, Reverse(origin.len())))?;
        let (mut extra_files, mut copies) = (Vec::new(), Vec::new());
        let mut by_content = BTreeMap::<_, Vec<&str>>::new();
        source.iter().for_each(|(path, digest)| by_content.entry(digest).or_default().push(path));
        for file in files_not_in_source(directory, origin, source) {
            let content = fs::read(directory.join(&file)).unwrap_or_default();
            let alike = by_content.get(&digest(&content)).map_or(&[][..], Vec::as_slice);
            match original_of(&file, alike, content.is_empty()) {
                Some(original) => copies.push((file, original.to_owned())),
                None => extra_files.push(file),
            }
        }
        Some(Self { directory: directory.to_owned(), origin: origin.to_owned(), extra_files, copies })
    }
}

pub(crate) fn digest(content: &[u8]) -> [u8; 32] {
    Sha256::digest(content).into()
}

/// Among the source files with the same content as `file`, picks the one with the longest common path suffix. Many
/// files are empty, so an empty file must also match in its directory's name.
fn original_of<'s>(file: &str, alike: &[&'s str], is_empty: bool) -> Option<&'s str> {
    let shared = |path: &&str| path.rsplit('/').zip(file.rsplit('/')).take_while(|(a, b)| a == b).count();
    alike.iter().copied().max_by_key(shared).filter(|best| !is_empty || shared(best) > 1)
}

/// Lists the files in the application's directory that are missing from `origin` in the repository.
fn files_not_in_source(directory: &Path, origin: &str, source: &SourceFiles) -> Vec<String> {
    let has_typescript = source.keys().any(|path| path.ends_with(".ts") && !path.ends_with(".d.ts"));
    let is_compiled = |path: &str| {
        let endings =
            COMPILED_EXTENSIONS.iter().chain(JAVASCRIPT_EXTENSIONS.iter().filter(|_| has_typescript));
        endings.into_iter().any(|ending| path.ends_with(ending))
    };
    let is_left_out = |entry: &walkdir::DirEntry| {
        let is_output = OUTPUT_DIRECTORIES.iter().any(|name| entry.file_name() == *name);
        entry.file_type().is_dir() && (is_output || holds_packages(entry.path()))
    };
    let entries = WalkDir::new(directory).min_depth(1).into_iter().filter_entry(|it| !is_left_out(it));
    let files = entries.flatten().filter(|entry| entry.file_type().is_file()).filter_map(|entry| {
        let path = entry.path().strip_prefix(directory).ok()?.to_str()?.to_owned();
        Some((entry.metadata().ok()?.len(), path))
    });
    let mut files: Vec<_> =
        files.filter(|(_, path)| !source.contains_key(&join(origin, path)) && !is_compiled(path)).collect();
    // Smallest first, so that modules and settings fit the limit before large files such as model weights.
    files.sort();
    let mut remaining = MAX_EXTRA_BYTES;
    files
        .into_iter()
        .map_while(|(bytes, path)| remaining.checked_sub(bytes).map(|left| (remaining = left, path).1))
        .collect()
}

/// Lists the paths that cover everything in `directory` except `hidden`. Symbolic links are dropped, because a link may
/// point to a hidden path, and any other target is covered under its own path.
fn readable_paths(directory: &Path, hidden: &[PathBuf]) -> Vec<PathBuf> {
    inquest_sandbox::entries_except(directory, hidden).into_iter().filter(|path| !path.is_symlink()).collect()
}

/// Adds to a commit the files that only the image has. Where the image copied a file from elsewhere in the repository,
/// the commit's version of that file is copied. The added files do not count as part of the commit.
pub(crate) fn add_extra_files(image: Option<&Image>, source: &Source) -> Result<(), Error> {
    let Some(application) = image.and_then(|it| it.application.as_ref()) else {
        return Ok(());
    };
    let own = application.extra_files.iter().map(|file| (file, application.directory.join(file)));
    let copies = application.copies.iter();
    let copies = copies.filter_map(|(file, original)| Some((file, source.resolve(original)?)));
    for (file, content) in own.chain(copies) {
        let path = join(&application.origin, file);
        let mut places =
            std::iter::successors(Some(path.as_str()), |it| Some(split(it).0).filter(|it| !it.is_empty()));
        // Skip unreadable files: the image may have been built for another user.
        if !places.any(|place| source.has(place))
            && source.resolve(&path).is_none()
            && let Ok(content) = fs::read(content)
        {
            write_below(source.root(), &path, &content)?;
        }
    }
    Ok(())
}

/// Rewrites the paths in a variable's value from the application's directory to the commit at `root`. Paths of
/// installed packages are unchanged.
pub(crate) fn redirect(image: &Image, value: &str, root: &Path) -> String {
    let Some(Application { directory, origin, .. }) = &image.application else { return value.to_owned() };
    let redirect_part = |part: &str| {
        // A URL such as sqlite:////app/data has extra slashes before its path.
        let start = part.len() - part.trim_start_matches('/').len();
        let (slashes, path) = part.split_at(start.saturating_sub(1));
        let inside = Path::new(path).strip_prefix(directory).ok().and_then(Path::to_str);
        match inside.filter(|_| !Path::new(path).ancestors().any(holds_packages)) {
            Some(inside) => format!("{slashes}{}", join(&root.to_string_lossy(), &join(origin, inside))),
            None => part.to_owned(),
        }
    };
    value.split(':').map(redirect_part).collect::<Vec<_>>().join(":")
}

fn holds_packages(directory: &Path) -> bool {
    PACKAGE_DIRECTORIES.iter().any(|name| directory.ends_with(name)) || directory.join("pyvenv.cfg").exists()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(source: &[&str], files: &[&str], hint: &str) -> Option<(String, String, Vec<String>)> {
        let parent = tempfile::tempdir().unwrap();
        let root = parent.path().canonicalize().unwrap();
        for file in files {
            write_below(&root, file, file.as_bytes()).unwrap();
        }
        let source = source.iter().map(|path| ((*path).to_owned(), digest(b""))).collect();
        let found = Application::find(&source, &[root.join(hint)])?;
        Some((
            found.directory.strip_prefix(&root).unwrap().display().to_string(),
            found.origin,
            found.extra_files,
        ))
    }

    #[test]
    fn a_service_of_a_larger_repository_is_found_from_one_of_its_frames() {
        let source =
            ["README.md", "services/cart/main.py", "services/cart/shop/total.py", "services/mail/main.py"];
        let files = [
            "srv/app/main.py",
            "srv/app/shop/total.py",
            "srv/app/shop/cart_pb2.py",
            "srv/app/shop/fast.so",
            "srv/app/.venv/pyvenv.cfg",
            "srv/app/build/shop/total.py",
        ];
        let expected = ("srv/app".into(), "services/cart".into(), vec!["shop/cart_pb2.py".into()]);
        assert_eq!(find(&source, &files, "srv/app/shop/total.py"), Some(expected));
    }

    #[test]
    fn compiled_typescript_and_installed_packages_are_not_extra_files() {
        let files = ["app/package.json", "app/lib/main.js", "app/node_modules/a/a.json", "app/local.json"];
        let found = find(&["package.json", "src/main.ts"], &files, "app").unwrap();
        assert_eq!(found, ("app".into(), String::new(), vec!["local.json".into()]));
        let installed = "venv/site-packages/shop/total.py";
        assert_eq!(find(&["shop/total.py"], &[installed], installed), None);
    }

    #[test]
    fn a_copy_comes_from_the_file_whose_path_is_most_alike() {
        let alike = ["libs/common/__init__.py", "libs/mail/__init__.py"];
        assert_eq!(original_of("common/__init__.py", &alike, true), Some(alike[0]));
        assert_eq!(original_of("generated/__init__.py", &alike, true), None);
        assert_eq!(original_of("settings.json", &["deploy/live.json"], false), Some("deploy/live.json"));
    }

    #[test]
    fn paths_in_variables_are_redirected_to_the_commit() {
        let (extra_files, copies) = Default::default();
        let application =
            Application { directory: "/srv/app".into(), origin: "cart".into(), extra_files, copies };
        let image = Image { application: Some(application), readable: Vec::new() };
        for (value, expected) in [
            ("/srv/app", "/commit/cart"),
            ("/srv/app/rates.json:/srv/apples", "/commit/cart/rates.json:/srv/apples"),
            ("sqlite:////srv/app/a.db", "sqlite:////commit/cart/a.db"),
            ("/srv/app/node_modules/a", "/srv/app/node_modules/a"),
            ("http://shop:80//", "http://shop:80//"),
        ] {
            assert_eq!(redirect(&image, value, Path::new("/commit")), expected);
        }
    }

    #[test]
    fn the_application_directory_is_hidden_and_its_siblings_are_readable() {
        let parent = tempfile::tempdir().unwrap();
        let at = |path: &str| parent.path().join(path);
        for file in ["opt/a", "srv/app/a", "srv/data/a"] {
            write_below(parent.path(), file, b"").unwrap();
        }
        std::os::unix::fs::symlink(at("srv/app"), at("current")).unwrap();
        assert_eq!(readable_paths(parent.path(), &[at("srv/app")]), [at("opt"), at("srv/data")]);
    }
}
