//! Edits that tend to suit a parser, without knowing its grammar.

use super::bytes::Editor;
use crate::outline::is_letter;

impl Editor<'_> {
    /// Appends a few punctuation marks or words. It may first drop the last bytes, which a parser may have rejected.
    pub(super) fn extend(&mut self) {
        const MARKS: &[u8] = b"!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~   \n\naa1";
        let refused = [0, 0, 0, 1, 1, 2][self.rng.usize(..6)];
        self.bytes.truncate(self.bytes.len().saturating_sub(refused));
        for _ in 0..self.rng.u8(1..=3).min(self.rng.u8(1..=3)) {
            match self.rng.u8(..8) {
                0 => self.bytes.extend(self.dictionary.token(self.rng)),
                1 => self.bytes.push(self.dictionary.byte(self.rng)),
                2 | 3 => self.close_group(),
                _ => self.bytes.extend(self.rng.choice(MARKS)),
            }
        }
    }

    /// Splices in a piece of the donor, cutting where both inputs have the same bytes. A parser tends to be in the same
    /// state at such positions, so the result is often well formed, whatever the grammar.
    pub(super) fn splice_aligned(&mut self) {
        let Some((from, own_from)) = self.matching_positions((0, 0)) else { return self.insert_from_donor() };
        let (to, own_to) = match self.rng.u8(..4) {
            0 => None,
            _ => self.matching_positions((from + 1, own_from)),
        }
        .unwrap_or((self.donor.len(), self.bytes.len()));
        self.bytes.splice(own_from..own_to, self.donor[from..to].iter().copied());
    }

    /// Finds a position in the donor and a position in this input, at or after `minimum`, that have the same byte. It
    /// samples a few such pairs and returns the pair whose surrounding bytes match best.
    fn matching_positions(&mut self, minimum: (usize, usize)) -> Option<(usize, usize)> {
        const CANDIDATES: usize = 4;
        let (donor, own, rng) = (self.donor, &self.bytes[..], &mut *self.rng);
        let candidate = |_| {
            let at = rng.choice(minimum.0..donor.len())?;
            let start = rng.choice(minimum.1..own.len())?;
            Some((at, (start..own.len()).chain(minimum.1..start).find(|it| own[*it] == donor[at])?))
        };
        let agreement = |&(at, own_at): &(usize, usize)| {
            let agrees =
                |step| donor.get(at.wrapping_add_signed(step)) == own.get(own_at.wrapping_add_signed(step));
            u8::from(!is_letter(donor[at])) + u8::from(agrees(-1)) + u8::from(agrees(1))
        };
        (0..CANDIDATES).filter_map(candidate).max_by_key(agreement)
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::super::Dictionary;
    use super::*;

    fn children(parent: &str, donor: &str, edit: fn(&mut Editor)) -> Vec<String> {
        let (dictionary, mut rng) = (Dictionary::default(), Rng::with_seed(1));
        let child = |_| {
            let mut bytes = parent.as_bytes().to_vec();
            edit(&mut Editor {
                bytes: &mut bytes,
                donor: donor.as_bytes(),
                limit: 256,
                dictionary: &dictionary,
                rng: &mut rng,
            });
            String::from_utf8_lossy(&bytes).into_owned()
        };
        (0..200).map(child).collect()
    }

    #[test]
    fn a_declaration_of_one_input_joins_that_of_another() {
        let children = children("[<!ONE a>]", "[<!TWO b><!SIX c>]", |editor| editor.splice_aligned());
        assert!(children.iter().any(|it| it.contains("<!ONE a>") && it.contains("<!SIX c>")), "{children:?}");
    }

    #[test]
    fn what_is_open_at_the_end_is_closed() {
        let children = children("f([a], {b", "", |editor| editor.extend());
        assert!(children.iter().any(|it| it == "f([a], {b})"), "{children:?}");
    }
}
