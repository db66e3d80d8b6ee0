//! A snapshot of sled's records. sled has no snapshots, so the writer saves the old value of each overwritten key for
//! every open view.

use std::{ops::Bound, sync::Arc};

use super::tree::{Overwritten, Tree};
use crate::{
    Key, Result, lock,
    store::records::{Entries, Entry, KeyRange, View},
};

#[derive(Clone)]
pub(super) struct TreeView {
    pub(super) tree: Arc<Tree>,
    pub(super) overwritten: Arc<Overwritten>,
}

struct Scan {
    view: TreeView,
    /// The range that has not been read yet. It is `None` after an error or the end.
    range: Option<KeyRange>,
}

impl View for TreeView {
    fn range(&self, range: KeyRange) -> Entries {
        Box::new(Scan { view: self.clone(), range: Some(range) })
    }
}

impl Scan {
    /// Takes the first or the last record of the range.
    fn take_end(&mut self, is_last: bool) -> Result<Option<Entry>> {
        let Some(mut range) = self.range.take() else { return Ok(None) };
        let hold = self.view.tree.hold_writes();
        let overwritten = lock(&self.view.overwritten);
        while !is_empty(&range) {
            let present = self.view.tree.end_of(&range, is_last, &hold)?;
            let mut old = overwritten.range(range.clone());
            let old = if is_last { old.next_back() } else { old.next() };
            let comes_first =
                |key: &Vec<u8>, (other, _): &Entry| if is_last { *key >= other.0 } else { *key <= other.0 };
            let (key, value) = match (old, present) {
                (Some((key, value)), present) if present.as_ref().is_none_or(|it| comes_first(key, it)) => {
                    (Key(key.clone()), value.clone())
                }
                (_, Some((key, value))) => (key, Some(value)),
                (_, None) => break,
            };
            *(if is_last { &mut range.1 } else { &mut range.0 }) = Bound::Excluded(key.0.clone());
            if let Some(value) = value {
                self.range = Some(range);
                return Ok(Some((key, value)));
            }
        }
        Ok(None)
    }
}

impl Iterator for Scan {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        self.take_end(false).transpose()
    }
}

impl DoubleEndedIterator for Scan {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.take_end(true).transpose()
    }
}

fn is_empty(range: &KeyRange) -> bool {
    match range {
        (Bound::Unbounded, _) | (_, Bound::Unbounded) => false,
        (Bound::Included(start), Bound::Included(end)) => start > end,
        (Bound::Included(start) | Bound::Excluded(start), Bound::Included(end) | Bound::Excluded(end)) => {
            start >= end
        }
    }
}
