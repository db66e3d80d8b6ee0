//! One file of an archive. It holds records of a single day.
//!
//! A restore copies only one replica's records, which changes their offsets. Such a *packed* file has an index that
//! maps each old offset to the new offset, so that stored positions stay valid.

use std::{
    fs::{self, File},
    io::{self, BufWriter, ErrorKind, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use crate::{DamageLog, Error, Result, directory, frame, replica::PARTITIONS};

pub(super) const HEADER_BYTES: usize = 9;
const WRITE_BUFFER_BYTES: usize = 256 << 10;

/// An index entry: a record's old offset and its new offset.
pub(super) type Move = [[u8; 4]; 2];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Part {
    pub(super) day: u64,
    pub(super) number: u64,
    pub(super) bytes: u64,
    pub(super) is_packed: bool,
}

/// The result of reading at an offset.
pub(super) enum Found {
    Record {
        partition: u8,
        record: Vec<u8>,
    },
    /// The record is damaged, or a power loss destroyed it before it was synced.
    Damaged,
}

/// A record that [`Part::walk`] has found.
pub(super) struct Stored {
    /// The offset at which the record was first written, which is the offset in its position.
    pub(super) original_offset: u32,
    /// The record's current offset.
    pub(super) offset: u32,
    pub(super) partition: u8,
    pub(super) record: Vec<u8>,
}

impl Part {
    pub(super) fn new(number: u64, day: u64) -> Self {
        Self { day, number, bytes: 0, is_packed: false }
    }

    /// Lists the files of an archive, oldest first.
    pub(super) fn list(directory: &Path) -> io::Result<Vec<Self>> {
        let mut parts = Vec::new();
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            let name = entry.file_name();
            let numbers = name.to_str().and_then(|name| name.split_once('-'));
            if let Some((Ok(number), Ok(day))) = numbers.map(|(number, day)| (number.parse(), day.parse())) {
                let part = Self::new(number, day);
                let is_packed = part.index_path(directory).exists();
                parts.extend(ignore_not_found(entry.metadata())?.map(|it| Self {
                    bytes: it.len(),
                    is_packed,
                    ..part
                }));
            }
        }
        parts.sort();
        Ok(parts)
    }

    pub(super) fn path(self, directory: &Path) -> PathBuf {
        directory.join(format!("{:010}-{}", self.number, self.day))
    }

    pub(super) fn index_path(self, directory: &Path) -> PathBuf {
        self.path(directory).with_extension("index")
    }

    /// Creates or opens the file for appending.
    pub(super) fn create(self, directory: &Path) -> Result<BufWriter<File>> {
        let path = self.path(directory);
        let file =
            File::options().create(true).append(true).open(&path).map_err(Error::io("create", &path))?;
        directory::sync(directory)?;
        Ok(BufWriter::with_capacity(WRITE_BUFFER_BYTES, file))
    }

    pub(super) fn append(&mut self, writer: &mut impl Write, partition: u8, record: &[u8]) -> io::Result<()> {
        let header = [record.len() as u32, checksum(partition, record)].map(u32::to_le_bytes);
        [header.as_flattened(), &[partition], record].into_iter().try_for_each(|it| writer.write_all(it))?;
        self.bytes += (HEADER_BYTES + record.len()) as u64;
        Ok(())
    }

    /// Reads the record that was first written at `offset`. Returns `None` if the file has been deleted.
    pub(super) fn read(self, directory: &Path, offset: u32) -> io::Result<Option<Found>> {
        let Some(file) = ignore_not_found(File::open(self.path(directory)))? else { return Ok(None) };
        let offset = if self.is_packed {
            ignore_not_found(self.look_up(directory, offset))?
        } else {
            Some(Some(offset))
        };
        offset
            .map(|offset| offset.map_or(Ok(Found::Damaged), |offset| self.read_at(&file, offset)))
            .transpose()
    }

    /// Reads the record at a current offset.
    pub(super) fn read_at(self, file: &File, offset: u32) -> io::Result<Found> {
        let mut header = [0; HEADER_BYTES];
        let Some(room) = self.bytes.checked_sub(u64::from(offset) + HEADER_BYTES as u64) else {
            return Ok(Found::Damaged);
        };
        file.read_exact_at(&mut header, offset.into())?;
        let ((length, stored), partition) = (frame::header(&header).unwrap_or_default(), header[8]);
        if length == 0 || length as u64 > room || partition >= PARTITIONS {
            return Ok(Found::Damaged);
        }
        let mut record = vec![0; length];
        file.read_exact_at(&mut record, u64::from(offset) + HEADER_BYTES as u64)?;
        // The checksum of format 1 leaves out the partition.
        let is_whole = stored == checksum(partition, &record) || stored == crc32fast::hash(&record);
        Ok(if is_whole { Found::Record { partition, record } } else { Found::Damaged })
    }

    /// Visits every readable record, and returns whether the file is undamaged. A torn write at the end does not count
    /// as damage.
    pub(super) fn walk(self, directory: &Path, mut visit: impl FnMut(Stored) -> Result<()>) -> Result<bool> {
        let path = self.path(directory);
        let index = ignore_not_found(fs::read(self.index_path(directory)))
            .map_err(Error::io("read beside", &path))?;
        let Some(file) = ignore_not_found(File::open(&path)).map_err(Error::io("read", &path))? else {
            return Ok(true);
        };
        let mut visit_at = |original_offset: u32, offset: u32| -> Result<Option<usize>> {
            let found = self.read_at(&file, offset).map_err(Error::io("read", &path))?;
            let Found::Record { partition, record } = found else { return Ok(None) };
            let bytes = record.len();
            visit(Stored { original_offset, offset, partition, record }).map(|()| Some(bytes))
        };
        let mut is_whole = true;
        if self.is_packed {
            for [old, now] in index.unwrap_or_default().as_chunks::<4>().0.as_chunks::<2>().0 {
                is_whole &= visit_at(u32::from_be_bytes(*old), u32::from_be_bytes(*now))?.is_some();
            }
        } else {
            // After damage, search for the next record byte by byte.
            let (mut offset, mut last_end) = (0, 0);
            while u64::from(offset) < self.bytes {
                let Some(bytes) = visit_at(offset, offset)? else {
                    offset += 1;
                    continue;
                };
                is_whole &= offset == last_end;
                offset += (HEADER_BYTES + bytes) as u32;
                last_end = offset;
            }
        }
        Ok(is_whole)
    }

    /// Whether the header at `offset` gives a length that ends exactly at the end of the file. If so, the record was
    /// written completely and is not a torn write.
    pub(super) fn ends_with_record_at(self, directory: &Path, offset: u32) -> bool {
        let mut header = [0; HEADER_BYTES];
        File::open(self.path(directory))
            .and_then(|file| file.read_exact_at(&mut header, offset.into()))
            .is_ok()
            && frame::header(&header)
                .is_some_and(|(length, _)| u64::from(offset) + (HEADER_BYTES + length) as u64 == self.bytes)
    }

    pub(super) fn remove(self, directory: &Path) -> Result<()> {
        directory::remove_file(&self.path(directory))?;
        directory::remove_file(&self.index_path(directory))
    }

    fn look_up(self, directory: &Path, offset: u32) -> io::Result<Option<u32>> {
        let (index, mut entry) = (File::open(self.index_path(directory))?, Move::default());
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

/// Whether a record has been erased, which overwrites it with zeros.
pub(super) fn is_blank(record: &[u8]) -> bool {
    record.iter().all(|byte| *byte == 0)
}

pub(super) fn note_damage(damage: &DamageLog, file: &Path) {
    damage.lost(
        file,
        "Some of the records in this archive cannot be read. The others, and all counts, are whole.",
    );
}

fn checksum(partition: u8, record: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&[partition]);
    hasher.update(record);
    hasher.finalize()
}

/// Turns a "not found" error into `None`, because a file may expire at any time.
pub(super) fn ignore_not_found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
