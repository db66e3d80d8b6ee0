//! Makes a text far longer by repeating one of its elements, to trigger faults that need a great length or depth.

use std::ops::Range;

use super::bytes::{Editor, log_uniform};
use crate::outline::{Kind, Outline};

/// An enlarged text differs from its target size by up to this many elements.
const MAX_EXCESS: usize = 3;

impl Editor<'_> {
    /// Enlarges the text to a target size. The program's limit may count bytes or elements, so both are tried.
    pub(super) fn enlarge(&mut self) {
        if self.bytes.is_empty() {
            self.bytes.push(crate::FILLER);
        }
        let size =
            self.dictionary.size(self.rng).unwrap_or_else(|| 16 * log_uniform(self.limit / 16, self.rng));
        let text = self.bytes.clone();
        let outline = Outline::new(&text);
        let enlarged = match self.rng.u8(..8) {
            0 | 1 => self.deepen(&outline, size),
            2 => self.rng.choice(outline.items()).and_then(|item| self.lengthen(item, b",", size)),
            3 | 4 => self.rng.choice(outline.statements()).and_then(|line| {
                let is_ended = matches!(text[line.end - 1], b'\n' | b';');
                self.lengthen(line, if is_ended { b"" } else { b"\n" }, size)
            }),
            5 => self.rng.choice(0..outline.tokens.len()).and_then(|first| {
                let last = outline.tokens.get(first + self.rng.usize(1..=2))?;
                self.lengthen(outline.tokens[first].bytes.start..last.bytes.start, b"", size)
            }),
            _ => None,
        };
        if enlarged.is_none() {
            let at = self.rng.usize(..text.len());
            self.lengthen(at..at + 1, b"", size);
        }
    }

    fn times(&mut self, element_bytes: usize, size: usize) -> Option<usize> {
        let maximum = self.limit.saturating_sub(self.bytes.len()).checked_div(element_bytes)?;
        let times = if self.rng.bool() { size } else { size / element_bytes };
        Some((times + self.rng.usize(..=2 * MAX_EXCESS)).saturating_sub(MAX_EXCESS).min(maximum))
    }

    /// Repeats an element. Half of the time, one word gets a number in each copy, because names and keys must often be
    /// unique.
    fn lengthen(&mut self, range: Range<usize>, separator: &[u8], size: usize) -> Option<()> {
        let element = self.bytes[range.clone()].to_vec();
        let outline = Outline::new(&element);
        let word = self.rng.choice(
            outline
                .tokens
                .iter()
                .filter(|it| matches!(it.kind, Kind::Word | Kind::Number | Kind::Quoted))
                .collect::<Vec<_>>(),
        );
        let numbered = word.filter(|_| element.len() > 1 && self.rng.bool());
        let numbered = numbered.map(|word| word.bytes.end - usize::from(word.kind == Kind::Quoted));
        let mut copies = Vec::new();
        for number in 0..self.times(element.len() + separator.len(), size)? {
            if self.bytes.len() + copies.len() + element.len() + size_of::<usize>() > self.limit {
                break;
            }
            let (head, tail) = element.split_at(numbered.unwrap_or(0));
            copies.extend(separator.iter().chain(head));
            copies.extend(
                numbered.map(|_| number.to_string()).unwrap_or_default().bytes().chain(tail.iter().copied()),
            );
        }
        self.bytes.splice(range.end..range.end, copies);
        Some(())
    }

    /// Repeatedly nests an expression or a statement inside itself.
    fn deepen(&mut self, outline: &Outline, size: usize) -> Option<()> {
        let (outers, mut inners) = match self.rng.u8(..3) {
            0 => (outline.statements(), outline.statements()),
            _ => (outline.expressions(), [outline.items(), outline.expressions()].concat()),
        };
        let outer = self.rng.choice(outers)?;
        inners.retain(|inner| outer.start < inner.start && inner.end <= outer.end);
        let inner = self.rng.choice(inners)?;
        let (before, after) = (&outline.text[outer.start..inner.start], &outline.text[inner.end..outer.end]);
        let times = self.times(before.len() + after.len(), size)?;
        self.bytes.splice(inner.end..inner.end, after.repeat(times));
        self.bytes.splice(inner.start..inner.start, before.repeat(times));
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::super::Dictionary;
    use super::*;

    #[test]
    fn words_lists_and_nests_grow_to_the_size_that_a_report_gives() {
        let (mut dictionary, mut rng) = (Dictionary::default(), Rng::with_seed(1));
        dictionary.add_size(1000);
        let child = |_| {
            let mut bytes = b"f([key], 1)\n".to_vec();
            Editor { bytes: &mut bytes, donor: &[], limit: 8000, dictionary: &dictionary, rng: &mut rng }
                .enlarge();
            String::from_utf8(bytes).unwrap()
        };
        let children: Vec<String> = (0..4000).map(child).collect();
        assert!(children.iter().all(|child| child.len() <= 8000));
        let nest = format!("{}key{}", "[".repeat(1000), "]".repeat(1000));
        for wanted in ["e".repeat(1000), ",key998,key999".to_owned(), nest] {
            assert!(children.iter().any(|child| child.contains(&wanted)), "{}", &wanted[..9]);
        }
    }
}
