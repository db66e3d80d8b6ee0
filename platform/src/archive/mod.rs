//! Append-only storage for records that are too large or too many for the store, and that may expire.
//!
//! Records are appended to numbered files, each after its length, its CRC-32 and its partition. Space is reclaimed by
//! deleting whole files, oldest first, so an archive never needs compaction. Every start creates a new file, so that a
//! position is never reused, even if a power loss destroyed the record that had it.

mod erase;
mod files;
mod part;
mod transfer;

use std::{
    io::Write,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

pub use files::ArchivePosition;
use files::{DAY_SECONDS, Files};
use inquest_proto::names::ProgramName;
use part::{Found, Part, is_blank, note_damage};
pub(crate) use transfer::{Importer, export};

use crate::{DamageLog, Error, Replica, Result, directory, lock, replica::partition};

/// The subdirectory of a service's directory that holds its archives.
pub(crate) const DIRECTORY: &str = "archives";

/// A handle to one archive. Clones share the same files.
#[derive(Clone)]
pub struct Archive(Arc<Mutex<Files>>);

impl Archive {
    pub(crate) fn open(
        directory: &Path,
        replica: Replica,
        max_bytes: u64,
        now: u64,
        damage: DamageLog,
    ) -> Result<Self> {
        directory::create(directory)?;
        let closed = Part::list(directory).map_err(Error::io("list", directory))?;
        let number = replica.number_after(closed.iter().map(|part| part.number).max().unwrap_or(0));
        let newest = Part::new(number, now / DAY_SECONDS);
        let (writer, directory) = (newest.create(directory)?, directory.to_owned());
        let files = Files {
            directory,
            replica,
            max_bytes,
            closed: closed.into(),
            newest,
            writer,
            is_synced: true,
            damage,
            rewriting: Arc::default(),
        };
        Ok(Self(Arc::new(Mutex::new(files))))
    }

    /// Appends a record, which may delete the oldest file. `now` is in seconds since 1970.
    pub fn append(&self, program: &ProgramName, record: &[u8], now: u64) -> Result<ArchivePosition> {
        let files = &mut *lock(&self.0);
        if files.newest.bytes >= files.file_bytes() || files.newest.day < now / DAY_SECONDS {
            files.start_file(now)?;
            files.remove_before(0)?;
        }
        let position = files.newest.number << 32 | files.newest.bytes;
        files
            .newest
            .append(&mut files.writer, partition(program), record)
            .map_err(Error::io("write to", &files.directory))?;
        files.is_synced = false;
        Ok(position)
    }

    /// Returns once all records are on the disk.
    pub fn sync(&self) -> Result<()> {
        lock(&self.0).sync()
    }

    /// The position before which all records have been deleted.
    pub fn start(&self) -> ArchivePosition {
        let files = lock(&self.0);
        files.closed.iter().map(|part| part.number).fold(files.newest.number, u64::min) << 32
    }

    /// Reads a synced record, or returns `None` if it has expired or was erased. An unreadable record is reported as
    /// damage, and also returns `None`.
    pub fn read(&self, position: ArchivePosition) -> Result<Option<Vec<u8>>> {
        Ok(match self.find(position)? {
            Some((Found::Record { record, .. }, _)) => Some(record).filter(|record| !is_blank(record)),
            Some((Found::Damaged, file)) => {
                let damage = lock(&self.0).damage.clone();
                note_damage(&damage, &file);
                if let Err(error) = self.repair(position) {
                    tracing::warn!(%error, "a damaged archive could not be repaired");
                }
                None
            }
            None => None,
        })
    }

    /// Like [`Archive::read`], for a record that was never synced. A power loss may have destroyed such a record, so no
    /// damage is reported.
    pub fn read_unsynced(&self, position: ArchivePosition) -> Result<Option<Vec<u8>>> {
        Ok(match self.find(position)? {
            Some((Found::Record { record, .. }, _)) => Some(record).filter(|record| !is_blank(record)),
            _ => None,
        })
    }

    /// Reads the content at a position, and also returns the path of its file.
    fn find(&self, position: ArchivePosition) -> Result<Option<(Found, PathBuf)>> {
        let (part, directory) = {
            let files = &mut *lock(&self.0);
            files.writer.flush().map_err(Error::io("write to", &files.directory))?;
            let part = files.closed.iter().chain([&files.newest]).find(|part| part.number == position >> 32);
            let Some(part) = part else { return Ok(None) };
            (*part, files.directory.clone())
        };
        let found = part.read(&directory, position as u32).map_err(Error::io("read in", &directory))?;
        Ok(found.map(|found| (found, part.path(&directory))))
    }

    /// Removes the records of the days that ended `lifetime` seconds ago or more.
    pub fn expire(&self, now: u64, lifetime: u64) -> Result<()> {
        let mut files = lock(&self.0);
        if files.newest.day < now / DAY_SECONDS {
            files.start_file(now)?;
        }
        files.remove_before(now.saturating_sub(lifetime) / DAY_SECONDS)
    }

    /// Starts a new file and returns its first position. Only records before that position can be erased.
    pub fn seal(&self) -> Result<ArchivePosition> {
        let mut files = lock(&self.0);
        if files.newest.bytes > 0 {
            let day = files.newest.day;
            files.start_file(day * DAY_SECONDS)?;
        }
        Ok(files.newest.number << 32)
    }

    /// Erases each record before `end` for which `keep` returns false. `end` must come from [`Archive::seal`]. This
    /// call blocks.
    pub fn retain(
        &self,
        end: ArchivePosition,
        mut keep: impl FnMut(ArchivePosition, &[u8]) -> bool,
    ) -> Result<()> {
        let (parts, directory) = {
            let files = lock(&self.0);
            (files.closed.clone(), files.directory.clone())
        };
        for part in parts.into_iter().filter(|part| part.number << 32 < end) {
            erase::rewrite(&self.0, part, &mut keep)?;
        }
        directory::remove_temp_files(&directory)
    }

    /// Zeroes the unreadable bytes of the file that holds `position`, so that the damage is reported only once.
    fn repair(&self, position: ArchivePosition) -> Result<()> {
        if lock(&self.0).newest.number == position >> 32 {
            self.seal()?;
        }
        let part = lock(&self.0).closed.iter().copied().find(|part| part.number == position >> 32);
        part.map_or(Ok(()), |part| erase::rewrite(&self.0, part, &mut |_, _| true))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::ledger;

    #[test]
    fn records_survive_a_restart_and_expire_by_age() {
        let directory = tempfile::tempdir().unwrap();
        let archive =
            Archive::open(directory.path(), Replica::SINGLE, 1 << 20, 0, DamageLog::of(directory.path()))
                .unwrap();
        let old = archive.append(&ledger(), b"old", 5).unwrap();
        let young = archive.append(&ledger(), b"young", 3 * DAY_SECONDS).unwrap();
        archive.sync().unwrap();

        let archive = Archive::open(
            directory.path(),
            Replica::SINGLE,
            1 << 20,
            3 * DAY_SECONDS,
            DamageLog::of(directory.path()),
        )
        .unwrap();
        assert_eq!(archive.read(old).unwrap().unwrap(), b"old");
        assert_eq!(archive.read_unsynced(young + 100).unwrap(), None);
        archive.expire(4 * DAY_SECONDS, 2 * DAY_SECONDS).unwrap();
        assert_eq!(archive.read(old).unwrap(), None);
        assert_eq!(archive.read(young).unwrap().unwrap(), b"young");
        assert!(old < archive.start() && archive.start() <= young);
    }

    #[test]
    fn a_damaged_record_is_noted_once_and_leaves_no_bytes_behind() {
        for (damaged, is_read) in [(0, true), (1, false), (2, true), (2, false)] {
            let data = tempfile::tempdir().unwrap();
            let (directory, damage) = (data.path().join("archive"), DamageLog::of(data.path()));
            let archive = Archive::open(&directory, Replica::SINGLE, 1 << 20, 0, damage.clone()).unwrap();
            let texts = ["first secret", "second secret", "third secret"];
            let positions = texts.map(|text| archive.append(&ledger(), text.as_bytes(), 0).unwrap());
            archive.sync().unwrap();
            let path = Part::list(&directory).unwrap()[0].path(&directory);
            let mut bytes = std::fs::read(&path).unwrap();
            bytes[positions[damaged] as u32 as usize + 5] ^= 1;
            std::fs::write(&path, bytes).unwrap();

            match is_read {
                true => assert_eq!(archive.read(positions[damaged]).unwrap(), None),
                false => archive.retain(archive.seal().unwrap(), |_, _| true).unwrap(),
            }
            assert_eq!(damage.list().unwrap().len(), 1);
            assert!(!String::from_utf8_lossy(&std::fs::read(&path).unwrap()).contains(texts[damaged]));
            damage.clear().unwrap();
            let left = positions.map(|position| archive.read(position).unwrap().is_some());
            assert!(left == [0, 1, 2].map(|at| at != damaged) && damage.list().unwrap().is_empty());
        }
    }

    #[test]
    fn a_full_archive_drops_its_oldest_records() {
        let directory = tempfile::tempdir().unwrap();
        let archive =
            Archive::open(directory.path(), Replica::SINGLE, 32 << 10, 0, DamageLog::of(directory.path()))
                .unwrap();
        let positions: Vec<_> = (0..100).map(|n| archive.append(&ledger(), &[n; 1015], 0).unwrap()).collect();
        archive.sync().unwrap();
        let on_disk: u64 = Part::list(directory.path()).unwrap().iter().map(|part| part.bytes).sum();
        assert_eq!(on_disk, 32 << 10);
        assert_eq!(archive.read(positions[67]).unwrap(), None);
        assert_eq!(archive.read(positions[68]).unwrap().unwrap(), [68; 1015]);
    }
}
