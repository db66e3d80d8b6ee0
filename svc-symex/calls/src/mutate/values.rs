//! Edits of single values and of collections.

use std::ops::Range;

use inquest_symex_search::{Input, Limits, draw};
use inquest_symex_syntax::{ListSpan, ValueKind, ValueSpan};

use super::choice::choose_early;
use super::{Editor, Fragment, fill_template};
use crate::Script;
use crate::script::Change;

/// The limits for mutating a string, which is treated as a program's standard input.
const TEXT_LIMITS: Limits = Limits { args: 0, arg_bytes: 0, stdin_bytes: 256, file_bytes: 0, are_open: true };
/// Characters that byte mutations rarely produce and that code often mishandles: unusual whitespace, zero-width marks
/// and multi-byte letters.
const ODD_CHARACTERS: [&str; 10] =
    ["\r\n", "\t", "\u{a0}", "\u{200d}", "\u{301}", "\u{feff}", "é", "İ", "中", "\u{1f600}"];
/// The maximum values of the integer types, at which arithmetic overflows.
const INTEGER_MAXIMA: [u64; 8] =
    [0x7f, 0xff, 0x7fff, 0xffff, 0x7fff_ffff, 0xffff_ffff, i64::MAX as u64, u64::MAX];

impl<'e> Editor<'e, '_> {
    /// Picks a value of any type, for insertion at offset `at`.
    pub(super) fn any_value(&mut self, at: usize) -> Option<Fragment> {
        let (project, script) = (self.project, self.script);
        let chosen = match self.rng.u8(..10) {
            0 | 1 => self.rng.choice(script.variables_before(at)),
            2 => self.rng.choice(&project.constants).copied(),
            3 => self.rng.choice(&project.analysis.reported_values).map(|it| it.value.as_str()),
            4..=6 => {
                let donor = if self.one_in(4) { script } else { self.any_donor() };
                let value = self.rng.choice(donor.values())?;
                return self.adopt(donor, &value.bytes, at);
            }
            _ => None,
        };
        chosen
            .or_else(|| self.rng.choice(&project.analysis.common_values).map(String::as_str))
            .map(Fragment::from)
    }

    fn values(script: &Script, kind: ValueKind) -> impl Iterator<Item = &ValueSpan> {
        script.snippet.values.iter().filter(move |value| value.kind == kind)
    }

    pub(super) fn replace_value(&mut self) -> Option<Vec<Change>> {
        let script = self.script;
        let bytes = &self.rng.choice(script.values())?.bytes;
        // Variables with the same name usually hold the same kind of value in all tests.
        let variable =
            script.steps().find(|step| step.value.as_ref() == Some(bytes)).and_then(|it| it.binds.first());
        let fragment =
            match variable.and_then(|name| self.project.example_value("", script.at(name), self.rng)) {
                Some((donor, value)) if self.rng.bool() => self.adopt(donor, value, bytes.start),
                _ => self.any_value(bytes.start),
            };
        self.put(bytes, fragment?)
    }

    pub(super) fn use_reported_value(&mut self) -> Option<Vec<Change>> {
        // The first values are from the outermost frames, so they are most like what a test would pass.
        let (script, values) = (self.script, &self.project.analysis.reported_values);
        let reported = choose_early(values, 3, self.rng)?;
        let assigned = script.steps().filter_map(|step| Some((step.binds.first()?, step.value.as_ref()?)));
        let keyed = script.snippet.lists.iter().flat_map(|list| &list.items);
        let named = assigned.chain(keyed.filter_map(|item| Some((item.key.as_ref()?, &item.value))));
        let named: Vec<&Range<usize>> =
            named.filter(|it| script.at(it.0) == reported.name).map(|it| it.1).collect();
        // Values with the same first character (two strings, two lists) and a similar length often have the same role.
        let similarity = |value: &ValueSpan| {
            let start = |text: &str| text.chars().next().map(|it| if it == '"' { '\'' } else { it });
            let (ours, theirs) = (value.bytes.len() as f64, reported.value.len() as f64);
            let is_alike = start(script.at(&value.bytes)) == start(&reported.value);
            (ours / theirs).min(theirs / ours) * if is_alike { 1.0 } else { 0.1 }
        };
        let bytes = match self.rng.choice(named) {
            Some(bytes) if !self.one_in(4) => bytes,
            _ => &script.snippet.values[draw(script.snippet.values.iter().map(similarity), self.rng)?].bytes,
        };
        // A name, such as that of a database table, has to change everywhere at once.
        let is_duplicate =
            |value: &&ValueSpan| value.kind == ValueKind::Text && script.at(&value.bytes) == script.at(bytes);
        let duplicates: Vec<_> =
            script.snippet.values.iter().filter(is_duplicate).map(|it| it.bytes.clone()).collect();
        let ranges = if duplicates.len() > 1 && self.rng.bool() { duplicates } else { vec![bytes.clone()] };
        Some(ranges.into_iter().map(|bytes| (bytes, reported.value.clone())).collect())
    }

    /// Picks a string literal, and returns its range and value. Long strings, such as programs and documents, are
    /// preferred because more of their content is worth editing.
    fn text_in(&mut self, script: &'e Script) -> Option<(&'e Range<usize>, String)> {
        let literals: Vec<_> = Self::values(script, ValueKind::Text).map(|value| &value.bytes).collect();
        let bytes = literals[draw(literals.iter().map(|it| (it.len() as f64).sqrt()), self.rng)?];
        Some((bytes, self.dialect.text_of(script.at(bytes))?))
    }

    pub(super) fn edit_text(&mut self) -> Option<Vec<Change>> {
        let (bytes, text) = self.text_in(self.script)?;
        let donor = self.any_donor();
        let donated = match choose_early(&self.project.analysis.texts, 2, self.rng) {
            Some(text) if self.rng.bool() => text.clone(),
            _ => self.text_in(donor).map(|(_, text)| text).unwrap_or_default(),
        };
        let cut = text.floor_char_boundary(self.rng.usize(..=text.len()));
        let new = match self.rng.u8(..15) {
            // Code often fails on truncated input.
            0 => text[..cut].to_owned(),
            1 => text[..cut].trim_end().to_owned(),
            2 => text + &donated,
            3 => donated + &text,
            4 => [&text[..cut], self.rng.choice(ODD_CHARACTERS)?, &text[cut..]].concat(),
            5 => text + self.rng.choice(ODD_CHARACTERS)?,
            6 => text.chars().take(self.rng.usize(..3)).collect(),
            _ => {
                let [own, donor] =
                    [text, donated].map(|text| Input { stdin: text.into(), ..Input::default() });
                String::from_utf8_lossy(&self.texts.mutate(&own, &donor, &TEXT_LIMITS).stdin).into_owned()
            }
        };
        Some(vec![(bytes.clone(), self.dialect.literal(&new, self.script.at(bytes)))])
    }

    pub(super) fn edit_number(&mut self) -> Option<Vec<Change>> {
        let bytes = &self.pick(Self::values(self.script, ValueKind::Number))?.bytes;
        // A suffix such as `u8` or `L` gives the number its type.
        let literal = self.script.at(bytes);
        let (digits, suffix) =
            literal.split_at(literal.find(['u', 'i', 'f', 'l', 'L', 'F', 'd', 'D']).unwrap_or(literal.len()));
        let number: f64 = digits.trim_end_matches('_').parse().ok()?;
        let step = f64::from(self.rng.i8(-3..=3));
        let new = [0.0, -number, number + step, number * 10.0, number * 1000.0, number / 2.0, step]
            [self.rng.usize(..7)]
            + 0.0;
        let new = match self.dialect.is_compiled() {
            true if digits.contains('.') => format!("{new:?}"),
            true if self.one_in(5) => (self.rng.choice(INTEGER_MAXIMA)? - self.rng.u64(..2)).to_string(),
            true => (new.trunc() + 0.0).to_string(),
            false => new.to_string(),
        };
        Some(vec![(bytes.clone(), new + suffix)])
    }

    /// Wraps a value in a conversion, or replaces it with one of its parts.
    pub(super) fn convert_value(&mut self) -> Option<Vec<Change>> {
        let script = self.script;
        // What a test's own callback returns goes straight into the project's code.
        let bytes =
            &self.prefer(script.values(), |it| script.text[..it.bytes.start].ends_with("return "))?.bytes;
        let is_part = |it: &&ValueSpan| bytes.contains(&it.bytes.start) && it.bytes != *bytes;
        let new = match self.pick(script.snippet.values.iter().filter(is_part)) {
            Some(part) if self.one_in(3) => script.at(&part.bytes).to_owned(),
            _ => fill_template(self.rng.choice(self.dialect.conversions())?, script.at(bytes)),
        };
        Some(vec![(bytes.clone(), new)])
    }

    pub(super) fn replace_type(&mut self) -> Option<Vec<Change>> {
        let script = self.script;
        let bytes = &self.pick(Self::values(script, ValueKind::Type))?.bytes;
        let new = fill_template(self.rng.choice(&self.project.analysis.common_types)?, script.at(bytes));
        // A type is often written twice, in a declaration and in a literal.
        let duplicates =
            Self::values(script, ValueKind::Type).filter(|it| script.at(&it.bytes) == script.at(bytes));
        let ranges = if self.one_in(3) { duplicates.map(|it| &it.bytes).collect() } else { vec![bytes] };
        Some(ranges.into_iter().map(|bytes| (bytes.clone(), new.clone())).collect())
    }

    pub(super) fn edit_list(&mut self) -> Option<Vec<Change>> {
        // A compiler usually rejects a call with a different number of arguments, except for a macro, whose name ends
        // with `!`.
        let (script, is_any) = (self.script, !self.dialect.is_compiled() || self.one_in(6));
        let is_open = |list: &&ListSpan| {
            is_any || list.call.as_ref().is_none_or(|call| script.at(&call.name).ends_with('!'))
        };
        let list = self.pick(script.snippet.lists.iter().filter(is_open))?;
        let (mut items, mut prerequisites) = (self.script.items(list), String::new());
        let [one, other] = [(); 2].map(|()| self.rng.usize(..items.len().max(1)));
        match self.rng.u8(..8) {
            0 | 1 if !items.is_empty() => drop(items.remove(one)),
            2 if !items.is_empty() => items.truncate(one.min(other)),
            3 if !items.is_empty() => items.insert(one, items[one].clone()),
            4 if !items.is_empty() => items.swap(one, other),
            _ => {
                let Fragment { prerequisites: needed, text } = self.any_value(list.inside.start)?;
                let positional = list.items.iter().take_while(|item| item.key.is_none()).count();
                items.insert(if self.rng.bool() { positional } else { one.min(positional) }, text);
                prerequisites = needed;
            }
        }
        self.with_prerequisites(&prerequisites, self.script.with_items(list, &items))
    }

    /// Copies an item from another script's collection into a collection with the same kind of brackets.
    pub(super) fn copy_donated_item(&mut self) -> Option<Vec<Change>> {
        let (script, donor) = (self.script, self.any_donor());
        let list = self.pick(script.snippet.lists.iter().filter(|list| list.call.is_none()))?;
        let bracket = |script: &Script, inside: &Range<usize>| script.text.as_bytes()[inside.start - 1];
        let lists = donor.snippet.lists.iter().filter(|it| it.call.is_none());
        let alike = lists.filter(|it| bracket(donor, &it.inside) == bracket(script, &list.inside));
        let item = self.pick(alike.flat_map(|list| &list.items))?;
        let Fragment { prerequisites, text } = self.adopt(donor, &item.bytes, list.inside.start)?;
        let mut items = script.items(list);
        items.insert(self.rng.usize(..=items.len()), text);
        self.with_prerequisites(&prerequisites, script.with_items(list, &items))
    }
}
