//! Opens and checks sled's files on a separate thread, because sled may panic or loop forever on damaged files.

use std::{
    fs,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use super::tree::Tree;
use crate::{Error, Result, directory};

/// sled counts as stuck when it reads no entry for this long.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// The slowest expected rate at which sled replays its log before it returns the first entry.
const SLOWEST_BYTES_PER_SECOND: u64 = 1 << 20;

/// The verified tree, or [`Error::Damaged`].
pub(super) fn open(path: &Path) -> Result<Tree> {
    let size = |file| fs::metadata(file).map_or(0, |metadata| metadata.len());
    let bytes: u64 = directory::list(path)?.into_iter().map(size).sum();
    let timeout = STALL_TIMEOUT + Duration::from_secs(bytes / SLOWEST_BYTES_PER_SECOND);
    let ((sender, outcome), entries) = (mpsc::channel(), Arc::new(AtomicU64::new(0)));
    let (owned_path, counter) = (path.to_owned(), entries.clone());
    thread::spawn(move || {
        let count = || _ = counter.fetch_add(1, Ordering::Relaxed);
        let _ = sender.send(Tree::open(&owned_path).and_then(|tree| tree.verify(count)));
    });
    let mut seen = 0;
    loop {
        match outcome.recv_timeout(timeout) {
            Ok(outcome) => return outcome,
            Err(RecvTimeoutError::Disconnected) => return Err(Error::damaged(path, "sled panicked on it")),
            Err(RecvTimeoutError::Timeout) if entries.load(Ordering::Relaxed) > seen => {
                seen = entries.load(Ordering::Relaxed);
            }
            Err(RecvTimeoutError::Timeout) => return Err(give_up(path)),
        }
    }
}

/// Renames the tree's directory and returns a fatal error. The stuck thread holds a lock that all of sled's trees
/// share, so the process must restart. The next start finds no tree, and rebuilds it from the journal.
fn give_up(path: &Path) -> Error {
    let aside = path.with_extension("damaged");
    let cause =
        "it is damaged so that sled cannot finish reading it; start Inquest again to repair it".into();
    directory::remove(&aside)
        .and_then(|()| directory::rename(path, &aside))
        .err()
        .unwrap_or(Error::Store { directory: path.to_owned(), cause })
}
