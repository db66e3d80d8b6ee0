//! One file of an archive, which holds records of one day.
//!
//! A restore packs a replica's share of a file together. An index beside it then gives each record's new
//! offset by its old one, so that places stay good.

use std::{
    fs::{self, File},
    io::{self, BufWriter, ErrorKind, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use crate::{Error, Result, folder};

pub(super) const HEADER_BYTES: usize = 9;
const WRITE_BUFFER_BYTES: usize = 256 << 10;

/// An entry of an index: the old offset and the new.
pub(super) type Move = [[u8; 4]; 2];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Part {
    pub(super) day: u64,
    pub(super) number: u64,
    pub(super) bytes: u64,
    pub(super) is_packed: bool,
}

impl Part {
    pub(super) fn new(number: u64, day: u64) -> Self {
        Self { day, number, bytes: 0, is_packed: false }
    }

    /// Oldest first.
    pub(super) fn list(folder: &Path) -> io::Result<Vec<Self>> {
        let mut parts = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let name = entry.file_name();
            let numbers = name.to_str().and_then(|name| name.split_once('-'));
            if let Some((Ok(number), Ok(day))) = numbers.map(|(number, day)| (number.parse(), day.parse())) {
                let part = Self::new(number, day);
                let is_packed = part.index_path(folder).exists();
                parts.extend(unless_gone(entry.metadata())?.map(|it| Self {
                    bytes: it.len(),
                    is_packed,
                    ..part
                }));
            }
        }
        parts.sort();
        Ok(parts)
    }

    pub(super) fn path(self, folder: &Path) -> PathBuf {
        folder.join(format!("{:010}-{}", self.number, self.day))
    }

    pub(super) fn index_path(self, folder: &Path) -> PathBuf {
        self.path(folder).with_extension("index")
    }

    /// Opens it for appending.
    pub(super) fn create(self, folder: &Path) -> Result<BufWriter<File>> {
        let path = self.path(folder);
        let file =
            File::options().create(true).append(true).open(&path).map_err(Error::io("create", &path))?;
        folder::sync(folder)?;
        Ok(BufWriter::with_capacity(WRITE_BUFFER_BYTES, file))
    }

    pub(super) fn append(&mut self, writer: &mut impl Write, partition: u8, record: &[u8]) -> io::Result<()> {
        let header = [record.len() as u32, crc32fast::hash(record)].map(u32::to_le_bytes);
        [header.as_flattened(), &[partition], record].into_iter().try_for_each(|it| writer.write_all(it))?;
        self.bytes += (HEADER_BYTES + record.len()) as u64;
        Ok(())
    }

    /// The record that was given this offset, unless it is gone or was never synced.
    pub(super) fn read(self, folder: &Path, offset: u32) -> io::Result<Option<Vec<u8>>> {
        let read = || {
            let offset = if self.is_packed { self.look_up(folder, offset)? } else { Some(offset) };
            let Some(offset) = offset else { return Ok(None) };
            self.read_at(&File::open(self.path(folder))?, offset)
        };
        Ok(unless_gone(read())?.flatten().map(|(_, record)| record))
    }

    /// A record and its partition, by where it lies now.
    pub(super) fn read_at(self, file: &File, offset: u32) -> io::Result<Option<(u8, Vec<u8>)>> {
        let mut header = [0; HEADER_BYTES];
        file.read_exact_at(&mut header, offset.into())?;
        let [length, checksum] = [0, 4].map(|at| u32::from_le_bytes(std::array::from_fn(|n| header[at + n])));
        let mut record = vec![0; u64::from(length).min(self.bytes) as usize];
        file.read_exact_at(&mut record, u64::from(offset) + HEADER_BYTES as u64)?;
        Ok((length > 0 && crc32fast::hash(&record) == checksum).then_some((header[8], record)))
    }

    pub(super) fn remove(self, folder: &Path) -> Result<()> {
        let remove = |path: PathBuf| unless_gone(fs::remove_file(&path)).map_err(Error::io("remove", &path));
        remove(self.path(folder)).and_then(|_| remove(self.index_path(folder))).map(drop)
    }

    fn look_up(self, folder: &Path, offset: u32) -> io::Result<Option<u32>> {
        let (index, mut entry) = (File::open(self.index_path(folder))?, Move::default());
        let mut range = 0..index.metadata()?.len() / size_of::<Move>() as u64;
        while !range.is_empty() {
            let middle = range.start.midpoint(range.end);
            index.read_exact_at(entry.as_flattened_mut(), middle * size_of::<Move>() as u64)?;
            match entry.map(u32::from_be_bytes) {
                [old, new] if old == offset => return Ok(Some(new)),
                [old, _] if old < offset => range.start = middle + 1,
                _ => range.end = middle,
            }
        }
        Ok(None)
    }
}

/// A file may expire at any time, and may end in the middle of a record.
pub(super) fn unless_gone<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::UnexpectedEof) => Ok(None),
        outcome => outcome.map(Some),
    }
}
