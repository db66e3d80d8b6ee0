//! The text of the repository's files, and the little that ranking must know of their structure.

use std::collections::{HashMap, HashSet};

use super::Place;
use super::stack::MAX_LINES_BEFORE;
use super::statement::{Statement, is_header, is_name, short_name, tokens};

/// How far above a frame its function's header is looked for.
const MAX_FUNCTION_LINES: u32 = 2000;
const HASH_COMMENT_ENDINGS: [&str; 4] = [".py", ".pyx", ".rb", ".sh"];
const TAB_WIDTH: usize = 8;

#[derive(Debug, Default)]
pub struct Sources {
    files: HashMap<String, Vec<Line>>,
    globals: HashSet<String>,
}

#[derive(Debug)]
struct Line {
    text: String,
    /// The text without comments and without the contents of strings.
    code: String,
}

impl Sources {
    pub fn insert(&mut self, path: &str, content: &str) {
        let hash_comments = HASH_COMMENT_ENDINGS.iter().any(|ending| path.ends_with(ending));
        let mut closer = None;
        let lines: Vec<Line> = content
            .trim_start_matches('\u{feff}')
            .lines()
            .map(|text| Line { text: text.to_owned(), code: strip(text, hash_comments, &mut closer) })
            .collect();
        self.globals.extend(lines.iter().filter_map(|line| declared_global(&line.code)).map(str::to_owned));
        self.files.insert(path.to_owned(), lines);
    }

    /// A line as its author wrote it.
    pub fn text(&self, place: &Place) -> Option<&str> {
        self.line(&place.file, place.line).map(|line| line.text.as_str())
    }

    pub(super) fn code(&self, place: &Place) -> Option<&str> {
        self.line(&place.file, place.line).map(|line| line.code.as_str())
    }

    pub(super) fn is_global(&self, name: &str) -> bool {
        self.globals.contains(name)
    }

    /// The first line after the header of the frame's function. Without the source, a few lines up.
    pub(super) fn function_start(&self, frame: &Place) -> u32 {
        let Some(own) = self.code(frame) else { return frame.line.saturating_sub(MAX_LINES_BEFORE as u32) };
        let function = short_name(&frame.function);
        let lowest = frame.line.saturating_sub(MAX_FUNCTION_LINES).max(1);
        let is_boundary = |code: &str| {
            let tokens = tokens(code);
            // Labels and preprocessor lines start in the first column without ending a function.
            let is_margin_note = matches!(tokens[..], [] | ["#", ..] | [_, ":", ..]);
            let is_outer = indentation(code) < indentation(own) && !is_margin_note;
            // A script's top level has no header, and starts after the last indented block.
            let is_other_block = indentation(own) == 0 && indentation(code) > 0 && !is_margin_note;
            is_other_block || (is_outer && (indentation(code) == 0 || is_header(&tokens, function)))
        };
        let boundary = (lowest..frame.line)
            .rev()
            .find(|&number| self.line(&frame.file, number).is_some_and(|line| is_boundary(&line.code)));
        boundary.map_or(lowest, |number| number + 1)
    }

    /// The lines with logic just above a frame's line in its function, nearest first.
    pub(super) fn lines_leading_to(&self, frame: &Place) -> Vec<Place> {
        let has_logic = |place: &Place| {
            self.code(place).is_some_and(|code| Statement::parse(code, &place.function).has_logic)
        };
        let above =
            (self.function_start(frame)..frame.line).rev().map(|line| Place { line, ..frame.clone() });
        above.filter(has_logic).take(MAX_LINES_BEFORE).collect()
    }

    fn line(&self, file: &str, number: u32) -> Option<&Line> {
        self.files.get(file)?.get((number as usize).checked_sub(1)?)
    }
}

fn indentation(code: &str) -> usize {
    let blanks = code.chars().take_while(|character| character.is_whitespace());
    blanks.map(|blank| if blank == '\t' { TAB_WIDTH } else { 1 }).sum()
}

/// The variable that a line declares in the first column, as in `static int depth = 0;`.
fn declared_global(code: &str) -> Option<&str> {
    if !code.starts_with(|first: char| first.is_alphabetic() || first == '_') {
        return None;
    }
    let tokens = tokens(code);
    let end = tokens.iter().position(|token| matches!(*token, "=" | ";" | "[" | "(" | "{"))?;
    let name = tokens[..end].last().copied().filter(|name| is_name(name))?;
    (!matches!(tokens[end], "(" | "{") && !matches!(tokens[0], "typedef" | "import" | "package"))
        .then_some(name)
}

/// Blanks out comments and the contents of strings. `closer` is what ends the comment or long
/// string that is open, and carries over from line to line.
fn strip(text: &str, hash_comments: bool, closer: &mut Option<&'static str>) -> String {
    let (line_comment, spans): (&str, &[(&str, &'static str)]) = if hash_comments {
        ("#", &[("\"\"\"", "\"\"\""), ("'''", "'''"), ("\"", "\""), ("'", "'")])
    } else {
        ("//", &[("/*", "*/"), ("\"\"\"", "\"\"\""), ("\"", "\""), ("'", "'")])
    };
    let mut code = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        let mut kept = ' ';
        match *closer {
            Some(end) if rest.starts_with(end) => (length, *closer) = (end.len(), None),
            Some(end) if first == '\\' && end != "*/" => {
                length += rest[1..].chars().next().map_or(0, char::len_utf8)
            }
            Some(_) => {}
            None if rest.starts_with(line_comment) => break,
            None => match spans.iter().find(|(start, _)| rest.starts_with(start)) {
                Some(&(start, end)) => (length, *closer) = (start.len(), Some(end)),
                None => kept = first,
            },
        }
        code.push(kept);
        rest = &rest[length..];
    }
    // A lone quote, such as a digit separator's, must not swallow the rest of the file.
    closer.take_if(|end| end.len() == 1);
    code
}
