//! Finds the lines that differ between two versions of a text.

use std::ops::Range;

use gix::bstr::ByteSlice;
use gix::diff::blob::{Algorithm, InternedInput, diff_with_slider_heuristics};

/// The number of equal lines at each end that are included in the diff, so that its heuristics can shift a hunk.
const MARGIN_LINES: usize = 12;

/// The old and the new line ranges of one hunk.
pub(crate) type Span = (Range<usize>, Range<usize>);

/// A text that is indexed by line number, counted from 0.
pub(crate) struct Lines<'a> {
    pub(crate) text: &'a [u8],
    /// The byte offset of each line, followed by the text's length.
    starts: Vec<usize>,
}

impl<'a> Lines<'a> {
    pub(crate) fn new(text: &'a [u8]) -> Lines<'a> {
        let mut starts: Vec<usize> =
            [0].into_iter().chain(memchr::memchr_iter(b'\n', text).map(|at| at + 1)).collect();
        if starts.last() != Some(&text.len()) {
            starts.push(text.len());
        }
        Lines { text, starts }
    }

    pub(crate) fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub(crate) fn bytes(&self, lines: Range<usize>) -> Range<usize> {
        self.starts[lines.start.min(self.count())]..self.starts[lines.end.min(self.count())]
    }

    pub(crate) fn get(&self, lines: Range<usize>) -> &'a [u8] {
        &self.text[self.bytes(lines)]
    }

    /// Returns the text of `lines`, truncated to `limit` bytes.
    pub(crate) fn string(&self, lines: Range<usize>, limit: usize) -> String {
        let text = self.get(lines);
        text[..text.len().min(limit)].to_str_lossy().into_owned()
    }
}

/// Returns the hunks between two texts. The common prefix and suffix are skipped first, because most of a large file is
/// unchanged and comparing bytes is much faster than hashing lines.
pub(crate) fn changed_spans(old: &Lines, new: &Lines) -> Vec<Span> {
    let shorter = old.count().min(new.count());
    let is_same = |a: usize, b: usize| old.get(a..a + 1) == new.get(b..b + 1);
    let head = (0..shorter).take_while(|&line| is_same(line, line)).count();
    let tail =
        (1..=shorter - head).take_while(|back| is_same(old.count() - back, new.count() - back)).count();
    let (head, tail) = (head.saturating_sub(MARGIN_LINES), tail.saturating_sub(MARGIN_LINES));
    let input = InternedInput::new(old.get(head..old.count() - tail), new.get(head..new.count() - tail));
    let absolute = |lines: Range<u32>| head + lines.start as usize..head + lines.end as usize;
    let diff = diff_with_slider_heuristics(Algorithm::Histogram, &input);
    diff.hunks().map(|hunk| (absolute(hunk.before), absolute(hunk.after))).collect()
}

/// Whether two line ranges share a line. An empty range, which marks a removal, overlaps any range that it touches.
pub(crate) fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    if a.is_empty() || b.is_empty() {
        a.start <= b.end && b.start <= a.end
    } else {
        a.start < b.end && b.start < a.end
    }
}
