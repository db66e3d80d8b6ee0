//! Holds the files of a repository that may show what input its program accepts.

use std::collections::BTreeMap;

use inquest_manifest::{is_c_source, split};
use inquest_symex_search::extension;

const MAX_FILE_BYTES: u64 = 1 << 20;
/// The total size allowed for other files (first) and for tests and examples (second). The limits are separate so that
/// neither group can crowd out the other.
const BYTE_LIMITS: [usize; 2] = [8 << 20, 32 << 20];
const MAX_FILES: usize = 50_000;
/// Path fragments that mark a file or program as a test, example or benchmark.
const AUXILIARY: [&str; 10] =
    ["bench", "check", "corpus", "demo", "example", "fixture", "fuzz", "regress", "sample", "test"];
/// Directories of third-party code, whose examples are for other programs.
const VENDORED: [&str; 9] = [
    "3rdparty",
    "external",
    "gmock",
    "googletest",
    "gtest",
    "node_modules",
    "third_party",
    "unity",
    "vendor",
];

/// File contents by path relative to the repository's root, limited in number and size.
#[derive(Default)]
pub struct Files {
    contents: BTreeMap<String, Vec<u8>>,
    used: [usize; 2],
}

/// Whether a path belongs to a project's tests, examples or benchmarks.
pub fn is_auxiliary(path: &str) -> bool {
    let path = path.to_lowercase();
    path.starts_with("t/") || path.starts_with("spec/") || AUXILIARY.iter().any(|word| path.contains(word))
}

/// Whether a file is C or C++, or one of their headers.
pub fn is_native_code(path: &str) -> bool {
    is_c_source(path) || matches!(extension(path), Some("h" | "hh" | "hpp" | "hxx" | "inl"))
}

impl Files {
    /// Whether a file is worth reading, and there is room for it.
    pub fn accepts(&self, path: &str, bytes: u64) -> bool {
        let group = usize::from(is_auxiliary(path));
        // A directory's name may end with a version.
        let is_foreign =
            |part: &str| part.starts_with('.') || VENDORED.contains(&part.split('-').next().unwrap_or(part));
        (1..=MAX_FILE_BYTES).contains(&bytes)
            && self.contents.len() < MAX_FILES
            && self.used[group] + bytes as usize <= BYTE_LIMITS[group]
            && !split(path).0.split('/').any(is_foreign)
    }

    pub fn add(&mut self, path: &str, content: Vec<u8>) {
        self.used[usize::from(is_auxiliary(path))] += content.len();
        self.contents.insert(path.to_owned(), content);
    }

    pub(crate) fn get(&self, path: &str) -> Option<&[u8]> {
        self.contents.get(path).map(Vec::as_slice)
    }

    /// Returns all files, with tests and examples first.
    pub(crate) fn all(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let of_group = |group| self.contents.iter().filter(move |(path, _)| is_auxiliary(path) == group);
        of_group(true).chain(of_group(false)).map(|(path, content)| (path.as_str(), content.as_slice()))
    }

    /// The files that are not binary.
    pub(crate) fn texts(&self) -> impl Iterator<Item = (&str, String)> {
        self.all().filter_map(|(path, content)| Some((path, text_of(content)?)))
    }
}

/// Decodes a file to text with Unix line endings. Returns `None` for a binary file.
pub(crate) fn text_of(content: &[u8]) -> Option<String> {
    let text = (!content.contains(&0)).then(|| inquest_text::decode(content))?;
    Some(text.replace("\r\n", "\n"))
}

pub(crate) fn is_shell_script(path: &str, text: &str) -> bool {
    let first_line = text.lines().next().unwrap_or_default();
    let is_shell = |word: &str| matches!(word, "sh" | "bash" | "dash" | "ksh" | "zsh" | "atf-sh");
    matches!(extension(path), Some("sh" | "bash" | "bats"))
        || (first_line.starts_with("#!") && first_line.split(['/', ' ']).any(is_shell))
        // Old test suites omit the `#!` line and begin with a shell command.
        || (is_auxiliary(path) && first_line.starts_with("echo "))
}
