//! Generations: the numbered directories, such as `sled-3`, that hold a store's records.
//!
//! A migration, a repair and a compaction all copy the records into the next generation. The new generation is marked
//! as unfinished until the copy is on the disk, so a kill at any point leaves one complete generation.

use std::{
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
};

use super::{
    commit,
    engine::Engine,
    records::{Records, Writes},
};
use crate::{Result, directory, value_file::Watermark};

/// Format 1 has one generation, in fjall.
const FORMAT_1_DIRECTORY: &str = "records";
const UNFINISHED_EXTENSION: &str = "unfinished";

/// The directory, engine and number of a generation.
#[derive(Clone)]
pub(super) struct Location {
    pub(super) engine: Engine,
    pub(super) directory: PathBuf,
    number: u64,
}

pub(super) struct Generation {
    pub(super) records: Box<dyn Records>,
    watermark: Watermark,
    /// This is the last field, so that the records are closed before their files are removed.
    pub(super) files: Files,
}

pub(super) struct Files {
    pub(super) location: Location,
    is_replaced: AtomicBool,
}

impl Location {
    pub(super) fn first(store: &Path, engine: Engine) -> Self {
        Self::new(store, engine, 1)
    }

    pub(super) fn next(&self, engine: Engine) -> Self {
        Self::new(self.directory.parent().unwrap_or(Path::new("")), engine, self.number + 1)
    }

    /// The newest finished generation of a store. All others are removed.
    pub(super) fn current(store: &Path) -> Result<Option<Self>> {
        let mut all: Vec<Self> = directory::list(store)?.into_iter().filter_map(Self::parse).collect();
        all.sort_by_key(|location| (!location.marker().exists(), location.number));
        let current = all.pop_if(|location| !location.marker().exists());
        all.iter().try_for_each(Self::remove)?;
        Ok(current)
    }

    /// Copies records into a new generation here. `before_finishing` runs once they are on the disk.
    pub(super) fn build(
        self,
        batches: impl Iterator<Item = Result<Writes>>,
        before_finishing: impl FnOnce() -> Result<()>,
    ) -> Result<Generation> {
        directory::write_atomically(&self.marker(), b"")?;
        directory::remove(&self.directory)?;
        directory::create(&self.directory)?;
        let fill = || {
            let records = self.engine.create(&self.directory)?;
            // The commit number is written last, so a copy that has it is known to be complete.
            let mut last = 0;
            for writes in batches {
                let mut writes = writes?;
                last = commit::number_of(&writes).unwrap_or(0).max(last);
                writes.remove(&commit::KEY);
                records.apply(writes)?;
            }
            records.apply(commit::numbered(Writes::new(), last.max(1)))?;
            records.checkpoint()?;
            let generation = Generation::new(self.clone(), records)?;
            before_finishing().map(|()| generation)
        };
        // Delete a failed copy, because it may have filled the disk.
        let generation = fill().inspect_err(|_| drop(self.remove()))?;
        directory::remove_file(&self.marker())?;
        directory::sync(&self.directory.join("..")).map(|()| generation)
    }

    pub(super) fn remove(&self) -> Result<()> {
        directory::remove(&self.directory)?;
        directory::remove_file(&self.marker())
    }

    fn new(store: &Path, engine: Engine, number: u64) -> Self {
        Self { engine, directory: store.join(format!("{engine}-{number}")), number }
    }

    fn parse(directory: PathBuf) -> Option<Self> {
        let (engine, number) = match directory.file_name()?.to_str()? {
            FORMAT_1_DIRECTORY => (Engine::Fjall, 0),
            name => {
                let (engine, number) = name.split_once('-')?;
                (engine.parse().ok()?, number.parse().ok()?)
            }
        };
        Some(Self { engine, directory, number })
    }

    fn marker(&self) -> PathBuf {
        self.directory.with_extension(UNFINISHED_EXTENSION)
    }
}

impl Generation {
    /// Syncs the records, since a killed process may have left commits that are not on the disk yet.
    pub(super) fn new(location: Location, records: Box<dyn Records>) -> Result<Self> {
        records.sync()?;
        let watermark = Watermark::create(&location.directory, commit::last_in(&*records)?)?;
        Ok(Self { records, watermark, files: Files { location, is_replaced: AtomicBool::new(false) } })
    }

    /// Returns once the commits up to this number are on the disk.
    pub(super) fn sync(&self, commit: u64) -> Result<()> {
        self.records.sync()?;
        self.watermark.set(commit)
    }

    /// Marks the files for deletion once their last reader has finished.
    pub(super) fn retire(&self) {
        self.files.is_replaced.store(true, Ordering::Relaxed);
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        if *self.is_replaced.get_mut()
            && let Err(error) = self.location.remove()
        {
            tracing::warn!(%error, "replaced records stay on the disk until the next start");
        }
    }
}
