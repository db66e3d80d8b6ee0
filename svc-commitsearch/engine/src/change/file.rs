//! Analyses the change to one text file.

use std::collections::HashSet;

use inquest_source::{Action, Construct, Function, Lexed, SyntaxChange};

use super::diff::{Lines, Span};
use super::{ChangedFile, Edit, Message, Role};
use crate::lockfile;
use crate::text::{Field, TermCounter};

/// The most bytes of changed lines that are stored for a normal file, and for a vendored or generated file.
const MAX_FILE_BYTES: usize = 100_000;
const MAX_VENDORED_BYTES: usize = 10_000;
/// The number of context lines on each side of a change: inside a function, and outside any function.
const FUNCTION_CONTEXT_LINES: usize = 40;
const PLAIN_CONTEXT_LINES: usize = 3;
const MAX_CONTEXT_BYTES: usize = 40_000;
const MAX_MESSAGES: usize = 200;
const MAX_SYNTAX_CHANGES: usize = 100;

/// How many more bytes of a commit may be stored as text, and how many may be parsed.
pub(super) struct Budget {
    pub(super) text: usize,
    pub(super) syntax: usize,
}

impl Budget {
    pub(super) const FOR_A_COMMIT: Budget = Budget { text: 1 << 20, syntax: 64 << 10 };
}

impl ChangedFile {
    /// Fills in the file's edits, syntax changes and search terms. `may_be_cosmetic` is false if the file's name or
    /// mode changed.
    pub(super) fn analyse(
        &mut self,
        (old, new): (&Lines, &Lines),
        spans: &[Span],
        may_be_cosmetic: bool,
        budget: &mut Budget,
        terms: &mut TermCounter,
    ) {
        self.added_lines = spans.iter().map(|(_, new)| new.len() as u32).sum();
        self.removed_lines = spans.iter().map(|(old, _)| old.len() as u32).sum();
        self.packages = lockfile::changes(&self.path, old.text, new.text);
        let lexed = Lexed::new(&self.path, new.text);
        let functions = lexed.functions();
        self.record_edits((old, new), spans, &functions, budget);

        let (before, after) = excerpts(&lexed, (old, new), spans);
        let is_same = |old: &[u8], new: &[u8]| inquest_source::is_same_code(&self.path, old, new);
        self.is_cosmetic = may_be_cosmetic
            && is_same(&before, &after)
            && (!inquest_source::has_functions(&self.path) || is_same(old.text, new.text));
        if self.role != Role::Vendored && !self.is_cosmetic {
            // The full path of a key can only be found by parsing the whole file.
            let (before, after) = if inquest_source::has_keys(&self.path) {
                (old.text, new.text)
            } else {
                (&before[..], &after[..])
            };
            match inquest_source::compare(&self.path, before, after, &mut budget.syntax) {
                Some(diff) => {
                    (self.syntax, self.is_cosmetic) = (diff.changes, may_be_cosmetic && diff.is_same)
                }
                None => self.syntax = self.changed_methods(),
            }
            self.record_context(&lexed, new, terms);
        }
        self.count_terms(terms);
        self.syntax.sort_by_key(|change| change.construct);
        self.syntax.truncate(MAX_SYNTAX_CHANGES);
    }

    fn record_edits(
        &mut self,
        (old, new): (&Lines, &Lines),
        spans: &[Span],
        all: &[Function],
        budget: &mut Budget,
    ) {
        let mut left =
            budget.text.min(if self.role == Role::Vendored { MAX_VENDORED_BYTES } else { MAX_FILE_BYTES });
        for (from, to) in spans {
            if left == 0 {
                break;
            }
            let added = new.string(to.clone(), left);
            let removed = old.string(from.clone(), left.saturating_sub(added.len()));
            left = left.saturating_sub(added.len() + removed.len());
            budget.text = budget.text.saturating_sub(added.len() + removed.len());
            // A removal just before or after a function is not inside that function.
            let holds = |function: &&Function| function.lines.start < to.end && to.start < function.lines.end;
            let functions = all.iter().filter(holds).cloned().collect();
            self.edits.push(Edit { old: from.clone(), new: to.clone(), removed, added, functions });
        }
    }

    /// Lists the changed functions using only the lexer. This is the fallback for a file that is not parsed.
    fn changed_methods(&self) -> Vec<SyntaxChange> {
        let mut seen = HashSet::new();
        let all =
            self.edits.iter().flat_map(|edit| edit.functions.iter().map(move |function| (edit, function)));
        all.filter(|(_, function)| seen.insert(function.lines.start))
            .map(|(edit, Function { name, lines })| {
                let is_added =
                    edit.old.is_empty() && edit.new.start <= lines.start && lines.end <= edit.new.end;
                SyntaxChange::new(
                    if is_added { Action::Added } else { Action::Changed },
                    Construct::Method,
                    name,
                    "",
                )
            })
            .collect()
    }

    /// Records the words around each change, and the string literals of the changed functions.
    fn record_context(&mut self, lexed: &Lexed, new: &Lines, terms: &mut TermCounter) {
        let (mut next_line, mut left, mut seen) = (0, MAX_CONTEXT_BYTES, HashSet::new());
        for (number, edit) in self.edits.iter().enumerate() {
            let Edit { new: lines, functions, .. } = edit;
            let reach = if functions.is_empty() { PLAIN_CONTEXT_LINES } else { FUNCTION_CONTEXT_LINES };
            let first = functions.iter().map(|function| function.lines.start).min().unwrap_or(0);
            let last = functions.iter().map(|function| function.lines.end).max().unwrap_or(usize::MAX);
            let next_edit = self.edits.get(number + 1).map_or(usize::MAX, |next| next.new.start);
            let above =
                lines.start.saturating_sub(reach).max(first).max(next_line).min(lines.start)..lines.start;
            let below = lines.end..(lines.end + reach).min(last).min(next_edit).max(lines.end);
            next_line = below.end;
            for text in [above, below].map(|lines| new.string(lines, left)) {
                terms.add(Field::Context, &text);
                left = left.saturating_sub(text.len());
            }
            for function in functions.iter().filter(|function| seen.insert(function.lines.start)) {
                let texts = lexed.messages(new.bytes(function.lines.clone()));
                let messages = texts.map(|text| Message { function: function.name.clone(), text });
                self.messages.extend(messages.take(MAX_MESSAGES.saturating_sub(self.messages.len())));
            }
        }
    }

    fn count_terms(&self, terms: &mut TermCounter) {
        for edit in &self.edits {
            terms.add(Field::Added, &edit.added);
            terms.add(Field::Removed, &edit.removed);
        }
        let functions = self.edits.iter().flat_map(|edit| &edit.functions).map(|function| &function.name);
        let definitions = self.syntax.iter().filter(|change| change.construct.is_definition());
        let packages = self.packages.iter().map(|package| &package.name);
        let scopes = self.syntax.iter().map(|change| &change.scope);
        let names = functions.chain(definitions.map(|change| &change.name)).chain(scopes).chain(packages);
        let names: HashSet<&str> = names.flat_map(|name| name.split('.')).collect();
        names.into_iter().for_each(|name| terms.add(Field::Names, name));
        for change in self.syntax.iter().filter(|change| !change.construct.is_definition()) {
            terms.add(Field::Logic, &change.name);
        }
    }
}

/// Returns the old and the new text without the statements and definitions that no change touches.
fn excerpts(lexed: &Lexed, (old, new): (&Lines, &Lines), spans: &[Span]) -> (Vec<u8>, Vec<u8>) {
    let changed: Vec<_> = spans.iter().map(|(_, new)| new.clone()).collect();
    let is_kept = lexed.lines_around(&changed);
    let (mut before, mut after, mut next) = (Vec::new(), Vec::new(), 0);
    let end = (old.count()..old.count(), new.count()..new.count());
    for (from, to) in spans.iter().chain([&end]) {
        for line in (next..to.start).filter(|&line| is_kept.get(line) == Some(&true)) {
            before.extend_from_slice(new.get(line..line + 1));
            after.extend_from_slice(new.get(line..line + 1));
        }
        before.extend_from_slice(old.get(from.clone()));
        after.extend_from_slice(new.get(to.clone()));
        next = to.end;
    }
    (before, after)
}
