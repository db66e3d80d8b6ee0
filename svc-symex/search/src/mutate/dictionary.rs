//! The strings and numbers that a program compares its data with.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use fastrand::Rng;

use crate::outline::is_letter;

/// Identifies a piece of a program's code. Each language chooses its own numbering.
type BlockId = u32;

const MAX_TOKENS: usize = 4096;
const MAX_TOKEN_BYTES: usize = 64;

/// Limits of common integer types, and common buffer sizes.
const BOUNDARY_VALUES: [i64; 22] = [
    0,
    1,
    -1,
    2,
    10,
    16,
    32,
    64,
    100,
    127,
    128,
    255,
    256,
    1000,
    1024,
    4096,
    i16::MAX as i64,
    u16::MAX as i64,
    i32::MAX as i64,
    i32::MIN as i64,
    u32::MAX as i64,
    i64::MAX,
];

/// The tokens and numbers that mutation inserts into inputs.
#[derive(Clone, Debug, Default)]
pub struct Dictionary {
    tokens: Vec<Vec<u8>>,
    known: HashSet<Vec<u8>>,
    /// Tokens suggested by a report or by the code around its crash. Repeating a token increases its weight.
    preferred: Vec<Vec<u8>>,
    /// Lengths suggested by a report.
    sizes: Vec<usize>,
    /// The bytes that the program compares with. A byte is listed once for each comparison.
    bytes: Vec<u8>,
    integers: Vec<i64>,
    floats: Vec<f64>,
    /// The tokens that look like command-line options.
    options: Vec<Vec<u8>>,
    hints: Arc<Hints>,
    /// The blocks whose tokens (at index `TOKENS`) and bytes (at index `BYTES`) are currently preferred.
    focus: [Vec<BlockId>; 2],
}

/// For each block, the tokens that it uses (at index `TOKENS`) and the bytes that it compares with (at index `BYTES`).
type Hints = [HashMap<BlockId, Vec<Vec<u8>>>; 2];
const TOKENS: usize = 0;
const BYTES: usize = 1;

impl Dictionary {
    /// Records that a block compares something with this integer, which is `width` bits wide.
    pub fn add_integer(&mut self, block: BlockId, value: u64, width: u8) {
        let unused = 64 - u32::from(width.clamp(1, 64));
        let signed = (value << unused) as i64 >> unused;
        if let Err(position) = self.integers.binary_search(&signed) {
            self.integers.insert(position, signed);
        }
        // Comparisons with zero and one are mostly about flags and pointers, not about text.
        if let Some(byte) = u8::try_from(value).ok().filter(|byte| *byte > 1) {
            self.bytes.push(byte);
            Arc::make_mut(&mut self.hints)[BYTES].entry(block).or_default().push(vec![byte]);
        }
    }

    /// Records that the program compares something with this number.
    pub fn add_float(&mut self, value: f64) {
        self.floats.push(value);
    }

    /// Records that a block uses this string.
    pub fn add_use(&mut self, block: BlockId, token: &[u8]) {
        Arc::make_mut(&mut self.hints)[TOKENS].entry(block).or_default().push(token.to_vec());
    }

    /// Prefers the strings and bytes of these blocks from now on.
    pub fn focus_on(&mut self, blocks: &[BlockId]) {
        for (focus, hints) in self.focus.iter_mut().zip(&*self.hints) {
            *focus = blocks.iter().copied().filter(|block| hints.contains_key(block)).collect();
        }
    }

    /// Chooses a token or a byte from one of the blocks in focus.
    fn hint(&self, kind: usize, rng: &mut Rng) -> Option<&Vec<u8>> {
        let block = rng.choice(&self.focus[kind])?;
        rng.choice(&self.hints[kind][block])
    }

    pub(super) fn token_in_focus(&self, rng: &mut Rng) -> Option<Vec<u8>> {
        self.hint(TOKENS, rng).cloned()
    }

    pub fn learn(&mut self, token: &[u8]) {
        let fits = (1..=MAX_TOKEN_BYTES).contains(&token.len()) && self.tokens.len() < MAX_TOKENS;
        if fits && self.known.insert(token.to_vec()) {
            self.tokens.push(token.to_vec());
            self.options.extend(token.starts_with(b"-").then(|| token.to_vec()));
        }
    }

    /// Adds a token that is probably related to the target crash. Each call increases the token's weight.
    pub fn prefer(&mut self, token: &[u8]) {
        self.learn(token);
        self.preferred.push(token.to_vec());
    }

    /// Adds a length that is probably related to the target crash.
    pub fn add_size(&mut self, size: usize) {
        self.sizes.push(size);
    }

    pub fn options(&self) -> &[Vec<u8>] {
        &self.options
    }

    pub(super) fn knows(&self, token: &[u8]) -> bool {
        self.known.contains(token)
    }

    /// Whether a text contains a word that was passed to [`Self::prefer`].
    pub fn has_preferred_word(&self, text: &[u8]) -> bool {
        let mut words = text.split(|byte| !is_letter(*byte)).filter(|word| word.len() > 1);
        !self.preferred.is_empty()
            && words.any(|word| self.preferred.iter().any(|preferred| preferred == word))
    }

    /// Chooses one of the program's strings, or a single byte if the program has no strings.
    pub(super) fn token(&self, rng: &mut Rng) -> Vec<u8> {
        let preferred =
            if self.preferred.is_empty() || rng.u8(..4) != 0 { None } else { rng.choice(&self.preferred) };
        let token = preferred
            .or_else(|| self.hint(TOKENS, rng).filter(|_| rng.bool()))
            .or_else(|| rng.choice(&self.tokens));
        token.cloned().unwrap_or_else(|| vec![self.byte(rng)])
    }

    /// Like [`Self::token`], but chooses a token that looks like an identifier.
    pub(super) fn word(&self, rng: &mut Rng) -> Vec<u8> {
        const ATTEMPTS: usize = 4;
        let mut tokens = (0..ATTEMPTS).map(|_| self.token(rng));
        tokens.find(|token| token.iter().copied().all(is_letter)).unwrap_or_else(|| vec![crate::FILLER])
    }

    /// Chooses a length that may cause an overflow: one from [`Self::add_size`], or one that the program compares with.
    pub(super) fn size(&self, rng: &mut Rng) -> Option<usize> {
        const PLAUSIBLE: std::ops::Range<i64> = 24..1 << 17;
        match rng.u8(..4) {
            0 | 1 if !self.sizes.is_empty() => rng.choice(&self.sizes).copied(),
            0 | 2 => {
                let [start, end] = [PLAUSIBLE.start, PLAUSIBLE.end]
                    .map(|it| self.integers.partition_point(|known| *known < it));
                rng.choice(&self.integers[start..end]).map(|size| *size as usize)
            }
            _ => None,
        }
    }

    pub(super) fn option(&self, rng: &mut Rng) -> Vec<u8> {
        rng.choice(&self.options).cloned().unwrap_or_else(|| vec![b'-', self.byte(rng)])
    }

    /// Generates a value to put between two delimiters.
    pub(super) fn value(&self, rng: &mut Rng) -> Vec<u8> {
        match rng.u8(..8) {
            0 => Vec::new(),
            1 => vec![self.byte(rng)],
            2 => vec![self.byte(rng), self.byte(rng)],
            3 | 4 => self.numeral(rng).into_bytes(),
            _ => self.token(rng),
        }
    }

    pub(super) fn byte(&self, rng: &mut Rng) -> u8 {
        match rng.u8(..10) {
            0 => rng.u8(..),
            1 | 2 => rng.u8(b' '..=b'~'),
            3 => rng.choice(*b"\n\n  \t01a").unwrap_or(b' '),
            _ => {
                let known = self
                    .hint(BYTES, rng)
                    .filter(|_| rng.bool())
                    .map(|hint| hint[0])
                    .or_else(|| rng.choice(&self.bytes).copied());
                known.unwrap_or_else(|| rng.u8(..))
            }
        }
    }

    pub(super) fn integer(&self, rng: &mut Rng) -> i64 {
        let known = if rng.bool() { rng.choice(&self.integers).copied() } else { None };
        let value = known.unwrap_or_else(|| BOUNDARY_VALUES[rng.usize(..BOUNDARY_VALUES.len())]);
        if rng.bool() { value } else { value.wrapping_add(rng.i64(-1..=1)) }
    }

    /// Generates a number in one of the common textual notations.
    pub(super) fn numeral(&self, rng: &mut Rng) -> String {
        match rng.u8(..12) {
            0..=2 => rng.u8(..20).to_string(),
            9 if !self.sizes.is_empty() => self.sizes[rng.usize(..self.sizes.len())].to_string(),
            3 => format!("-{}", rng.u8(..20)),
            4 => (rng.u64(..) >> rng.u32(..64)).to_string(),
            5 => format!("{:x}", self.integer(rng) as u32),
            6 => format!("{}.{}", rng.i8(-9..100), rng.u16(..1000)),
            7 => format!("{}e{}", rng.i8(-9..10), rng.i16(-330..330) >> rng.u32(..6)),
            8 if !self.floats.is_empty() => format!("{:?}", self.floats[rng.usize(..self.floats.len())]),
            _ => self.integer(rng).to_string(),
        }
    }
}
