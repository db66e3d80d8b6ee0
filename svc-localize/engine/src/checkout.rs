//! Looks up the source files that spectra refer to in a local directory.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use inquest_source::{Definition, Language, ParsedFile};
use inquest_stacktrace::PathIndex;
use inquest_text::decode;
use walkdir::{DirEntry, WalkDir};

use crate::Spectra;

/// This bounds the search in a directory that is not a checkout.
const MAX_ENTRIES: usize = 200_000;
const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_LINE_BYTES: usize = 300;
const SKIPPED_DIRECTORIES: [&str; 4] = ["node_modules", "site-packages", "target", "__pycache__"];

pub struct Checkout {
    root: PathBuf,
    index: OnceCell<PathIndex>,
}

impl Checkout {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), index: OnceCell::new() }
    }

    /// Reads a file below the root. Spectra are untrusted, so a path that leads out of the root is rejected.
    pub fn read(&self, file: &str) -> Option<String> {
        let is_below = Path::new(file).components().all(|part| matches!(part, Component::Normal(_)));
        let path = self.root.join(file);
        fs::metadata(&path).ok().filter(|it| is_below && it.is_file() && it.len() <= MAX_FILE_BYTES)?;
        Some(decode(&fs::read(path).ok()?).into_owned())
    }

    /// For each line whose file is found, fills in its source text, its path from the root, and its function.
    pub fn describe(&self, spectra: &mut Spectra) {
        let mut by_file: HashMap<String, Vec<u32>> = HashMap::new();
        let elements: Vec<u32> = spectra.elements().collect();
        let file = |element: u32| &spectra.locations()[element as usize].file;
        for run in elements.chunk_by(|&a, &b| file(a) == file(b)).filter(|run| !file(run[0]).is_empty()) {
            by_file.entry(file(run[0]).clone()).or_default().extend(run);
        }
        for (file, elements) in by_file {
            let Some((path, text)) = self.find(&file) else { continue };
            let lines: Vec<&str> = text.lines().collect();
            // The coverage files of these languages name no functions.
            let language =
                Language::of(&path, b"").filter(|it| matches!(it, Language::Python | Language::Go));
            let parsed = OnceCell::new();
            for element in elements {
                let mut location = spectra.locations()[element as usize].clone();
                let index = (location.line as usize).wrapping_sub(1);
                let source = lines.get(index).map_or("", |line| line.trim());
                location.file.clone_from(&path);
                if let Some(language) = language.filter(|_| location.function.is_empty()) {
                    location.function =
                        function_at(parsed.get_or_init(|| ParsedFile::new(&path, &text)), language, index);
                }
                spectra.describe(element, location, &source[..source.floor_char_boundary(MAX_LINE_BYTES)]);
            }
        }
    }

    fn find(&self, file: &str) -> Option<(String, String)> {
        if let Some(text) = self.read(file) {
            return Some((file.to_owned(), text));
        }
        let path = self.index.get_or_init(|| self.walk()).resolve_path(file).unique()?;
        Some((path.to_owned(), self.read(path)?))
    }

    fn walk(&self) -> PathIndex {
        let is_own = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0 || !(name.starts_with('.') || SKIPPED_DIRECTORIES.contains(&&*name))
        };
        let entries = WalkDir::new(&self.root).same_file_system(true).into_iter().filter_entry(is_own);
        let files = entries.take(MAX_ENTRIES).flatten().filter(|entry| entry.file_type().is_file());
        PathIndex::new(
            files.filter_map(|file| Some(file.path().strip_prefix(&self.root).ok()?.to_str()?.to_owned())),
        )
    }
}

/// The qualified name of the function that runs a line, or an empty name for a line at the top level.
fn function_at(file: &ParsedFile, language: Language, line: usize) -> String {
    // Python runs a `def` line in the scope around it.
    let runs_line =
        |it: &&Definition| !it.name.is_empty() && (language != Language::Python || it.body_line <= line);
    file.functions_at(line).find(runs_line).map(Definition::qualified_name).unwrap_or_default()
}
