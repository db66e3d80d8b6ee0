//! Makes a script shorter and simpler while it keeps a given property.

use std::ops::Range;

use inquest_symex_search::Input;
use inquest_symex_syntax::{StatementSpan, ValueKind};

use crate::script::reindented;
use crate::{Dialect, Error, Script};

/// A string of up to this length is easy to read, and is often more informative than a shorter one.
const READABLE_BYTES: usize = 32;
const MAX_RUNS_PER_TEXT: usize = 250;
const MAX_INLINED_LINE_BYTES: usize = 80;

/// Returns whether a script still has the property, and always false once the time is up. It can call `Upcoming` for
/// the scripts that are likely to be checked next, to compile them in one batch.
type Check<'c> = &'c mut dyn FnMut(&Script, Upcoming) -> Result<bool, Error>;
pub(crate) type Upcoming<'u> = &'u dyn Fn() -> Vec<Script>;

pub(crate) struct Shrinker<'s> {
    pub best: Script,
    pub dialect: &'s dyn Dialect,
    pub check: Check<'s>,
}

impl Shrinker<'_> {
    pub(crate) fn shrink(&mut self) -> Result<(), Error> {
        let mut has_shrunk_texts = false;
        loop {
            let before = self.best.text.len();
            self.remove_statements()?;
            self.flatten()?;
            self.remove_items()?;
            self.unwrap_values()?;
            self.inline_variables()?;
            if self.best.text.len() >= before {
                if std::mem::replace(&mut has_shrunk_texts, true) {
                    return Ok(());
                }
                self.shrink_texts()?;
            }
        }
    }

    /// Removes statements from last to first, so that a variable's uses are removed before its definition. Then
    /// replaces compound statements with their bodies.
    pub(crate) fn remove_statements(&mut self) -> Result<(), Error> {
        let filler = self.dialect.empty_statement();
        self.backwards(
            |it| it.snippet.statements.len(),
            |script, at| script.without(&script.snippet.statements[at], filler),
        )?;
        self.backwards(
            |it| it.snippet.statements.len(),
            |script, at| {
                let statement = Some(&script.snippet.statements[at]).filter(|it| !it.is_definition)?;
                let body = reindented(script.at(statement.body.as_ref()?), statement.indentation);
                script.replaced(&statement.bytes, &body)
            },
        )
    }

    /// Replaces a conditional with a statement from one of its branches, and a call with the function's body.
    fn flatten(&mut self) -> Result<(), Error> {
        self.backwards(
            |it| it.snippet.statements.len(),
            |script, at| {
                let (inner, before) = (&script.snippet.statements[at], &script.snippet.statements[..at]);
                let outer = before
                    .iter()
                    .rfind(|it| it.bytes.contains(&inner.bytes.start))
                    .filter(|it| !it.is_definition)?;
                script.replaced(&outer.bytes, &reindented(script.at(&inner.bytes), outer.indentation))
            },
        )?;
        self.backwards(
            |it| it.snippet.lists.len(),
            |script, at| {
                let call = script.snippet.lists[at].call.as_ref()?;
                let step =
                    script.step_at(call.bytes.start).filter(|it| it.value.as_ref() == Some(&call.bytes))?;
                let is_called = |it: &&StatementSpan| {
                    it.binds.iter().any(|name| script.at(name) == script.at(&call.name))
                };
                let function = script.steps().filter(|it| it.is_definition).find(is_called)?;
                let body = reindented(script.at(function.body.as_ref()?), step.indentation);
                script.changed([(function.bytes.clone(), String::new()), (step.bytes.clone(), body)])
            },
        )
    }

    fn remove_items(&mut self) -> Result<(), Error> {
        for index in (0..self.best.snippet.lists.len()).rev() {
            // Items are removed in chunks, starting with half of the list.
            let mut size = self.best.snippet.lists.get(index).map_or(0, |list| list.items.len().div_ceil(2));
            while size > 0 {
                let count = |script: &Script| {
                    script.snippet.lists.get(index).map_or(0, |it| it.items.len().div_ceil(size))
                };
                self.backwards(count, |script, at| {
                    let list = &script.snippet.lists[index];
                    let mut items = script.items(list);
                    items.drain(at * size..items.len().min((at + 1) * size));
                    script.changed([script.with_items(list, &items)])
                })?;
                size /= 2;
            }
        }
        Ok(())
    }

    /// Replaces a call with its only argument or its receiver.
    fn unwrap_values(&mut self) -> Result<(), Error> {
        for takes_receiver in [false, true] {
            self.backwards(
                |it| it.snippet.lists.len(),
                |script, at| {
                    let (list, call) = (&script.snippet.lists[at], script.snippet.lists[at].call.as_ref()?);
                    let only = list.items.first().filter(|_| list.items.len() == 1).map(|item| &item.value);
                    let part = if takes_receiver { call.receiver.as_ref() } else { only };
                    script.replaced(&call.bytes, script.at(part?))
                },
            )?;
        }
        Ok(())
    }

    /// Removes the name of an unused variable, and inlines a variable that is used once.
    fn inline_variables(&mut self) -> Result<(), Error> {
        self.backwards(
            |it| it.snippet.statements.len(),
            |script, at| {
                let statement = Some(&script.snippet.statements[at]).filter(|it| !it.is_in_definition)?;
                let value = statement.value.as_ref().filter(|_| !statement.binds.is_empty())?;
                let is_bound =
                    |it: &&Range<usize>| statement.binds.iter().any(|name| script.at(name) == script.at(it));
                match script.names_in(&(statement.bytes.end..usize::MAX)).filter(is_bound).collect::<Vec<_>>()
                    [..]
                {
                    [] => script.replaced(&(statement.bytes.start + statement.indentation..value.start), ""),
                    [only]
                        if statement.binds.len() == 1
                            && script.step_at(only.start)?.bytes.len() + value.len()
                                <= MAX_INLINED_LINE_BYTES =>
                    {
                        script.changed([
                            (statement.bytes.clone(), String::new()),
                            (only.clone(), script.at(value).into()),
                        ])
                    }
                    _ => None,
                }
            },
        )
    }

    fn shrink_texts(&mut self) -> Result<(), Error> {
        for index in 0..self.best.snippet.values.len() {
            let script = self.best.clone();
            let Some(value) = script.snippet.values.get(index).filter(|it| it.kind == ValueKind::Text) else {
                continue;
            };
            let literal = script.at(&value.bytes);
            let is_odd = |text: &String| {
                text.len() > READABLE_BYTES || text.chars().any(|it| it == '\u{fffd}' || it < '\t')
            };
            let Some(text) = self.dialect.text_of(literal).filter(is_odd) else { continue };
            let input = Input { stdin: text.into(), ..Input::default() };
            inquest_symex_search::shrink(&input, MAX_RUNS_PER_TEXT, &mut |smaller| {
                let new = str::from_utf8(&smaller.stdin).ok().map(|text| self.dialect.literal(text, literal));
                self.attempt(new.and_then(|new| script.replaced(&value.bytes, &new)), &Vec::new)
            })?;
        }
        Ok(())
    }

    /// Tries `change` at each index below `count`, from last to first.
    fn backwards(
        &mut self,
        count: impl Fn(&Script) -> usize,
        change: impl Fn(&Script, usize) -> Option<Script>,
    ) -> Result<(), Error> {
        for at in (0..count(&self.best)).rev() {
            if at < count(&self.best) {
                let best = self.best.clone();
                let smaller = |at| change(&best, at).filter(|it| it.text.len() < best.text.len());
                self.attempt(smaller(at), &|| (0..at).filter_map(smaller).collect())?;
            }
        }
        Ok(())
    }

    fn attempt(&mut self, candidate: Option<Script>, upcoming: Upcoming) -> Result<bool, Error> {
        let Some(candidate) = candidate else { return Ok(false) };
        let holds = (self.check)(&candidate, upcoming)?;
        if holds {
            self.best = candidate;
        }
        Ok(holds)
    }
}
