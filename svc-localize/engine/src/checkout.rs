//! The source files that spectra speak of, in a folder on this machine.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use inquest_stacktrace::{PathIndex, decode};
use walkdir::{DirEntry, WalkDir};

use crate::Spectra;

/// Keeps the search short in a folder that is no checkout.
const MAX_ENTRIES: usize = 200_000;
const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_LINE_BYTES: usize = 300;
const FOREIGN_FOLDERS: [&str; 4] = ["node_modules", "site-packages", "target", "__pycache__"];

pub struct Checkout {
    root: PathBuf,
    index: OnceCell<PathIndex>,
}

impl Checkout {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), index: OnceCell::new() }
    }

    /// The text of a file below the root. Spectra may come from anywhere, so no path leads out of it.
    pub fn read(&self, file: &str) -> Option<String> {
        let is_below = Path::new(file).components().all(|part| matches!(part, Component::Normal(_)));
        let path = self.root.join(file);
        fs::metadata(&path).ok().filter(|it| is_below && it.is_file() && it.len() <= MAX_FILE_BYTES)?;
        Some(decode(&fs::read(path).ok()?).into_owned())
    }

    /// Gives each line whose file is here its text, that file's path from the root, and its function.
    pub fn describe(&self, spectra: &mut Spectra) {
        let mut by_file: HashMap<String, Vec<u32>> = HashMap::new();
        let elements: Vec<u32> = spectra.elements().collect();
        let file = |element: u32| &spectra.places()[element as usize].file;
        for run in elements.chunk_by(|&a, &b| file(a) == file(b)).filter(|run| !file(run[0]).is_empty()) {
            by_file.entry(file(run[0]).clone()).or_default().extend(run);
        }
        for (file, elements) in by_file {
            let Some((path, text)) = self.find(&file) else { continue };
            let lines: Vec<&str> = text.lines().collect();
            let functions = functions(&path, &lines);
            for element in elements {
                let mut place = spectra.places()[element as usize].clone();
                let index = (place.line as usize).wrapping_sub(1);
                let source = lines.get(index).map_or("", |line| line.trim());
                place.file.clone_from(&path);
                if let Some(function) = functions.get(index).filter(|_| place.function.is_empty()) {
                    place.function.clone_from(function);
                }
                spectra.describe(element, place, &source[..source.floor_char_boundary(MAX_LINE_BYTES)]);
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
            entry.depth() == 0 || !(name.starts_with('.') || FOREIGN_FOLDERS.contains(&&*name))
        };
        let entries = WalkDir::new(&self.root).same_file_system(true).into_iter().filter_entry(is_own);
        let files = entries.take(MAX_ENTRIES).flatten().filter(|entry| entry.file_type().is_file());
        PathIndex::new(
            files.filter_map(|file| Some(file.path().strip_prefix(&self.root).ok()?.to_str()?.to_owned())),
        )
    }
}

/// Each line's function, for the languages whose coverage files name none.
fn functions(path: &str, lines: &[&str]) -> Vec<String> {
    match path.rsplit_once('.').map(|(_, ending)| ending) {
        Some("py") => python_functions(lines),
        Some("go") => go_functions(lines),
        _ => Vec::new(),
    }
}

fn python_functions(lines: &[&str]) -> Vec<String> {
    // The classes and functions around the line, each with its indentation and whether it is a function.
    let mut around: Vec<(usize, &str, bool)> = Vec::new();
    let mut functions = Vec::new();
    for line in lines {
        let code = line.trim_start();
        let depth = line.len() - code.len();
        if !code.is_empty() && !code.starts_with(['#', ')']) {
            around.retain(|(outer, ..)| *outer < depth);
        }
        let names =
            around.iter().rposition(|(.., is_function)| *is_function).map_or(&[][..], |at| &around[..=at]);
        functions.push(names.iter().map(|(_, name, _)| *name).collect::<Vec<_>>().join("."));
        if let Some((keyword @ ("def" | "class"), rest)) = code.trim_start_matches("async ").split_once(' ') {
            around.push((depth, first_name(rest), keyword == "def"));
        }
    }
    functions
}

fn go_functions(lines: &[&str]) -> Vec<String> {
    let mut current = String::new();
    let function_of = |line: &&str| {
        if let Some(rest) = line.strip_prefix("func ") {
            current = match rest.strip_prefix('(').and_then(|rest| rest.split_once(')')) {
                Some((receiver, rest)) => {
                    let owner = receiver.split('[').next().and_then(|it| it.rsplit([' ', '*']).next());
                    format!("{}.{}", owner.unwrap_or_default(), first_name(rest))
                }
                None => first_name(rest).to_owned(),
            };
        }
        if line.starts_with('}') { std::mem::take(&mut current) } else { current.clone() }
    };
    lines.iter().map(function_of).collect()
}

fn first_name(text: &str) -> &str {
    text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
}
