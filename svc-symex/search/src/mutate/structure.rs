//! Edits of whole tokens, expressions and statements, for programs that reject text that is not well formed.

use std::ops::Range;

use fastrand::Rng;

use super::Dictionary;
use super::bytes::Editor;
use crate::draw;
use crate::outline::{Kind, Outline};

/// A longer text gets plain edits, because outlining it would take as long as a run.
const MAX_TEXT_BYTES: usize = 8 << 10;
/// Values that are valid in many languages, and that code often fails to handle.
const EDGE_CASES: [&str; 22] = [
    "0",
    "-1",
    "1",
    "0.5",
    "1e308",
    "2147483647",
    "-2147483648",
    "9223372036854775807",
    "\"\"",
    "\"a\"",
    "\"é\"",
    "\"\\0\"",
    "[]",
    "{}",
    "()",
    "[[]]",
    "[1]",
    "nil",
    "null",
    "true",
    "false",
    "",
];

/// A range of the text, and its replacement.
type Change = (Range<usize>, Vec<u8>);
type Edit = fn(&mut StructureEditor) -> Option<Change>;

/// The edits, each with its weight in the random choice.
const EDITS: [(u32, Edit); 15] = [
    (12, |it| it.replace_expression()),
    (8, |it| it.use_edge_case()),
    (5, |it| it.nest_expression()),
    (10, |it| it.replace_word()),
    (4, |it| it.call_word()),
    (3, |it| it.replace_symbol()),
    (5, |it| it.edit_quoted()),
    (4, |it| it.add_item()),
    (4, |it| it.remove_item()),
    (14, |it| it.insert_statement()),
    (5, |it| it.insert_use_of_word()),
    (4, |it| it.replace_statement()),
    (5, |it| it.remove_statement()),
    (4, |it| it.nest_statement()),
    (8, |it| it.continue_as_donor()),
];

struct StructureEditor<'a> {
    own: Outline<'a>,
    /// Where new pieces come from: another input, or this one.
    donor: Outline<'a>,
    dictionary: &'a Dictionary,
    rng: &'a mut Rng,
}

impl Editor<'_> {
    /// Applies one structural edit, or a byte edit if the text has too little structure.
    pub(super) fn edit_structure(&mut self) {
        const ATTEMPTS: usize = 4;
        let donor = if self.rng.u8(..4) == 0 { &self.bytes[..] } else { self.donor };
        if self.bytes.len().max(donor.len()) > MAX_TEXT_BYTES {
            return self.edit();
        }
        let (own, donor) = (Outline::new(self.bytes), Outline::new(donor));
        let mut editor = StructureEditor { own, donor, dictionary: self.dictionary, rng: self.rng };
        let room = self.limit.saturating_sub(self.bytes.len());
        let change = (0..ATTEMPTS).find_map(|_| {
            let index = draw(EDITS.iter().map(|(weight, _)| f64::from(*weight)), editor.rng)?;
            EDITS[index].1(&mut editor).filter(|(range, piece)| piece.len() <= room + range.len())
        });
        match change {
            Some((range, piece)) => drop(self.bytes.splice(range, piece)),
            None => self.edit(),
        }
    }
}

impl StructureEditor<'_> {
    fn own_expression(&mut self) -> Option<Range<usize>> {
        let all = if self.rng.u8(..3) == 0 { self.own.items() } else { self.own.expressions() };
        self.rng.choice(all)
    }

    /// Samples a few of the donor's pieces, and prefers one that contains a word related to the crash.
    fn donor_piece(&mut self, pieces: &[Range<usize>]) -> Option<Range<usize>> {
        const TOURNAMENT_SIZE: usize = 3;
        let sampled: Vec<_> = (0..TOURNAMENT_SIZE).filter_map(|_| self.rng.choice(pieces)).collect();
        let is_near =
            |piece: &&&Range<usize>| self.dictionary.has_preferred_word(&self.donor.text[(**piece).clone()]);
        sampled.iter().find(is_near).or(sampled.first()).map(|piece| (*piece).clone())
    }

    /// Copies a piece of the donor. Half of the time, its variables are renamed to variables of this text.
    fn copy_from_donor(&mut self, pieces: &[Range<usize>]) -> Option<Vec<u8>> {
        let piece = &self.donor.text[self.donor_piece(pieces)?];
        if self.rng.bool() {
            return Some(piece.to_vec());
        }
        let own_names = variables(&self.own, self.dictionary);
        let mut new_names: Vec<(&[u8], &[u8])> = Vec::new();
        let (mut copied, mut end) = (Vec::new(), 0);
        for range in variables(&Outline::new(piece), self.dictionary) {
            let name = &piece[range.clone()];
            let known = new_names.iter().find(|(old, _)| *old == name).map(|(_, new)| *new);
            let new =
                known.or_else(|| Some(&self.own.text[self.rng.choice(&own_names)?.clone()])).unwrap_or(name);
            new_names.extend(known.is_none().then_some((name, new)));
            copied.extend([&piece[end..range.start], new].concat());
            end = range.end;
        }
        copied.extend(&piece[end..]);
        Some(copied)
    }

    fn new_expression(&mut self) -> Option<Vec<u8>> {
        let pieces = if self.rng.u8(..3) == 0 { self.donor.items() } else { self.donor.expressions() };
        self.copy_from_donor(&pieces)
    }

    fn edge_case(&mut self) -> Vec<u8> {
        match self.rng.u8(..5) {
            0 => self.dictionary.numeral(self.rng).into(),
            2 if self.rng.bool() => {
                let separator: &[u8] = if self.rng.bool() { b": " } else { b" = " };
                [b"{", &self.dictionary.word(self.rng)[..], separator, &self.edge_case(), b"}"].concat()
            }
            1 if self.rng.bool() => [b"\"", &self.dictionary.token(self.rng)[..], b"\""].concat(),
            _ => EDGE_CASES[self.rng.usize(..EDGE_CASES.len())].into(),
        }
    }

    fn replace_expression(&mut self) -> Option<Change> {
        Some((self.own_expression()?, self.new_expression()?))
    }

    fn use_edge_case(&mut self) -> Option<Change> {
        Some((self.own_expression()?, self.edge_case()))
    }

    /// Nests an expression inside one of the donor's expressions, for example as the argument of a call.
    fn nest_expression(&mut self) -> Option<Change> {
        let (inner, mut outer) = (self.own_expression()?, self.new_expression()?);
        let hole = self.rng.choice(Outline::new(&outer).items())?;
        outer.splice(hole, self.own.text[inner.clone()].iter().copied());
        Some((inner, outer))
    }

    fn replace_word(&mut self) -> Option<Change> {
        let range = self.rng.choice(self.own.of_kind(|kind| kind == Kind::Word))?;
        let word = match self.rng.bool() {
            true => self.dictionary.word(self.rng),
            false => {
                self.donor.text[self.rng.choice(self.donor.of_kind(|kind| kind == Kind::Word))?].to_vec()
            }
        };
        Some((range, word))
    }

    /// Wraps an expression in a function call or method call, using a name from the program's dictionary.
    fn call_word(&mut self) -> Option<Change> {
        let (range, word) = (self.own_expression()?, self.dictionary.word(self.rng));
        let (operand, other) = (&self.own.text[range.clone()], self.edge_case());
        let call = match self.rng.u8(..4) {
            0 => [operand, b".", &word, b"(", &other, b")"].concat(),
            1 => [&word[..], b"(", operand, b", ", &other, b")"].concat(),
            _ => [&word[..], b"(", operand, b")"].concat(),
        };
        Some((range, call))
    }

    fn replace_symbol(&mut self) -> Option<Change> {
        let symbol = self.rng.choice(self.donor.of_kind(|kind| kind == Kind::Symbol))?;
        Some((
            self.rng.choice(self.own.of_kind(|kind| kind == Kind::Symbol))?,
            self.donor.text[symbol].to_vec(),
        ))
    }

    /// Edits the contents of a string literal, which often has its own syntax, such as a pattern or a format.
    fn edit_quoted(&mut self) -> Option<Change> {
        const GROWTH: usize = 32;
        let inside = |range: Range<usize>| range.start + 1..range.end - 1;
        let range = inside(self.rng.choice(self.own.of_kind(|kind| kind == Kind::Quoted))?);
        let donated = self.rng.choice(self.donor.of_kind(|kind| kind == Kind::Quoted)).map_or(0..0, inside);
        let (mut bytes, donor) = (self.own.text[range.clone()].to_vec(), &self.donor.text[donated]);
        let limit = bytes.len() + GROWTH;
        Editor { bytes: &mut bytes, donor, limit, dictionary: self.dictionary, rng: self.rng }.edit();
        Some((range, bytes))
    }

    fn add_item(&mut self) -> Option<Change> {
        let item = self.rng.choice(self.own.items())?;
        let new = if self.rng.bool() { self.new_expression()? } else { self.edge_case() };
        let comma: &[u8] = if item.is_empty() { b"" } else { b", " };
        Some(match self.rng.u8(..3) {
            0 => (item.start..item.start, [&new, comma].concat()),
            _ => (item.end..item.end, [comma, &new].concat()),
        })
    }

    fn remove_item(&mut self) -> Option<Change> {
        let item = self.rng.choice(self.own.items())?;
        Some((with_comma(self.own.text, item), Vec::new()))
    }

    fn new_statement(&mut self) -> Option<Vec<u8>> {
        let mut statement = self.copy_from_donor(&self.donor.statements())?;
        if !statement.ends_with(b"\n") && !statement.ends_with(b";") {
            statement.push(b'\n');
        }
        Some(statement)
    }

    fn insert_statement(&mut self) -> Option<Change> {
        let statement = self.new_statement()?;
        Some(self.beside_statement(statement))
    }

    /// Inserts a statement that calls a name from the program's dictionary, or assigns to a member of that name.
    fn insert_use_of_word(&mut self) -> Option<Change> {
        let word = self.dictionary.word(self.rng);
        let name =
            self.rng.choice(variables(&self.own, self.dictionary)).map_or(&[][..], |it| &self.own.text[it]);
        let end: &[u8] = if self.own.text.contains(&b';') { b";\n" } else { b"\n" };
        let statement = match self.rng.u8(..4) {
            0 => [&word[..], b"()", end].concat(),
            1 => [&word[..], b"(", name, b")", end].concat(),
            2 => [name, b".", &word, b"()", end].concat(),
            _ => [name, b".", &word, b" = ", &self.edge_case(), end].concat(),
        };
        Some(self.beside_statement(statement))
    }

    fn beside_statement(&mut self, mut statement: Vec<u8>) -> Change {
        let beside = self.rng.choice(self.own.statements()).unwrap_or(0..0);
        let at = if self.rng.bool() { beside.start } else { beside.end };
        if at == beside.end && at > 0 && !b"\n;".contains(&self.own.text[at - 1]) {
            statement.insert(0, b'\n');
        }
        (at..at, statement)
    }

    fn replace_statement(&mut self) -> Option<Change> {
        Some((self.rng.choice(self.own.statements())?, self.new_statement()?))
    }

    fn remove_statement(&mut self) -> Option<Change> {
        Some((self.rng.choice(self.own.statements())?, Vec::new()))
    }

    /// Nests a statement inside the body of one of the donor's statements, such as a loop or a function.
    fn nest_statement(&mut self) -> Option<Change> {
        let (inner, mut outer) = (self.rng.choice(self.own.statements())?, self.new_statement()?);
        let hole = self.rng.choice(Outline::new(&outer).statements().get(1..)?)?.clone();
        outer.splice(hole, self.own.text[inner.clone()].iter().copied());
        Some((inner, outer))
    }

    /// Finds a token that both texts contain, and replaces the rest of its line with the rest of the donor's line.
    fn continue_as_donor(&mut self) -> Option<Change> {
        let first = self.rng.choice(0..self.own.tokens.len())?;
        let token = &self.own.text[self.own.tokens[first].bytes.clone()];
        let same = (0..self.donor.tokens.len())
            .filter(|it| &self.donor.text[self.donor.tokens[*it].bytes.clone()] == token);
        let donors_first = self.rng.choice(same.collect::<Vec<_>>())?;
        Some((self.own.rest_of_line(first), self.copy_from_donor(&[self.donor.rest_of_line(donors_first)])?))
    }
}

/// Returns the words that are probably variables: they are not in the dictionary and do not follow a dot.
fn variables(outline: &Outline, dictionary: &Dictionary) -> Vec<Range<usize>> {
    let mut words = outline.of_kind(|kind| kind == Kind::Word);
    words.retain(|word| {
        !outline.text[..word.start].ends_with(b".") && !dictionary.knows(&outline.text[word.clone()])
    });
    words
}

/// Extends the range of a list item to include the comma that must be removed with it.
pub(crate) fn with_comma(text: &[u8], item: Range<usize>) -> Range<usize> {
    match (text[item.start - 1], text[item.end]) {
        (b',', _) => item.start - 1..item.end,
        (_, b',') => item.start..item.end + 1,
        _ => item,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn children(parent: &str, donor: &str, dictionary: &Dictionary) -> Vec<String> {
        let mut rng = Rng::with_seed(1);
        let child = |_| {
            let mut bytes = parent.as_bytes().to_vec();
            Editor { bytes: &mut bytes, donor: donor.as_bytes(), limit: 256, dictionary, rng: &mut rng }
                .edit_structure();
            String::from_utf8_lossy(&bytes).into_owned()
        };
        (0..3000).map(child).collect()
    }

    #[test]
    fn a_call_from_the_donor_is_applied_to_the_parents_variables() {
        let mut dictionary = Dictionary::default();
        ["find", "cut", "print"].iter().for_each(|word| dictionary.learn(word.as_bytes()));
        let children = children("s = 1\nprint(find(s, 2))\n", "t = cut(t, 3)\n", &dictionary);
        for wanted in ["s = 1\nprint(find(cut(s, 3), 2))\n", "s = 1\ns = cut(s, 3)\nprint(find(s, 2))\n"] {
            assert!(children.iter().any(|child| child == wanted), "{wanted}");
        }
        let is_balanced = |child: &&String| child.matches('(').count() == child.matches(')').count();
        assert!(children.iter().filter(is_balanced).count() > children.len() * 9 / 10);
    }

    #[test]
    fn a_name_from_near_the_crash_is_called() {
        let mut dictionary = Dictionary::default();
        dictionary.prefer(b"reverse");
        assert!(children("print(list)\n", "", &dictionary).contains(&"print(reverse(list))\n".to_owned()));
    }
}
