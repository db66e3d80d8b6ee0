//! The set of files that make up one archive.

use std::{
    collections::VecDeque,
    fs::File,
    io::{BufWriter, Write},
    path::PathBuf,
    sync::{Arc, Mutex},
};

use super::part::Part;
use crate::{DamageLog, Error, Replica, Result};

pub(super) const DAY_SECONDS: u64 = 24 * 3600;
const FILES_IN_A_FULL_ARCHIVE: u64 = 32;
/// Keeps offsets within 32 bits.
const MAX_FILE_BYTES: u64 = 1 << 30;

/// The position of a record: the file's number in the upper 32 bits, and the offset in the lower 32 bits.
pub type ArchivePosition = u64;

/// The closed files of an archive, and the newest file with its writer.
pub(super) struct Files {
    pub(super) directory: PathBuf,
    pub(super) replica: Replica,
    pub(super) max_bytes: u64,
    /// The files that are no longer appended to, oldest first.
    pub(super) closed: VecDeque<Part>,
    pub(super) newest: Part,
    pub(super) writer: BufWriter<File>,
    pub(super) is_synced: bool,
    pub(super) damage: DamageLog,
    /// Held while a file is copied and replaced, so that one copy cannot undo another.
    pub(super) rewriting: Arc<Mutex<()>>,
}

impl Files {
    pub(super) fn file_bytes(&self) -> u64 {
        (self.max_bytes / FILES_IN_A_FULL_ARCHIVE).clamp(1, MAX_FILE_BYTES)
    }

    pub(super) fn sync(&mut self) -> Result<()> {
        if !self.is_synced {
            let synced = self.writer.flush().and_then(|()| self.writer.get_ref().sync_data());
            synced.map_err(Error::io("write to", &self.directory))?;
            self.is_synced = true;
        }
        Ok(())
    }

    pub(super) fn start_file(&mut self, now: u64) -> Result<()> {
        self.sync()?;
        let next = Part::new(self.replica.number_after(self.newest.number), now / DAY_SECONDS);
        self.writer = next.create(&self.directory)?;
        self.closed.push_back(std::mem::replace(&mut self.newest, next));
        Ok(())
    }

    /// Deletes the files from before `day`, and further old files until the newest file has space to grow to full size.
    pub(super) fn remove_before(&mut self, day: u64) -> Result<()> {
        let mut bytes = self.file_bytes() + self.closed.iter().map(|part| part.bytes).sum::<u64>();
        while let Some(oldest) = self.closed.pop_front_if(|part| part.day < day || bytes > self.max_bytes) {
            oldest.remove(&self.directory)?;
            bytes -= oldest.bytes;
        }
        Ok(())
    }
}
