//! A segment file: one record in each frame. The file is named for the sequence of its first record.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use prost::Message as _;

use crate::{Error, Result, bus::Message, frame};

const EXTENSION: &str = "log";
/// The protobuf key of field 5 as a `fixed64`. [`Record`] has no such field, so decoding skips it.
const MARKER_KEY: u8 = 5 << 3 | 1;

/// The bytes that start each record, which are used to find the next record after damage. They contain the log's random
/// epoch, so a sender cannot hide a forged record in a message. Records of format 1 have no marker.
#[derive(Clone, Copy)]
pub(super) struct Marker(pub(super) [u8; 9]);

impl Marker {
    pub(super) fn of(epoch: u64) -> Self {
        let mut bytes = [MARKER_KEY; 9];
        bytes[1..].copy_from_slice(&epoch.to_le_bytes());
        Self(bytes)
    }
}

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
    /// The record's sequence. It is 0 in format 1, where the sequence follows from the record's index in its file.
    #[prost(uint64, tag = "4")]
    pub(super) sequence: u64,
}

impl Record {
    pub(super) fn write_to(&self, buffer: &mut Vec<u8>, marker: Marker) {
        frame::append(buffer, |body| {
            body.extend(marker.0);
            self.encode(body).expect("writing to memory cannot fail");
        });
    }
}

#[derive(Debug, Clone)]
pub(super) struct Segment {
    pub(super) path: PathBuf,
    pub(super) first: u64,
    /// The length of the part that is synced, and so may be read.
    pub(super) bytes: u64,
    /// When the segment was last written, in seconds since 1970.
    pub(super) time: u64,
    /// Increases when the file is replaced, which changes the offsets of its records.
    pub(super) revision: u64,
}

impl Segment {
    pub(super) fn empty(directory: &Path, first: u64, time: u64) -> Self {
        Self { path: directory.join(format!("{first:020}.{EXTENSION}")), first, bytes: 0, time, revision: 0 }
    }

    /// Identifies this file among the log's other files and its own earlier revisions.
    pub(super) fn id(&self) -> (u64, u64) {
        (self.first, self.revision)
    }

    /// The segments of a directory, oldest first.
    pub(super) fn list(directory: &Path) -> Result<Vec<Self>> {
        let list = || {
            let mut segments = Vec::new();
            for entry in fs::read_dir(directory)? {
                let path = entry?.path();
                let first = path.file_stem().and_then(|stem| stem.to_str()?.parse().ok());
                if let Some(first) = first.filter(|_| path.extension().is_some_and(|it| it == EXTENSION)) {
                    let metadata = fs::metadata(&path)?;
                    let time = seconds(metadata.modified()?);
                    segments.push(Self { path, first, bytes: metadata.len(), time, revision: 0 });
                }
            }
            segments.sort_by_key(|segment| segment.first);
            Ok(segments)
        };
        list().map_err(Error::io("list", directory))
    }

    /// Reads records from `offset`, which must be the start of a record.
    pub(super) fn records_from(&self, offset: u64) -> Result<Records<'_>> {
        let frames =
            frame::Reader::open(&self.path, offset, self.bytes).map_err(Error::io("open", &self.path))?;
        Ok(Records { frames, segment: self })
    }
}

pub(super) struct Records<'s> {
    frames: frame::Reader,
    segment: &'s Segment,
}

impl Records<'_> {
    /// The next record, or `None` at the end. A torn or damaged record returns [`Error::Damaged`].
    pub(super) fn read(&mut self) -> Result<Option<Record>> {
        let (offset, path) = (self.offset(), &self.segment.path);
        if offset >= self.segment.bytes {
            return Ok(None);
        }
        let body = self.frames.read().map_err(Error::io("read", path))?;
        let record = body.and_then(|body| Record::decode(bytes::Bytes::from(body)).ok());
        record
            .map(Some)
            .ok_or_else(|| Error::damaged(path, format!("no record can be read at byte {offset}")))
    }

    /// The end of the last whole record.
    pub(super) fn offset(&self) -> u64 {
        self.frames.offset
    }
}

pub(super) fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}
