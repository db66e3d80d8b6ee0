//! A segment file: records, each behind its length and its CRC-32, both little-endian.
//! The file is named for the sequence of its first record.

use std::{
    fs::{self, File},
    io::{BufReader, ErrorKind, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use prost::Message as _;

use crate::{Error, Result, bus::Message};

const HEADER_BYTES: u64 = 8;
const READ_BUFFER_BYTES: usize = 128 << 10;
const EXTENSION: &str = "log";

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Record {
    /// Seconds since 1970.
    #[prost(uint64, tag = "1")]
    pub(super) time: u64,
    #[prost(message, required, tag = "2")]
    pub(super) message: Message,
    /// Nanoseconds within that second.
    #[prost(uint32, tag = "3")]
    pub(super) nanos: u32,
}

impl Record {
    pub(super) fn write_to(&self, buffer: &mut Vec<u8>) {
        let start = buffer.len();
        buffer.extend([0; HEADER_BYTES as usize]);
        self.encode(buffer).expect("memory takes every write");
        let (header, body) = buffer[start..].split_at_mut(HEADER_BYTES as usize);
        header
            .copy_from_slice([body.len() as u32, crc32fast::hash(body)].map(u32::to_le_bytes).as_flattened());
    }
}

#[derive(Debug, Clone)]
pub(super) struct Segment {
    pub(super) path: PathBuf,
    pub(super) first: u64,
    /// The length of the part that is synced, and so may be read.
    pub(super) bytes: u64,
    /// When it was last written, in seconds since 1970.
    pub(super) time: u64,
}

impl Segment {
    pub(super) fn empty(folder: &Path, first: u64, time: u64) -> Self {
        Self { path: folder.join(format!("{first:020}.{EXTENSION}")), first, bytes: 0, time }
    }

    /// The segments of a folder, oldest first.
    pub(super) fn list(folder: &Path) -> Result<Vec<Self>> {
        let list = || {
            let mut segments = Vec::new();
            for entry in fs::read_dir(folder)? {
                let path = entry?.path();
                let first = path.file_stem().and_then(|stem| stem.to_str()?.parse().ok());
                if let Some(first) = first.filter(|_| path.extension().is_some_and(|it| it == EXTENSION)) {
                    let metadata = fs::metadata(&path)?;
                    let time = super::seconds(metadata.modified()?);
                    segments.push(Self { path, first, bytes: metadata.len(), time });
                }
            }
            segments.sort_by_key(|segment| segment.first);
            Ok(segments)
        };
        list().map_err(Error::io("list", folder))
    }

    /// Reads from the start of a record.
    pub(super) fn records_from(&self, offset: u64) -> Result<Records> {
        let mut file = File::open(&self.path).map_err(Error::io("open", &self.path))?;
        file.seek(SeekFrom::Start(offset)).map_err(Error::io("read", &self.path))?;
        Ok(Records { file: BufReader::with_capacity(READ_BUFFER_BYTES, file), segment: self.clone(), offset })
    }
}

pub(super) struct Records {
    file: BufReader<File>,
    segment: Segment,
    /// The end of the last whole record.
    pub(super) offset: u64,
}

impl Records {
    /// The next record, or `None` at the end. A torn or damaged one is [`Error::Corrupt`].
    pub(super) fn read(&mut self) -> Result<Option<Record>> {
        if self.offset >= self.segment.bytes {
            return Ok(None);
        }
        let (mut length, mut checksum) = ([0; 4], [0; 4]);
        self.fill(&mut length)?;
        self.fill(&mut checksum)?;
        let length = u64::from(u32::from_le_bytes(length));
        // A power loss can leave zeros, which would pass for an empty record.
        if length == 0 || self.offset + HEADER_BYTES + length > self.segment.bytes {
            return Err(self.damaged());
        }
        let mut body = vec![0; length as usize];
        self.fill(&mut body)?;
        if crc32fast::hash(&body) != u32::from_le_bytes(checksum) {
            return Err(self.damaged());
        }
        let record = Record::decode(bytes::Bytes::from(body)).map_err(|_| self.damaged())?;
        self.offset += HEADER_BYTES + length;
        Ok(Some(record))
    }

    fn fill(&mut self, buffer: &mut [u8]) -> Result<()> {
        self.file.read_exact(buffer).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => self.damaged(),
            _ => Error::io("read", &self.segment.path)(error),
        })
    }

    fn damaged(&self) -> Error {
        Error::Corrupt(format!("{} at byte {}", self.segment.path.display(), self.offset))
    }
}
