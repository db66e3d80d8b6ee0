//! Which blocks have run, roughly how often within one run, and in how many runs.

use std::ops::Range;

use inquest_symex_runner::BlockId;

/// The number of hit-count classes: 1, 2, 3, 4 to 7, 8 to 15 and so on, and a saturated counter.
const CLASSES: usize = 10;

/// The weight of a new or rare block, relative to a new or rare hit count of a known block.
const BLOCK_SCORE: f64 = 3.0;

/// The coverage of one run: the blocks that it entered, sorted by id, with their hit counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Footprint(Vec<(BlockId, u8)>);

/// The coverage that a run adds to all earlier runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Gain {
    pub blocks: Vec<BlockId>,
    /// Whether a known block ran a new number of times.
    pub counts: bool,
    /// Whether the run exited, and entered a block that no earlier exiting run had entered.
    pub is_test: bool,
}

/// The accumulated coverage of many runs, with an entry for each block.
#[derive(Clone, Debug)]
pub(crate) struct Coverage(Vec<Frequency>);

/// The number of runs that entered a block.
#[derive(Clone, Copy, Debug, Default)]
struct Frequency {
    all: u32,
    by_class: [u32; CLASSES],
}

impl Footprint {
    pub(crate) fn new(hits: &[u8]) -> Self {
        const WORD: usize = 8;
        let mut entered = Vec::with_capacity(256);
        let mut add = |first: usize, counts: &[u8]| {
            for (index, count) in counts.iter().enumerate() {
                if *count > 0 {
                    entered.push(((first + index) as BlockId, *count));
                }
            }
        };
        let (words, rest) = hits.as_chunks::<WORD>();
        for (index, word) in words.iter().enumerate() {
            if u64::from_ne_bytes(*word) != 0 {
                add(index * WORD, word);
            }
        }
        add(words.len() * WORD, rest);
        Self(entered)
    }

    pub(crate) fn blocks(&self) -> impl ExactSizeIterator<Item = BlockId> + '_ {
        self.0.iter().map(|(block, _)| *block)
    }

    pub(crate) fn blocks_in(&self, range: &Range<BlockId>) -> impl Iterator<Item = BlockId> + '_ {
        let [start, end] =
            [range.start, range.end].map(|id| self.0.partition_point(|(block, _)| *block < id));
        self.0[start..end].iter().map(|(block, _)| *block)
    }

    /// Each block with the class of its hit count.
    pub(crate) fn features(&self) -> impl Iterator<Item = (BlockId, u8)> + '_ {
        self.0.iter().map(|(block, count)| (*block, class(*count) as u8))
    }

    pub(crate) fn count(&self, block: BlockId) -> u8 {
        self.0.binary_search_by_key(&block, |(block, _)| *block).map_or(0, |index| self.0[index].1)
    }

    pub(crate) fn enters(&self, block: BlockId) -> bool {
        self.count(block) > 0
    }
}

impl Gain {
    pub(crate) fn is_empty(&self) -> bool {
        self.blocks.is_empty() && !self.counts
    }

    pub(crate) fn score(&self) -> f64 {
        if self.blocks.is_empty() { f64::from(self.counts) } else { BLOCK_SCORE }
    }

    pub(crate) fn include(&mut self, other: Gain) {
        self.blocks.extend(other.blocks);
        self.counts |= other.counts;
        self.is_test |= other.is_test;
    }
}

impl Coverage {
    pub(crate) fn new(blocks: usize) -> Self {
        Self(vec![Frequency::default(); blocks])
    }

    pub(crate) fn covers(&self, block: BlockId) -> bool {
        self.0[block as usize].all != 0
    }

    /// The number of runs that entered a block.
    pub(crate) fn runs(&self, block: BlockId) -> u32 {
        self.0[block as usize].all
    }

    /// Whether `block` is not much more common than `rare`. Such blocks tend to belong to the same feature of the
    /// program.
    pub(crate) fn is_about_as_rare(&self, block: BlockId, rare: BlockId) -> bool {
        const MOST_TIMES: u32 = 12;
        self.runs(block) / MOST_TIMES <= self.runs(rare)
    }

    pub(crate) fn add(&mut self, footprint: &Footprint) -> Gain {
        let mut gain = Gain::default();
        for (block, count) in &footprint.0 {
            let frequency = &mut self.0[*block as usize];
            let in_class = &mut frequency.by_class[class(*count)];
            if frequency.all == 0 {
                gain.blocks.push(*block);
            } else if *in_class == 0 {
                gain.counts = true;
            }
            *in_class = in_class.saturating_add(1);
            frequency.all = frequency.all.saturating_add(1);
        }
        gain
    }

    /// Returns a score that is high if the run did something that few other runs did.
    pub(crate) fn rarity(&self, footprint: &Footprint) -> f64 {
        // Without this, the one run that just found a block would outweigh everything.
        const SMOOTHING: f64 = 16.0;
        let (mut rarest_block, mut rarest_count) = (u32::MAX, u32::MAX);
        for (block, count) in &footprint.0 {
            let frequency = &self.0[*block as usize];
            rarest_block = rarest_block.min(frequency.all);
            rarest_count = rarest_count.min(frequency.by_class[class(*count)]);
        }
        let rarity = |runs: u32| (f64::from(runs) + SMOOTHING).sqrt().recip();
        BLOCK_SCORE * rarity(rarest_block) + rarity(rarest_count)
    }
}

fn class(count: u8) -> usize {
    match count {
        0 | 1 => 0,
        2 => 1,
        u8::MAX => CLASSES - 1,
        _ => count.ilog2() as usize + 1,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_new_only_in_a_new_class() {
        let mut coverage = Coverage::new(11);
        let mut add = |count| coverage.add(&Footprint::new(&[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, count]));
        assert_eq!(add(1).blocks, [10]);
        let new: Vec<u8> = (1..=u8::MAX).filter(|count| add(*count).counts).collect();
        assert_eq!(new, [2, 3, 4, 8, 16, 32, 64, 128, 255]);
    }
}
