//! Holds the repository's source files, and answers questions about their lines and functions.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::OnceLock;

use inquest_source::{ParsedFile, Statement};

use crate::Location;

/// How many lines above a frame count as leading up to it.
pub(super) const MAX_LINES_BEFORE: usize = 12;
/// How many lines above a frame are searched for the lines that lead up to it.
const MAX_FUNCTION_LINES: u32 = 2000;

#[derive(Debug, Default)]
pub struct Sources {
    files: HashMap<String, File>,
    globals: HashSet<String>,
}

#[derive(Debug)]
struct File {
    text: String,
    /// The byte range of each line, without its line break.
    lines: Vec<Range<usize>>,
    /// Most files hold no candidate, so a file is parsed when it is first needed.
    parsed: OnceLock<ParsedFile>,
}

impl Sources {
    pub fn insert(&mut self, path: &str, text: &str) {
        let mut end = 0;
        let lines = text.split_inclusive('\n').map(|line| {
            let start = end;
            end += line.len();
            start..start + line.trim_end_matches(['\n', '\r']).len()
        });
        self.globals.extend(inquest_source::globals(path, text).into_iter().map(str::to_owned));
        self.files.insert(
            path.to_owned(),
            File { text: text.to_owned(), lines: lines.collect(), parsed: OnceLock::new() },
        );
    }

    /// The source text of a line.
    pub fn text(&self, location: &Location) -> Option<&str> {
        let (file, index) = self.find(location)?;
        Some(&file.text[file.lines[index].clone()])
    }

    /// The parsed statement on a line, if its source is available.
    pub(super) fn statement(&self, location: &Location) -> Option<Statement<'_>> {
        self.parsed(location).map(|(parsed, index)| parsed.statement(index))
    }

    pub(super) fn is_global(&self, name: &str) -> bool {
        self.globals.contains(name)
    }

    /// The first line of the body of the frame's function. Without the source, a line shortly above the frame is used.
    pub(super) fn function_start(&self, frame: &Location) -> u32 {
        let Some((parsed, index)) = self.parsed(frame) else {
            return frame.line.saturating_sub(MAX_LINES_BEFORE as u32);
        };
        // A closure uses the values of the function around it, so the lines above it count too.
        let named = parsed.functions_at(index).find(|function| !function.name.is_empty());
        let start = match named.or_else(|| parsed.functions_at(index).last()) {
            Some(function) => function.body_line,
            // A script's top level starts after the last function above it.
            None => {
                let above =
                    parsed.functions().iter().filter(|it| !it.name.is_empty() && it.lines.end <= index);
                above.map(|function| function.lines.end).max().unwrap_or(0)
            }
        };
        (start as u32 + 1).max(frame.line.saturating_sub(MAX_FUNCTION_LINES))
    }

    /// The innermost named function whose body holds a line: its name and its first line.
    pub(super) fn function_around(&self, location: &Location) -> Option<(&str, usize)> {
        let (parsed, index) = self.parsed(location)?;
        let function = parsed.functions_at(index).find(|it| !it.name.is_empty() && it.body_line <= index)?;
        Some((&function.name, function.lines.start))
    }

    /// The lines with logic just above a frame's line in its function, nearest first.
    pub(super) fn lines_leading_to(&self, frame: &Location) -> Vec<Location> {
        let has_logic =
            |location: &Location| self.statement(location).is_some_and(|statement| statement.has_logic);
        let above =
            (self.function_start(frame)..frame.line).rev().map(|line| Location { line, ..frame.clone() });
        above.filter(has_logic).take(MAX_LINES_BEFORE).collect()
    }

    /// Returns a location's file, and the index of its line.
    fn find(&self, location: &Location) -> Option<(&File, usize)> {
        let (file, index) = (self.files.get(&location.file)?, (location.line as usize).checked_sub(1)?);
        (index < file.lines.len()).then_some((file, index))
    }

    fn parsed(&self, location: &Location) -> Option<(&ParsedFile, usize)> {
        let (file, index) = self.find(location)?;
        Some((file.parsed.get_or_init(|| ParsedFile::new(&location.file, &file.text)), index))
    }
}
