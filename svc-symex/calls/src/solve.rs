//! Guesses changes to a script's literals that flip the comparisons which the script executed.
//!
//! The code between a literal and a comparison is treated as a black box. If an operand equals a literal, a part of it,
//! its length or one of its characters, the other operand is substituted into the literal. Any other numeric operand is
//! assumed to change by the same amount as the literal. Every solution is run, so a wrong guess costs one run.

use std::collections::BTreeMap;
use std::ops::Range;

use inquest_symex_syntax::ValueKind;

use crate::script::Change;
use crate::{Dialect, ObservedComparison, Operand, Script};

const MAX_LENGTH: f64 = 4096.0;
/// A compared length is unlikely to be the argument count of a call with more arguments than this.
const MAX_ARGUMENTS: usize = 8;
/// The limit on occurrences of an operand that are tried in one string.
const MAX_OCCURRENCES: usize = 3;

pub(crate) struct Solver<'s> {
    script: &'s Script,
    dialect: &'s dyn Dialect,
    texts: Vec<(&'s Range<usize>, String)>,
    numbers: Vec<(&'s Range<usize>, f64)>,
}

/// A number in a script that the numeric solver can adjust.
pub(crate) struct NumericVariable {
    pub bytes: Range<usize>,
    pub value: f64,
    pub is_integer: bool,
}

impl<'s> Solver<'s> {
    pub(crate) fn new(script: &'s Script, dialect: &'s dyn Dialect) -> Self {
        let of_kind =
            |kind| script.snippet.values.iter().filter(move |it| it.kind == kind).map(|it| &it.bytes);
        let texts = of_kind(ValueKind::Text).filter_map(|it| Some((it, dialect.text_of(script.at(it))?)));
        let numbers = of_kind(ValueKind::Number).filter_map(|it| Some((it, script.at(it).parse().ok()?)));
        Self { script, dialect, texts: texts.collect(), numbers: numbers.collect() }
    }

    /// Returns solutions, each a set of changes that may flip the comparison. Either operand may come from the script.
    pub(crate) fn solutions(&self, compared: &ObservedComparison) -> Vec<Vec<Change>> {
        let sides = [(&compared.left, &compared.right), (&compared.right, &compared.left)];
        let solutions = sides.into_iter().flat_map(|sides| match sides {
            (Operand::Text(have), Operand::Text(want)) => self.for_text(have, want),
            (Operand::Number(have), Operand::Number(want)) => self.for_number(*have, *want, compared.is_near),
            _ => Vec::new(),
        });
        solutions.collect()
    }

    /// Replaces a word of the script with a word of the reported message. Only literals and names that the script
    /// defines are changed, so the message cannot choose what is called.
    pub(crate) fn for_word(&self, have: &str, want: &str, imports: &BTreeMap<String, String>) -> Vec<Change> {
        let script = self.script;
        let mut changes = self.everywhere(have, want);
        // Only class names are taken from a message. Any other word could name a built-in function, which would be
        // called once shrinking removes the script's definition.
        let is_free = want.starts_with(char::is_uppercase) && !imports.contains_key(want);
        if script.variables_before(usize::MAX).contains(&have) && is_free && !script.text.contains(want) {
            let names = script.snippet.names.iter().chain(script.steps().flat_map(|step| &step.binds));
            changes.extend(
                names.filter(|name| script.at(name) == have).map(|name| (name.clone(), want.to_owned())),
            );
            changes.sort_by_key(|change| change.0.start);
            changes.dedup();
        }
        let numbers =
            self.numbers.iter().filter(|(bytes, _)| script.at(bytes) == have && want.parse::<u64>().is_ok());
        changes.extend(numbers.map(|(bytes, _)| ((*bytes).clone(), want.to_owned())));
        changes
    }

    /// The script's numbers, including the numbers inside its strings.
    pub(crate) fn variables(&self) -> Vec<NumericVariable> {
        let plain = self.numbers.iter().map(|(bytes, value)| NumericVariable {
            bytes: (*bytes).clone(),
            value: *value,
            is_integer: self.script.at(bytes).parse::<i64>().is_ok(),
        });
        // The digits of an escape sequence are not a number.
        let literals = self.texts.iter().map(|it| it.0).filter(|bytes| !self.script.at(bytes).contains('\\'));
        let written = literals.flat_map(|bytes| {
            let literal = self.script.at(bytes);
            literal.split(|it: char| !it.is_ascii_digit()).filter_map(move |digits| {
                let start = bytes.start + (digits.as_ptr().addr() - literal.as_ptr().addr());
                Some(NumericVariable {
                    bytes: start..start + digits.len(),
                    value: digits.parse().ok()?,
                    is_integer: true,
                })
            })
        });
        plain.chain(written).collect()
    }

    fn with_text(&self, bytes: &Range<usize>, text: &str) -> Change {
        (bytes.clone(), self.dialect.literal(text, self.script.at(bytes)))
    }

    fn everywhere(&self, have: &str, want: &str) -> Vec<Change> {
        let holders = self
            .texts
            .iter()
            .filter(|(_, text)| if have.is_empty() { text.is_empty() } else { text.contains(have) });
        holders.map(|(bytes, text)| self.with_text(bytes, &text.replace(have, want))).collect()
    }

    fn for_text(&self, have: &str, want: &str) -> Vec<Vec<Change>> {
        let mut solutions = vec![self.everywhere(have, want)];
        // The program may have changed the case before it compared.
        let wanted = have.to_ascii_lowercase();
        for (bytes, text) in self.texts.iter().filter(|_| !have.is_empty()) {
            for (at, _) in text.to_ascii_lowercase().match_indices(&wanted).take(MAX_OCCURRENCES) {
                let (start, end) = (&text[..at], &text[at + have.len()..]);
                solutions.push(vec![self.with_text(bytes, &format!("{start}{want}{end}"))]);
            }
            // The code may have tested for a prefix, a suffix or a substring.
            if text == have {
                solutions
                    .extend([[want, have], [have, want]].map(|it| vec![self.with_text(bytes, &it.concat())]));
            }
        }
        solutions
    }

    fn for_number(&self, have: f64, want: f64, is_near: bool) -> Vec<Vec<Change>> {
        // An inequality changes its result just past the other operand.
        let goals = [want, want + (want - have).signum()];
        let mut solutions = Vec::new();
        for goal in goals {
            let moved = self.numbers.iter().filter(|(_, number)| *number == have || is_near);
            solutions.extend(
                moved.map(|(bytes, number)| vec![((*bytes).clone(), (number + goal - have).to_string())]),
            );
            if have != 0.0 {
                solutions.push(self.everywhere(&have.to_string(), &goal.to_string()));
            }
            if (0.0..MAX_LENGTH).contains(&goal) {
                solutions.extend(self.resized(have as usize, goal as usize).map(|change| vec![change]));
            }
        }
        let character = |code: f64| char::from_u32(code as u32).filter(|_| code >= 9.0).map(String::from);
        if let Some((have, want)) = character(have).zip(character(want)) {
            solutions.extend(self.for_text(&have, &want));
        }
        solutions
    }

    /// The changes that resize each string or list of length `have` to length `want`.
    fn resized(&self, have: usize, want: usize) -> impl Iterator<Item = Change> {
        let texts = self.texts.iter().filter(move |(_, text)| text.chars().count() == have).map(
            move |(bytes, text)| {
                self.with_text(
                    bytes,
                    &text.chars().cycle().chain(std::iter::repeat('a')).take(want).collect::<String>(),
                )
            },
        );
        let lists = self
            .script
            .snippet
            .lists
            .iter()
            // A compiler would usually reject a guessed item.
            .filter(|list| !list.items.is_empty() || !self.dialect.is_compiled())
            .filter(move |list| list.items.len() == have && (list.call.is_none() || want <= MAX_ARGUMENTS))
            .map(move |list| {
                let items =
                    self.script.items(list).into_iter().cycle().chain(std::iter::repeat("1".to_owned()));
                self.script.with_items(list, &items.take(want).collect::<Vec<_>>())
            });
        texts.chain(lists)
    }
}
