//! Records in sled, with a journal as their second copy.
//!
//! sled treats a damaged byte as the end of its log, and silently drops everything after it. So a digest of all entries
//! is checked at each start, and the intact copy repairs the damaged copy.

mod check;
mod journal;
mod tree;
mod view;

use std::{path::Path, sync::Arc};

use bytes::Bytes;
use journal::Journal;
use tree::Tree;
use view::TreeView;

use super::{
    Key, commit,
    records::{Records, View, Writes},
    salvage::{Opened, Recovery, Salvage},
};
use crate::{Error, Result};

const TREE_DIRECTORY: &str = "tree";
const JOURNAL_FILE: &str = "journal";
/// The journal may grow to twice the size of the records, and by this much more, before both are compacted.
const SLACK_BYTES: u64 = 32 << 20;

struct Sled {
    tree: Arc<Tree>,
    journal: Journal,
}

pub(super) fn create(directory: &Path) -> Result<Box<dyn Records>> {
    let tree = Arc::new(Tree::open(&directory.join(TREE_DIRECTORY))?);
    Ok(Box::new(Sled { tree, journal: Journal::open(&directory.join(JOURNAL_FILE), 0)? }))
}

pub(super) fn open(Recovery { directory, synced, damage }: Recovery<'_>) -> Result<Opened> {
    let (tree_path, journal_path) = (directory.join(TREE_DIRECTORY), directory.join(JOURNAL_FILE));
    let (synced, extent) = (synced.unwrap_or(1), journal::measure(&journal_path)?);
    let (tree, tree_commit, tree_problem) = match check::open(&tree_path) {
        Ok(tree) => {
            let tree = Arc::new(tree);
            let last = commit::last_in(&tree)?;
            (Some(tree), last, (last < synced).then(|| format!("it ends at commit {last} of {synced}")))
        }
        Err(Error::Damaged { cause, .. }) => (None, 0, Some(cause)),
        Err(error) => return Err(error),
    };
    let is_complete = tree_commit.max(extent.commit) >= synced && (tree.is_some() || extent.is_whole(synced));
    match (&tree_problem, extent.is_whole(synced)) {
        _ if !is_complete => damage.lost(
            directory,
            format!(
                "Both copies of these records were damaged. Of {synced} commits, those up to {} were saved.",
                tree_commit.max(extent.commit)
            ),
        ),
        (Some(problem), _) => damage.repaired(
            &tree_path,
            format!("It was damaged ({problem}), and has been repaired from its journal."),
        ),
        (None, false) => damage.repaired(
            &journal_path,
            format!("It was damaged at byte {}, and has been written again from sled.", extent.bytes),
        ),
        (None, true) => {}
    }
    Ok(match tree {
        Some(tree) if tree_problem.is_none() && extent.is_whole(tree_commit) => {
            // The process may have been killed after the write to the journal and before the write to sled.
            if tree_commit < extent.commit {
                commit::catch_up(&tree, journal::batches(&journal_path)?)?;
            }
            Opened::Usable(Box::new(Sled { tree, journal: Journal::open(&journal_path, extent.bytes)? }))
        }
        Some(tree) if !extent.is_whole(tree_commit) => {
            Opened::Salvaged(Salvage::of(Box::new(tree), is_complete))
        }
        _ => Opened::Salvaged(Salvage { batches: Box::new(journal::batches(&journal_path)?), is_complete }),
    })
}

impl Records for Sled {
    fn get(&self, key: &Key) -> Result<Option<Bytes>> {
        self.tree.get(key)
    }

    fn view(&self) -> Box<dyn View> {
        self.tree.view()
    }

    fn apply(&self, writes: Writes) -> Result<()> {
        self.journal.append(&writes)?;
        self.tree.apply(writes)
    }

    fn sync(&self) -> Result<()> {
        self.journal.sync()?;
        self.tree.sync()
    }

    fn copy_bytes(&self) -> u64 {
        self.tree.copy_bytes() + self.tree.live_bytes()
    }

    fn is_bloated(&self) -> bool {
        self.journal.bytes() > 2 * self.tree.live_bytes() + SLACK_BYTES
    }
}

/// The tree without its journal, which recovery reads and updates.
impl Records for Arc<Tree> {
    fn get(&self, key: &Key) -> Result<Option<Bytes>> {
        Tree::get(self, key)
    }

    fn view(&self) -> Box<dyn View> {
        Box::new(TreeView { tree: self.clone(), overwritten: self.track_overwrites() })
    }

    fn apply(&self, writes: Writes) -> Result<()> {
        Tree::apply(self, writes)
    }

    fn sync(&self) -> Result<()> {
        Tree::sync(self)
    }

    fn copy_bytes(&self) -> u64 {
        Tree::copy_bytes(self)
    }
}
