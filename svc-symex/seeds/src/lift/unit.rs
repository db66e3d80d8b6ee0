//! One rewritten test file: decides which of its items to keep, and generates the driver's source.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::ops::Range;

use inquest_manifest::split;
use inquest_symex_search::Input;

use super::items::{self, Entry, FUZZ_SETUP, InputKind, Item};
use super::rewrite::Edit;
use super::syntax::Syntax;

/// The virtual directory of a unit's source, as stack traces and compiler messages show it.
pub const DIRECTORY: &str = "/inquest-driver";
/// The exit status of a driver that has no entry with the requested name.
pub const NO_SUCH_ENTRY: i32 = 77;
const PRELUDE: &str = include_str!("prelude.h");
const MAX_ENTRIES: usize = 48;
/// A fuzz target was written for a search, so it counts almost as much as a call of the report's outermost function.
const FUZZ_TARGET_SCORE: f64 = 0.75;

/// One source file, rewritten.
#[derive(Clone)]
pub struct Unit {
    /// The file's path in the repository.
    pub origin: String,
    text: String,
    items: Vec<Item>,
    /// Whether the text is a complete program from [`Unit::program_for`].
    is_finished: bool,
    /// Whether to catch exceptions. A library rejects input by throwing, so this is true unless the report is of an
    /// uncaught exception.
    pub(super) catches_exceptions: bool,
}

impl Unit {
    /// Wraps a program that [`Unit::program_for`] generated at another commit. Only its directives and declarations can
    /// be dropped.
    pub fn from_program(origin: &str, source: &str) -> Self {
        let syntax = Syntax::new(origin, source);
        let items = syntax
            .spans
            .iter()
            .filter(|span| span.function.is_none())
            .map(|it| Item::new(&syntax, it))
            .collect();
        Self {
            origin: origin.to_owned(),
            text: source.to_owned(),
            items,
            is_finished: true,
            catches_exceptions: true,
        }
    }

    /// Rewrites a file. Keeps the entries that use the most wanted functions, directly or through helpers.
    pub(super) fn lifted(path: &str, text: String, number: usize, weights: &HashMap<&str, f64>) -> Self {
        let mut items = items::read(&Syntax::new(path, &text), &sanitized_path(path), number);
        let helpers = items.iter().filter(|item| item.entry.is_none());
        let helpers: HashMap<_, _> =
            helpers.filter_map(|it| Some((it.name.clone()?, it.mentions.clone()))).collect();
        for Item { entry, mentions, .. } in &mut items {
            let Some(entry) = entry else { continue };
            let called = mentions.iter().filter_map(|name| helpers.get(name)).flatten();
            let reached: HashSet<&String> = mentions.iter().chain(called).collect();
            let mut scores: Vec<f64> =
                reached.iter().filter_map(|name| weights.get(name.as_str()).copied()).collect();
            scores.extend((entry.input_kind == InputKind::Bytes).then_some(FUZZ_TARGET_SCORE));
            // A fixed order of summing keeps a search repeatable.
            scores.sort_by(f64::total_cmp);
            entry.score = scores.iter().sum();
        }
        let mut ranked: Vec<&mut Option<Entry>> =
            items.iter_mut().map(|it| &mut it.entry).filter(|it| it.is_some()).collect();
        let rank = |entry: &Option<Entry>| {
            entry.as_ref().map_or(0.0, |it| it.score + f64::from(!it.parameters.is_empty()) / 100.0)
        };
        ranked.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
        ranked.into_iter().skip(MAX_ENTRIES).for_each(|entry| *entry = None);
        Self { origin: path.to_owned(), text, items, is_finished: false, catches_exceptions: true }
    }

    /// The unit's relevance to the report: the score of its best entry, with the number of relevant entries as a
    /// tiebreaker.
    pub(super) fn relevance(&self) -> f64 {
        let best = self.entries().map(|entry| entry.score).fold(0.0, f64::max);
        best + (self.entries().filter(|entry| entry.score > 0.0).count() as f64).ln_1p() / 8.0
    }

    /// Whether anything is left to run after dropping the code that the compiler rejected.
    pub fn is_usable(&self) -> bool {
        self.is_finished || self.entries().next().is_some()
    }

    /// The unit's path in compiler messages.
    pub fn path(&self) -> String {
        format!("{DIRECTORY}/driver-{}", sanitized_path(split(&self.origin).1))
    }

    /// The paths in the unit's `#include` directives.
    pub fn includes(&self) -> impl Iterator<Item = &str> {
        let texts =
            self.items.iter().filter(|item| !item.is_dropped).map(|item| &self.text[item.bytes.clone()]);
        texts
            .filter(|text| text.trim_start().starts_with('#'))
            .filter_map(|text| text.split(['"', '<', '>']).nth(1))
    }

    /// The inputs with which each entry behaves like its original test.
    pub fn commands(&self) -> Vec<Input> {
        const FILE: &str = "input";
        let mut commands = Vec::new();
        for entry in self.entries() {
            let files = entry.parameters.iter().map(|it| (it.name.clone(), it.original.clone()));
            let mut input = Input::new(vec![entry.name.clone().into()], Vec::new(), files);
            input.stdin.extend((entry.input_kind != InputKind::Literals).then_some(b'\n'));
            commands.push(input.clone());
            if entry.input_kind == InputKind::Arguments {
                input.args.push(FILE.into());
                let content = std::mem::take(&mut input.stdin);
                input.set_file(FILE, content);
                commands.push(input);
            }
        }
        commands
    }

    /// Generates the driver's source. It defines `function`, which has `main`'s parameters and runs the entry that the
    /// first argument names.
    pub fn source(&self, function: &str) -> String {
        let (mut source, mut at) = (self.preamble(), 0);
        for (item, is_needed) in self.items.iter().zip(self.needed()) {
            let lifted = item.entry.iter().flat_map(|entry| &entry.parameters).flat_map(|it| &it.edits);
            let lifted = lifted.chain(item.entry.iter().map(|entry| &entry.definition));
            let blank = Edit { bytes: item.bytes.clone(), text: String::new() };
            let mut edits: Vec<&Edit> =
                if is_needed { item.edits.iter().chain(lifted).collect() } else { vec![&blank] };
            edits.sort_by_key(|edit| (edit.bytes.start, edit.bytes.end));
            for Edit { bytes, text } in edits {
                let Some(before) = self.text.get(at..bytes.start) else { continue };
                // Every line keeps its number.
                let lost_lines = line_feeds(&self.text[bytes.clone()]).saturating_sub(line_feeds(text));
                source.extend([before, text, &"\n".repeat(lost_lines)]);
                at = bytes.end;
            }
        }
        source += &self.text[at..];
        if !self.is_finished {
            self.entries().for_each(|entry| source += &format!("\nINQUEST_ENTRY({});", entry.function));
            let linkage = if function == "main" { "" } else { "INQUEST_LINKAGE " };
            let _ = writeln!(source, "\n\n{linkage}int {function}(int argc, char **argv) {{");
            for Entry { name, function, .. } in self.entries() {
                let _ = writeln!(
                    source,
                    "    if (argc > 1 && strcmp(argv[1], \"{name}\") == 0) return {function}(argc, argv), 0;"
                );
            }
            let _ = writeln!(source, "    return {NO_SUCH_ENTRY};\n}}");
        }
        source
    }

    /// Generates a complete program with only the entry that `input` names. Returns `None` if this unit has no such
    /// entry.
    ///
    /// `stack` has the lines of [`Unit::source`] at which the input crashes, innermost first. The test ends after the
    /// crashing statement, because at a commit where that statement does not crash, the rest of the test could misuse
    /// its result.
    pub fn program_for(&self, input: &Input, stack: &[usize]) -> Option<String> {
        let (mut unit, lines) = (self.clone(), self.bytes_of(stack));
        for item in &mut unit.items {
            item.entry.take_if(|entry| input.args.first().is_none_or(|name| name != entry.name.as_bytes()));
            let line = lines.iter().find(|line| item.bytes.contains(&line.start));
            let ends = item.entry.iter().flat_map(|entry| &entry.statement_ends);
            // If the line has several statements, any of them may have crashed.
            let end = line.and_then(|line| {
                ends.clone()
                    .rfind(|end| line.contains(end))
                    .or_else(|| ends.clone().find(|end| **end >= line.end))
            });
            if let Some(&end) = end {
                let rest = end..item.bytes.end - 1;
                let can_remove = !self.text[rest.clone()].contains('#') && !item.mentions.contains("goto");
                item.edits.push(Edit {
                    bytes: if can_remove { rest } else { end..end },
                    text: " exit(0); ".to_owned(),
                });
            }
        }
        unit.is_usable().then(|| unit.source("main"))
    }

    /// Drops the code that the compiler rejected on these lines of [`Unit::source`]. Returns whether anything changed.
    pub fn drop_rejected_lines(&mut self, lines: &[usize]) -> bool {
        let rejected = self.bytes_of(lines);
        let is_rejected = |bytes: &Range<usize>| {
            rejected.iter().any(|line| line.start < bytes.end && bytes.start < line.end)
        };
        let mut has_changed = false;
        for item in self.items.iter_mut().filter(|item| !item.is_dropped && is_rejected(&item.bytes)) {
            item.drop_rejected(is_rejected);
            has_changed = true;
        }
        self.drop_dependants();
        has_changed
    }

    /// Drops the functions that use a name which the linker did not find. Returns whether there were any.
    pub fn drop_users_of(&mut self, name: &str) -> bool {
        let has_changed = self.drop_users(&HashSet::from([name.to_owned()]));
        self.drop_dependants();
        has_changed
    }

    /// The bytes of the original text that these lines of [`Unit::source`] come from.
    fn bytes_of(&self, lines: &[usize]) -> Vec<Range<usize>> {
        let offset = line_feeds(&self.preamble());
        let starts: Vec<usize> =
            [0].into_iter().chain(self.text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let bytes_of = |line: &usize| {
            let index = line.checked_sub(offset + 1)?;
            Some(*starts.get(index)?..starts.get(index + 1).copied().unwrap_or(self.text.len()))
        };
        lines.iter().filter_map(bytes_of).collect()
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.items.iter().filter(|item| !item.is_dropped).filter_map(|item| item.entry.as_ref())
    }

    fn drop_dependants(&mut self) {
        let lost = |items: &[Item]| {
            items.iter().filter(|it| it.is_dropped).filter_map(|it| it.name.clone()).collect()
        };
        while self.drop_users(&lost(&self.items)) {}
    }

    fn drop_users(&mut self, names: &HashSet<String>) -> bool {
        let left = self.items.iter_mut().filter(|item| !item.is_dropped && item.name.is_some());
        let users: Vec<&mut Item> = left.filter(|item| !item.mentions.is_disjoint(names)).collect();
        let has_users = !users.is_empty();
        users.into_iter().for_each(|item| item.is_dropped = true);
        has_users
    }

    fn preamble(&self) -> String {
        let caught = if self.catches_exceptions { "..." } else { "inquest_sink" };
        match self.is_finished {
            true => String::new(),
            false => format!("#line 2 \"{}\"\n{PRELUDE}#define INQUEST_CAUGHT {caught}\n\n", self.path()),
        }
    }

    /// For each item, whether to keep it. A function is kept if it is an entry, or if a kept item refers to it.
    fn needed(&self) -> Vec<bool> {
        let mut needed = vec![false; self.items.len()];
        let is_root =
            |item: &Item| item.name.as_deref().is_none_or(|it| it == FUZZ_SETUP) || item.entry.is_some();
        let mut pending: Vec<usize> = (0..self.items.len()).filter(|it| is_root(&self.items[*it])).collect();
        while let Some(index) = pending.pop() {
            let item = &self.items[index];
            if !item.is_dropped && !std::mem::replace(&mut needed[index], true) {
                let is_named =
                    |it: &usize| self.items[*it].name.as_ref().is_some_and(|it| item.mentions.contains(it));
                pending.extend((0..self.items.len()).filter(is_named));
            }
        }
        needed
    }
}

fn line_feeds(text: &str) -> usize {
    text.matches('\n').count()
}

/// Replaces the characters of a path that might need escaping in a C string.
fn sanitized_path(path: &str) -> String {
    path.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"/._-+".contains(letter), "_")
}
