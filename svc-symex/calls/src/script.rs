//! A script, which is the statements of a test, and the basic edits on it.

use std::collections::BTreeSet;
use std::ops::Range;

use inquest_source::Language;
use inquest_symex_syntax::{ListSpan, Snippet, StatementSpan, ValueKind, ValueSpan};

/// A longer script would make a test that nobody wants to read.
const MAX_BYTES: usize = 48 << 10;
/// The limit on the statements that are copied with a fragment of a script because it depends on them.
const MAX_SLICE_STATEMENTS: usize = 8;

/// The body of a test, without imports. A script is always syntactically valid.
#[derive(Clone, Debug)]
pub struct Script {
    pub text: String,
    pub snippet: Snippet,
    language: Language,
}

/// A byte range of a script's text, and its replacement.
pub(crate) type Change = (Range<usize>, String);

impl Script {
    pub fn parse(language: Language, mut text: String) -> Option<Self> {
        if !text.ends_with('\n') {
            text.push('\n');
        }
        let snippet = (text.len() <= MAX_BYTES).then(|| Snippet::parse(language, &text))??;
        (!snippet.statements.is_empty()).then_some(Self { text, snippet, language })
    }

    pub fn at(&self, bytes: &Range<usize>) -> &str {
        &self.text[bytes.clone()]
    }

    /// The names that the script uses and does not bind.
    pub fn free_names(&self) -> BTreeSet<&str> {
        let bound = self.variables_before(usize::MAX);
        self.snippet.names.iter().map(|name| self.at(name)).filter(|name| !bound.contains(name)).collect()
    }

    /// Applies changes. Returns `None` if they overlap, change nothing, or cause a syntax error.
    pub(crate) fn changed(&self, changes: impl IntoIterator<Item = Change>) -> Option<Self> {
        let mut changes: Vec<Change> = changes.into_iter().collect();
        changes.sort_by_key(|(bytes, _)| (bytes.start, bytes.end));
        let (mut text, mut copied) = (String::new(), 0);
        for (bytes, new) in changes {
            text.extend([self.text.get(copied..bytes.start)?, &new]);
            copied = bytes.end;
        }
        text += self.text.get(copied..)?;
        (text != self.text).then(|| Self::parse(self.language, text))?
    }

    pub(crate) fn replaced(&self, bytes: &Range<usize>, new: &str) -> Option<Self> {
        self.changed([(bytes.clone(), new.to_owned())])
    }

    /// Replaces a string literal with one that a [`Dialect`](crate::Dialect) wrote, without parsing again. Most changes
    /// are of this kind.
    pub(crate) fn with_literal(&self, (bytes, new): Change) -> Option<Self> {
        let text = [&self.text[..bytes.start], &new, &self.text[bytes.end..]].concat();
        let snippet = self.snippet.resized(bytes.end, bytes.start + new.len());
        (text.len() <= MAX_BYTES && text != self.text).then_some(Self {
            text,
            snippet,
            language: self.language,
        })
    }

    /// The statements that the test runs directly, without those inside the functions and classes that it defines.
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = &StatementSpan> + Clone {
        self.snippet.statements.iter().filter(|statement| !statement.is_in_definition)
    }

    /// The innermost step that contains a byte offset.
    pub(crate) fn step_at(&self, at: usize) -> Option<&StatementSpan> {
        self.steps().rfind(|step| step.bytes.contains(&at))
    }

    /// The step on a line of the script, counted from 0.
    pub(crate) fn step_on_line(&self, line: usize) -> Option<&StatementSpan> {
        self.step_at(self.text.split_inclusive('\n').take(line).map(str::len).sum())
    }

    /// The variables that are bound before a byte offset, in the order of their binding.
    pub(crate) fn variables_before(&self, at: usize) -> Vec<&str> {
        let has_bound = |step: &&StatementSpan| {
            step.bytes.end <= at
                || step.body.as_ref().is_some_and(|body| !step.is_definition && body.start <= at)
        };
        self.steps().filter(has_bound).flat_map(|step| &step.binds).map(|name| self.at(name)).collect()
    }

    pub(crate) fn names_in<'s>(
        &'s self,
        bytes: &Range<usize>,
    ) -> impl Iterator<Item = &'s Range<usize>> + use<'s> {
        let bytes = bytes.clone();
        self.snippet.names.iter().filter(move |name| bytes.contains(&name.start))
    }

    /// The replaceable expressions, excluding types.
    pub(crate) fn values(&self) -> Vec<&ValueSpan> {
        self.snippet.values.iter().filter(|value| value.kind != ValueKind::Type).collect()
    }

    pub(crate) fn calls(&self) -> impl Iterator<Item = (&str, &ListSpan)> {
        self.snippet.lists.iter().filter_map(|list| Some((self.at(&list.call.as_ref()?.name), list)))
    }

    /// The backward slice of some variables: the earlier steps that create or change them, and the steps that those
    /// depend on. Returns `None` if the slice is too long.
    pub(crate) fn slice(&self, variables: &[&str], before: usize) -> Option<String> {
        let (mut wanted, mut taken): (BTreeSet<&str>, _) = (variables.iter().copied().collect(), Vec::new());
        for step in self.steps().rev().filter(|step| step.bytes.end <= before) {
            let binds = step.binds.iter().any(|name| wanted.contains(self.at(name)));
            let first_name = self.names_in(&step.bytes).next().map(|name| self.at(name));
            let changes = step.binds.is_empty() && first_name.is_some_and(|name| wanted.contains(name));
            if (binds || changes) && (step.body.is_none() || step.is_definition) {
                wanted.retain(|wanted| step.binds.iter().all(|name| self.at(name) != *wanted));
                let used = self.names_in(&step.bytes).filter(|name| !step.binds.contains(name));
                wanted.extend(used.map(|name| self.at(name)));
                taken.push(self.dedented(step));
            }
        }
        (taken.len() <= MAX_SLICE_STATEMENTS).then(|| taken.into_iter().rev().collect())
    }

    pub(crate) fn dedented(&self, statement: &StatementSpan) -> String {
        reindented(self.at(&statement.bytes), 0)
    }

    /// Removes a statement. If it is the only statement of its block, `filler` replaces it.
    pub(crate) fn without(&self, statement: &StatementSpan, filler: &str) -> Option<Self> {
        let is_beside = |other: &&StatementSpan| {
            other.indentation == statement.indentation
                && (other.bytes.end == statement.bytes.start || other.bytes.start == statement.bytes.end)
        };
        match statement.indentation == 0 || self.snippet.statements.iter().any(|it| is_beside(&it)) {
            true => self.replaced(&statement.bytes, ""),
            false => self.replaced(&statement.bytes, &reindented(filler, statement.indentation)),
        }
    }

    /// The change that replaces a list's items.
    pub(crate) fn with_items(&self, list: &ListSpan, items: &[String]) -> Change {
        // A single item in parentheses needs a trailing comma to remain a tuple.
        let needs_comma =
            items.len() == 1 && list.call.is_none() && self.text[..list.inside.start].ends_with('(');
        let padding = if self.at(&list.inside).starts_with(' ') && !items.is_empty() { " " } else { "" };
        (
            list.inside.clone(),
            format!("{padding}{}{}{padding}", items.join(", "), if needs_comma { "," } else { "" }),
        )
    }

    pub(crate) fn items(&self, list: &ListSpan) -> Vec<String> {
        list.items.iter().map(|item| self.at(&item.bytes).to_owned()).collect()
    }
}

/// Shifts lines so that the first line has this indentation.
pub(crate) fn reindented(lines: &str, indentation: usize) -> String {
    let old = lines.len() - lines.trim_start_matches(' ').len();
    let moved = |line: &str| {
        let own = line.len() - line.trim_start_matches(' ').len();
        format!("{:indentation$}{}\n", "", &line[own.min(old)..])
    };
    lines.lines().map(moved).collect()
}

/// The change that inserts lines before a statement.
pub(crate) fn before(statement: &StatementSpan, lines: &str) -> Change {
    (statement.bytes.start..statement.bytes.start, reindented(lines, statement.indentation))
}

/// The change that inserts lines after a statement.
pub(crate) fn after(statement: &StatementSpan, lines: &str) -> Change {
    (statement.bytes.end..statement.bytes.end, reindented(lines, statement.indentation))
}
