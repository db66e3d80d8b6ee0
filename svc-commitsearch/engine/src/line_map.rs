//! Maps each line of a file's new version to its origin in the old version. Formatting and comments are ignored.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use gix::diff::blob::{Algorithm, Diff, InternedInput};
use inquest_source::{Source, is_word};

/// The least share of character pairs that two lines must have in common for one to count as an edit of the other.
const EDIT_SIMILARITY: f64 = 0.5;
/// How many lines from its expected position the old version of an edited line is searched for.
const EDIT_SEARCH_LINES: usize = 30;
/// The shortest line that can count as moved. Shorter lines, such as `break;`, are too common.
const MIN_MOVED_BYTES: usize = 8;

/// The origin of every line of the new version.
pub(crate) struct LineMap {
    origins: Vec<Origin>,
    beside_removal: HashSet<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// The line contains no code.
    Blank,
    /// The same code was on these lines of the old version.
    Kept(Range<usize>),
    /// The same code was elsewhere in the old version, on this line.
    Moved(usize),
    Edited(usize),
    Added,
}

impl Origin {
    pub(crate) fn old_lines(&self) -> Range<usize> {
        match self {
            Origin::Kept(lines) => lines.clone(),
            Origin::Moved(line) | Origin::Edited(line) => *line..*line + 1,
            Origin::Blank | Origin::Added => 0..0,
        }
    }
}

impl LineMap {
    pub(crate) fn between(old: &Source, new: &Source) -> LineMap {
        let mut map =
            LineMap { origins: vec![Origin::Blank; new.line_count()], beside_removal: HashSet::new() };
        if old.code() == new.code() {
            map.reflow(old, 0..old.line_count(), new, 0..new.line_count());
            return map;
        }
        // Match unchanged functions first, even if they were reformatted or moved.
        let (mut old_lines, mut new_lines) = (code_lines(old), code_lines(new));
        let (mut old_done, mut new_done) = (vec![false; old.line_count()], vec![false; new.line_count()]);
        let mut by_code: HashMap<&[u8], Range<usize>> = old
            .functions()
            .iter()
            .map(|f| (old.code_of(f.lines.clone()).trim_ascii(), f.lines.clone()))
            .collect();
        for function in new.functions() {
            if let Some(from) = by_code.remove(new.code_of(function.lines.clone()).trim_ascii()) {
                map.reflow(old, from.clone(), new, function.lines.clone());
                old_done[from].fill(true);
                new_done[function.lines.clone()].fill(true);
            }
        }
        old_lines.retain(|&line| !old_done[line]);
        new_lines.retain(|&line| !new_done[line]);
        map.align(old, &old_lines, new, &new_lines);
        map
    }

    pub(crate) fn origin(&self, line: usize) -> &Origin {
        self.origins.get(line).unwrap_or(&Origin::Blank)
    }

    /// Whether code was removed just above or below the line.
    pub(crate) fn is_beside_removal(&self, line: usize) -> bool {
        self.beside_removal.contains(&line)
    }

    /// Matches two ranges that contain the same code with different line breaks.
    fn reflow(&mut self, old: &Source, from: Range<usize>, new: &Source, to: Range<usize>) {
        if from.is_empty() || to.is_empty() {
            return;
        }
        // A leading separator depends on the code before the range, so align the ranges at their ends.
        let (old_end, new_end) = (old.span(from.end - 1).end, new.span(to.end - 1).end);
        for line in to.filter(|&line| !new.line(line).is_empty()) {
            let span = new.span(line);
            let old_line = |offset: usize| {
                old.line_at(old_end.saturating_sub(new_end - offset)).clamp(from.start, from.end - 1)
            };
            self.origins[line] = Origin::Kept(old_line(span.start)..old_line(span.end - 1) + 1);
        }
    }

    fn align(&mut self, old: &Source, old_lines: &[usize], new: &Source, new_lines: &[usize]) {
        let mut input = InternedInput::default();
        input.update_before(old_lines.iter().map(|&line| old.line(line)));
        input.update_after(new_lines.iter().map(|&line| new.line(line)));
        let mut diff = Diff::compute(Algorithm::Histogram, &input);
        diff.postprocess_no_heuristic(&input);

        let mut kept = (0..old_lines.len()).filter(|&at| !diff.is_removed(at as u32)).map(|at| old_lines[at]);
        for at in (0..new_lines.len()).filter(|&at| !diff.is_added(at as u32)) {
            self.origins[new_lines[at]] =
                kept.next().map_or(Origin::Added, |line| Origin::Kept(line..line + 1));
        }
        let mut removed: HashMap<&[u8], Vec<usize>> = HashMap::new();
        for at in (0..old_lines.len()).filter(|&at| diff.is_removed(at as u32)) {
            removed.entry(old.line(old_lines[at])).or_default().push(old_lines[at]);
        }
        for hunk in diff.hunks() {
            let before = &old_lines[hunk.before.start as usize..hunk.before.end as usize];
            let (start, end) = (hunk.after.start as usize, hunk.after.end as usize);
            let after = &new_lines[start..end];
            match (extent(before), extent(after)) {
                (Some(from), Some(to))
                    if old.code_of(from.clone()).trim_ascii() == new.code_of(to.clone()).trim_ascii() =>
                {
                    self.reflow(old, from, new, to);
                }
                (Some(from), None) => self.mark_removal(old, from, new, new_lines.split_at(start)),
                _ => {
                    for (position, &line) in after.iter().enumerate() {
                        let near = position * before.len() / after.len();
                        self.origins[line] = match removed.get(new.line(line)).map(Vec::as_slice) {
                            Some(&[only]) if new.line(line).len() >= MIN_MOVED_BYTES => Origin::Moved(only),
                            _ if before.len() == 1 && after.len() == 1 => Origin::Edited(before[0]),
                            _ => most_similar(old, before, near, new.line(line))
                                .map_or(Origin::Added, Origin::Edited),
                        };
                    }
                }
            }
        }
    }

    /// Marks the statements on both sides of a removal, because a removed check leaves no line of its own to blame.
    fn mark_removal(&mut self, old: &Source, gone: Range<usize>, new: &Source, sides: (&[usize], &[usize])) {
        if old.functions().iter().any(|function| gone.contains(&function.lines.start)) {
            return;
        }
        let owner = old.function_at(gone.start).map(|function| &function.name);
        let is_statement = |line: &&usize| new.line(**line).iter().any(|&byte| is_word(byte));
        let nearest = [sides.0.iter().rfind(is_statement), sides.1.iter().find(is_statement)];
        let in_owner = |line: &&usize| new.function_at(**line).map(|function| &function.name) == owner;
        self.beside_removal.extend(nearest.into_iter().flatten().filter(in_owner));
    }
}

fn code_lines(source: &Source) -> Vec<usize> {
    (0..source.line_count()).filter(|&line| !source.line(line).is_empty()).collect()
}

fn extent(lines: &[usize]) -> Option<Range<usize>> {
    Some(*lines.first()?..*lines.last()? + 1)
}

fn most_similar(old: &Source, lines: &[usize], near: usize, code: &[u8]) -> Option<usize> {
    let wanted = letter_pairs(code);
    let window = &lines[near.saturating_sub(EDIT_SEARCH_LINES)..lines.len().min(near + EDIT_SEARCH_LINES)];
    let similarity = |line: usize| {
        let pairs = letter_pairs(old.line(line));
        let shared = pairs.iter().filter(|pair| wanted.binary_search(pair).is_ok()).count();
        2.0 * shared as f64 / (pairs.len() + wanted.len()).max(1) as f64
    };
    let scored = window.iter().map(|&line| (similarity(line), line));
    scored
        .filter(|(score, _)| *score >= EDIT_SIMILARITY)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, line)| line)
}

fn letter_pairs(code: &[u8]) -> Vec<u16> {
    let mut pairs: Vec<u16> = code.windows(2).map(|pair| u16::from_be_bytes([pair[0], pair[1]])).collect();
    pairs.sort_unstable();
    pairs.dedup();
    pairs
}
