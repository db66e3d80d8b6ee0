//! Records that are too large or too many for the store, and that may be lost to age.
//!
//! They are appended to numbered files, each behind its length and its CRC-32. Space is given back a
//! file at a time, oldest first, so an archive never needs compacting. Every start begins a new file,
//! so that no place is given out twice, even if a power loss took the record that had it.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{BufWriter, ErrorKind, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use crate::{Error, Result, folder, lock};

const DAY_SECONDS: u64 = 24 * 3600;
const FILES_IN_A_FULL_ARCHIVE: u64 = 32;
/// Keeps offsets within 32 bits.
const MAX_FILE_BYTES: u64 = 1 << 30;
const HEADER_BYTES: usize = 8;
const WRITE_BUFFER_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub struct Archive(Arc<Mutex<Files>>);

/// Where a record lies: the file's number in the upper half, the offset in the lower.
pub type Place = u64;

struct Files {
    folder: PathBuf,
    max_bytes: u64,
    /// Oldest first.
    closed: VecDeque<Part>,
    newest: Part,
    writer: BufWriter<File>,
    is_synced: bool,
}

/// A file, which holds records of one day.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Part {
    number: u64,
    day: u64,
    bytes: u64,
}

impl Archive {
    pub(crate) fn open(folder: &Path, max_bytes: u64, now: u64) -> Result<Self> {
        folder::create(folder)?;
        let closed = Part::list(folder).map_err(Error::io("list", folder))?;
        let number = closed.last().map_or(1, |last| last.number + 1);
        let newest = Part { number, day: now / DAY_SECONDS, bytes: 0 };
        let (writer, folder) = (newest.create(folder)?, folder.to_owned());
        let files = Files { folder, max_bytes, closed: closed.into(), newest, writer, is_synced: true };
        Ok(Self(Arc::new(Mutex::new(files))))
    }

    /// Adds a record, which may push the oldest out. `now` is in seconds since 1970.
    pub fn append(&self, record: &[u8], now: u64) -> Result<Place> {
        let files = &mut *lock(&self.0);
        if files.newest.bytes >= files.file_bytes() || files.newest.day < now / DAY_SECONDS {
            files.start_file(now)?;
            files.remove_before(0)?;
        }
        let place = files.newest.number << 32 | files.newest.bytes;
        let header = [record.len() as u32, crc32fast::hash(record)].map(u32::to_le_bytes);
        let written =
            files.writer.write_all(header.as_flattened()).and_then(|()| files.writer.write_all(record));
        written.map_err(Error::io("write to", &files.folder))?;
        files.newest.bytes += (HEADER_BYTES + record.len()) as u64;
        files.is_synced = false;
        Ok(place)
    }

    /// Returns once all records are on the disk.
    pub fn sync(&self) -> Result<()> {
        lock(&self.0).sync()
    }

    /// Records before this place are gone.
    pub fn start(&self) -> Place {
        let files = lock(&self.0);
        files.closed.front().unwrap_or(&files.newest).number << 32
    }

    /// The record, unless it has expired or was never synced.
    pub fn read(&self, place: Place) -> Result<Option<Vec<u8>>> {
        let (number, offset) = (place >> 32, place & u64::from(u32::MAX));
        let (path, bytes) = {
            let files = &mut *lock(&self.0);
            files.writer.flush().map_err(Error::io("write to", &files.folder))?;
            let part = files.closed.iter().chain([&files.newest]).find(|part| part.number == number);
            let Some(part) = part else { return Ok(None) };
            (part.path(&files.folder), part.bytes)
        };
        let read = || {
            let (file, mut header) = (File::open(&path)?, [[0; 4]; 2]);
            file.read_exact_at(header.as_flattened_mut(), offset)?;
            let [length, checksum] = header.map(u32::from_le_bytes);
            let mut record = vec![0; u64::from(length).min(bytes) as usize];
            file.read_exact_at(&mut record, offset + HEADER_BYTES as u64)?;
            std::io::Result::Ok((length > 0 && crc32fast::hash(&record) == checksum).then_some(record))
        };
        match read() {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::UnexpectedEof) => Ok(None),
            record => record.map_err(Error::io("read", &path)),
        }
    }

    /// Removes the records of the days that ended `lifetime` seconds ago or more.
    pub fn expire(&self, now: u64, lifetime: u64) -> Result<()> {
        let mut files = lock(&self.0);
        if files.newest.day < now / DAY_SECONDS {
            files.start_file(now)?;
        }
        files.remove_before(now.saturating_sub(lifetime) / DAY_SECONDS)
    }
}

impl Files {
    fn file_bytes(&self) -> u64 {
        (self.max_bytes / FILES_IN_A_FULL_ARCHIVE).clamp(1, MAX_FILE_BYTES)
    }

    fn sync(&mut self) -> Result<()> {
        if !self.is_synced {
            let synced = self.writer.flush().and_then(|()| self.writer.get_ref().sync_data());
            synced.map_err(Error::io("write to", &self.folder))?;
            self.is_synced = true;
        }
        Ok(())
    }

    fn start_file(&mut self, now: u64) -> Result<()> {
        self.sync()?;
        let next = Part { number: self.newest.number + 1, day: now / DAY_SECONDS, bytes: 0 };
        self.writer = next.create(&self.folder)?;
        self.closed.push_back(std::mem::replace(&mut self.newest, next));
        Ok(())
    }

    /// Also removes what leaves no room for the newest file to fill.
    fn remove_before(&mut self, day: u64) -> Result<()> {
        let mut bytes = self.file_bytes() + self.closed.iter().map(|part| part.bytes).sum::<u64>();
        while let Some(oldest) = self.closed.pop_front_if(|part| part.day < day || bytes > self.max_bytes) {
            let path = oldest.path(&self.folder);
            fs::remove_file(&path).map_err(Error::io("remove", &path))?;
            bytes -= oldest.bytes;
        }
        Ok(())
    }
}

impl Part {
    fn list(folder: &Path) -> std::io::Result<Vec<Self>> {
        let mut parts = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let name = entry.file_name();
            let numbers = name.to_str().and_then(|name| name.split_once('-'));
            if let Some((Ok(number), Ok(day))) = numbers.map(|(number, day)| (number.parse(), day.parse())) {
                parts.push(Self { number, day, bytes: entry.metadata()?.len() });
            }
        }
        parts.sort();
        Ok(parts)
    }

    fn path(self, folder: &Path) -> PathBuf {
        folder.join(format!("{:010}-{}", self.number, self.day))
    }

    fn create(self, folder: &Path) -> Result<BufWriter<File>> {
        let path = self.path(folder);
        let file = File::create(&path).map_err(Error::io("create", &path))?;
        folder::sync(folder)?;
        Ok(BufWriter::with_capacity(WRITE_BUFFER_BYTES, file))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_outlast_a_restart_and_go_by_age() {
        let folder = tempfile::tempdir().unwrap();
        let archive = Archive::open(folder.path(), 1 << 20, 0).unwrap();
        let old = archive.append(b"old", 5).unwrap();
        let young = archive.append(b"young", 3 * DAY_SECONDS).unwrap();
        archive.sync().unwrap();

        let archive = Archive::open(folder.path(), 1 << 20, 3 * DAY_SECONDS).unwrap();
        assert_eq!(archive.read(old).unwrap().unwrap(), b"old");
        assert_eq!(archive.read(young + 100).unwrap(), None);
        archive.expire(4 * DAY_SECONDS, 2 * DAY_SECONDS).unwrap();
        assert_eq!(archive.read(old).unwrap(), None);
        assert_eq!(archive.read(young).unwrap().unwrap(), b"young");
        assert!(old < archive.start() && archive.start() <= young);
    }

    #[test]
    fn the_oldest_records_make_room() {
        let folder = tempfile::tempdir().unwrap();
        let archive = Archive::open(folder.path(), 32 << 10, 0).unwrap();
        let places: Vec<_> = (0..100).map(|n| archive.append(&[n; 1016], 0).unwrap()).collect();
        archive.sync().unwrap();
        let on_disk: u64 = Part::list(folder.path()).unwrap().iter().map(|part| part.bytes).sum();
        assert_eq!(on_disk, 32 << 10);
        assert_eq!(archive.read(places[67]).unwrap(), None);
        assert_eq!(archive.read(places[68]).unwrap().unwrap(), [68; 1016]);
    }
}
