//! Ordered keys and values on the disk, in either engine. Opening a database checks, repairs and migrates it.

use std::{
    fs::File,
    ops::Bound,
    path::Path,
    sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard},
    time::{Duration, Instant},
};

use bytes::Bytes;
use tokio::sync::watch;

use super::{
    Key, Options, commit,
    generation::{Generation, Location},
    records::{Entry, View, Writes},
    salvage::{Opened, Recovery, Salvage},
};
use crate::{Error, Result, directory, lock, value_file::Watermark};

const MAX_KEY_BYTES: usize = u16::MAX as usize;
const COMPACTION_RETRY_INTERVAL: Duration = Duration::from_secs(600);
const LOCK_FILE: &str = "LOCK";

pub(super) struct Database {
    current: RwLock<Arc<Generation>>,
    /// The number of the last commit. It is locked while a commit is applied, so that a reader who has seen the
    /// commit's writes also waits for a sync that includes them.
    applied: Mutex<u64>,
    /// The number of the last commit on the disk.
    synced: Mutex<u64>,
    compaction_failed_at: Mutex<Option<Instant>>,
    failure: Failure,
    _lock: File,
}

/// The engine's first failure. After a failure, neither engine can be trusted until it is reopened.
#[derive(Clone, Default)]
struct Failure(watch::Sender<Option<String>>);

/// The records as they were at one moment.
pub(crate) struct Snapshot {
    view: Box<dyn View>,
    failure: Failure,
    generation: Arc<Generation>,
}

impl Database {
    pub(super) fn open(directory: &Path, options: &Options) -> Result<Self> {
        directory::open(directory, options.format_version)?;
        let lock = directory::lock(directory, &directory.join(LOCK_FILE))?;
        let generation = match Location::current(directory)? {
            Some(location) => recover(directory, location, options)?,
            None => Location::first(directory, options.engine).build(std::iter::empty(), || Ok(()))?,
        };
        directory::set_format(directory, options.format_version)?;
        let last = commit::last_in(&*generation.records)?;
        Ok(Self {
            current: RwLock::new(Arc::new(generation)),
            applied: Mutex::new(last),
            synced: Mutex::new(last),
            compaction_failed_at: Mutex::default(),
            failure: Failure::default(),
            _lock: lock,
        })
    }

    /// Reads a value. It sees either all writes of a commit or none.
    pub(super) fn get(&self, key: &Key) -> Result<Option<Bytes>> {
        if fits(key) { self.failure.note(self.current().records.get(key)) } else { Ok(None) }
    }

    /// A faster [`Database::get`] for the single writer, which cannot race with a commit.
    pub(super) fn get_as_writer(&self, key: &Key) -> Result<Option<Bytes>> {
        if fits(key) { self.failure.note(self.current().records.get_as_writer(key)) } else { Ok(None) }
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        let generation = self.current().clone();
        Snapshot { view: generation.records.view(), failure: self.failure.clone(), generation }
    }

    /// Stores all of the writes or none. They survive a kill at once, and a power loss after [`Database::sync`]. Only
    /// the single writer may call this.
    pub(super) fn apply(&self, writes: Writes) -> Result<()> {
        if let Some(key) = writes.keys().find(|key| !fits(key)) {
            return Err(Error::TooLarge { what: "a name", bytes: key.0.len(), limit: MAX_KEY_BYTES });
        }
        self.check_health()?;
        self.compact_if_bloated();
        let mut applied = lock(&self.applied);
        self.failure.note(self.current().records.apply(commit::numbered(writes, *applied + 1)))?;
        *applied += 1;
        Ok(())
    }

    /// Returns once all commits are on the disk. The result is whether this call synced any commit.
    pub(super) fn sync(&self) -> Result<bool> {
        let wanted = *lock(&self.applied);
        let mut synced = lock(&self.synced);
        if *synced >= wanted {
            return Ok(false);
        }
        // The kernel reports a failed write only once, so a second sync would seem to succeed.
        self.check_health()?;
        let applied = *lock(&self.applied);
        let generation = self.current().clone();
        self.failure.note(generation.sync(applied))?;
        *synced = applied;
        Ok(true)
    }

    /// Copies the records into new files, which contain no deleted or overwritten data. Only the single writer may call
    /// this.
    pub(super) fn compact(&self) -> Result<()> {
        let old = self.current().clone();
        let Location { directory, engine, .. } = &old.files.location;
        // A copy that fills the disk would make every other writer fail.
        let needed = old.records.copy_bytes();
        if directory::free_bytes(directory)? < needed {
            let cause = format!("rewriting it needs {} MiB of free disk", needed.div_ceil(1 << 20));
            return Err(Error::Store { directory: directory.clone(), cause });
        }
        let entries = self.snapshot().scan(&Key(Vec::new()));
        let new = old.files.location.next(*engine).build(commit::copy_of(entries), || Ok(()))?;
        *self.current.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(new);
        old.retire();
        Ok(())
    }

    /// Compacts the files if needed. The current files stay usable after a failure, so compaction is simply retried
    /// later.
    fn compact_if_bloated(&self) {
        let mut failed_at = lock(&self.compaction_failed_at);
        let is_due = self.current().records.is_bloated();
        if is_due
            && failed_at.is_none_or(|time| time.elapsed() > COMPACTION_RETRY_INTERVAL)
            && let Err(error) = self.compact()
        {
            tracing::warn!(%error, "a database keeps growing, since it could not be compacted");
            *failed_at = Some(Instant::now());
        }
    }

    pub(super) fn close(&self) -> Result<()> {
        self.sync()?;
        self.current().records.checkpoint()
    }

    /// Waits until the engine fails, and returns the cause.
    pub(super) fn failure(&self) -> impl Future<Output = Option<String>> + use<> {
        let mut failure = self.failure.0.subscribe();
        async move { failure.wait_for(Option::is_some).await.ok()?.clone() }
    }

    fn check_health(&self) -> Result<()> {
        match self.failure.0.borrow().clone() {
            Some(cause) => {
                Err(Error::Store { directory: self.current().files.location.directory.clone(), cause })
            }
            None => Ok(()),
        }
    }

    fn current(&self) -> RwLockReadGuard<'_, Arc<Generation>> {
        self.current.read().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Failure {
    fn note<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| {
            let cause = match error {
                Error::Damaged { .. } => format!("{error}; start Inquest again to repair it"),
                _ => error.to_string(),
            };
            self.0.send_modify(|failure| _ = failure.get_or_insert(cause));
        })
    }
}

impl Snapshot {
    /// The encoded records whose keys begin with `prefix`.
    pub(crate) fn scan(&self, prefix: &Key) -> impl DoubleEndedIterator<Item = Result<Entry>> + use<> {
        self.scan_from(prefix, prefix)
    }

    /// Like [`Snapshot::scan`], starting at the key `start`.
    pub(super) fn scan_from(
        &self,
        prefix: &Key,
        start: &Key,
    ) -> impl DoubleEndedIterator<Item = Result<Entry>> + use<> {
        let (start, end) = (start.max(prefix), prefix.successor());
        let has_room = fits(start) && end.as_ref().is_none_or(|end| start.0 < *end);
        let range = (Bound::Included(start.0.clone()), end.map_or(Bound::Unbounded, Bound::Excluded));
        let (failure, generation) = (self.failure.clone(), self.generation.clone());
        has_room.then(|| self.view.range(range)).into_iter().flatten().map(move |entry| {
            // The scan keeps the generation's files from being removed.
            let _ = &generation;
            failure.note(entry)
        })
    }
}

/// Opens a generation, and copies it into a new one if it is damaged or in another engine.
fn recover(store: &Path, location: Location, options: &Options) -> Result<Generation> {
    let damage = &options.damage;
    let synced = Watermark::read(&location.directory, damage)?;
    let Salvage { batches, is_complete } =
        match location.engine.open(Recovery { directory: &location.directory, synced, damage })? {
            Opened::Usable(records) if location.engine == options.engine => {
                return Generation::new(location, records);
            }
            Opened::Usable(records) => {
                tracing::info!(directory = %store.display(), "moving the records to {}", options.engine);
                Salvage::of(records, true)
            }
            Opened::Salvaged(salvage) => salvage,
        };
    let drop_after_loss = options.drop_after_loss.as_ref().filter(|_| !is_complete);
    let batches = batches.map(|writes| {
        let mut writes = writes?;
        writes.retain(|key, _| drop_after_loss.is_none_or(|prefix| !key.0.starts_with(&prefix.0)));
        Ok(writes)
    });
    let generation = location.next(options.engine).build(batches, || {
        if drop_after_loss.is_some() {
            let problem = "A revocation may be among what was lost, so the projects' tokens no longer work. \
                           A restore brings them back, and `inquest tokens create` makes new ones.";
            damage.lost(store, problem);
        }
        directory::set_format(store, options.format_version)
    })?;
    match is_complete {
        true => location.remove()?,
        false => directory::rename(&location.directory, &damage.quarantine_path(store)?)?,
    }
    Ok(generation)
}

/// Whether a key is within the length limit. fjall would panic on a longer key.
fn fits(key: &Key) -> bool {
    key.0.len() <= MAX_KEY_BYTES
}
