//! A prefilter that skips ordinary text quickly. A trigger is the first few bytes of something that a reader can match.

/// How many bytes of a trigger are compared.
const WIDTH: usize = 4;

/// A set of triggers, with one bit for each.
pub(super) type Set = u128;

/// For each position in a trigger and each byte, the triggers that allow that byte there.
pub(super) struct TriggerTable {
    allowed: [[Set; 256]; WIDTH],
    count: u32,
}

impl TriggerTable {
    pub(super) fn new() -> Self {
        Self { allowed: [[0; 256]; WIDTH], count: 0 }
    }

    /// Adds triggers and returns their set. Letters match in either case, `~` matches a decimal digit, and `$` matches
    /// a hexadecimal digit.
    pub(super) fn add<'a>(&mut self, triggers: impl IntoIterator<Item = &'a str>) -> Set {
        let mut starts: Vec<_> =
            triggers.into_iter().map(|trigger| &trigger.as_bytes()[..trigger.len().min(WIDTH)]).collect();
        starts.sort_unstable();
        starts.dedup();
        let mut set = 0;
        for trigger in starts {
            let bit = Set::checked_shl(1, self.count).expect("a set has a bit for every cue");
            self.count += 1;
            set |= bit;
            for (position, allowed) in self.allowed.iter_mut().enumerate() {
                let matches = |byte: &u8| match trigger.get(position) {
                    None => true,
                    Some(b'~') => byte.is_ascii_digit(),
                    Some(b'$') => byte.is_ascii_hexdigit(),
                    Some(wanted) => wanted.eq_ignore_ascii_case(byte),
                };
                (0..=u8::MAX).filter(matches).for_each(|byte| allowed[usize::from(byte)] |= bit);
            }
        }
        set
    }

    /// Returns the position of the first trigger in a text.
    pub(super) fn first(&self, text: &[u8]) -> Option<usize> {
        text.array_windows().position(|window| self.at(window) != 0)
    }

    /// Returns the triggers that start within the first `positions` bytes of a text.
    pub(super) fn within(&self, text: &[u8], positions: usize) -> Set {
        text.array_windows().take(positions).fold(0, |set, window| set | self.at(window))
    }

    #[inline]
    fn at(&self, &[a, b, c, d]: &[u8; WIDTH]) -> Set {
        let [first, second, third, fourth] = &self.allowed;
        first[usize::from(a)] & second[usize::from(b)] & third[usize::from(c)] & fourth[usize::from(d)]
    }
}
