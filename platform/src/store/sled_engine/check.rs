//! Opens sled's files on a thread of their own, because on damaged ones sled may panic or loop for ever.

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
/// Before its first entry it replays its log, at no less than this rate.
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

/// The stuck thread holds a lock that all of sled's trees share, so only a new process can go on. That one finds
/// the tree set aside, and builds it again from the journal.
fn give_up(path: &Path) -> Error {
    let aside = path.with_extension("damaged");
    let cause =
        "it is damaged so that sled cannot finish reading it; start Inquest again to repair it".into();
    directory::remove(&aside)
        .and_then(|()| directory::rename(path, &aside))
        .err()
        .unwrap_or(Error::Store { directory: path.to_owned(), cause })
}
