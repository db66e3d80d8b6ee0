//! Finds the records of a segment that is torn or damaged.

use std::fs;

use bytes::Bytes;
use prost::Message as _;

use super::segment::{Marker, Record, Segment};
use crate::{Error, Result, frame};

/// A segment's records, without gaps: each lost record is replaced by a blank record.
pub(super) struct Repaired {
    pub(super) records: Vec<Record>,
    pub(super) lost: u64,
    /// The offset of the first damage that is more than a torn write.
    pub(super) damaged_at: Option<usize>,
}

/// Reads all recoverable records of a segment. `acknowledged` is the segment's last sequence that is known to have
/// reached the disk.
pub(super) fn read(segment: &Segment, marker: Marker, acknowledged: u64) -> Result<Repaired> {
    let bytes = Bytes::from(fs::read(&segment.path).map_err(Error::io("read", &segment.path))?);
    let (found, mut end) = (find_records(&bytes, marker), 0);
    let mut repaired = Repaired { records: Vec::new(), lost: 0, damaged_at: None };
    let time_of = |(_, _, record): &(usize, usize, Record)| (record.time, record.nanos);
    let last_write = found.last().map(time_of);
    for entry in found {
        let is_in_last_write = Some(time_of(&entry)) == last_write;
        let (start, length, record) = entry;
        let due = segment.first + repaired.records.len() as u64;
        if start > end {
            // A power loss can leave a hole in the last write, which was never acknowledged. Discard the rest of that
            // write: a sender that relies on the order must not find its later messages without the earlier messages.
            if due > acknowledged && is_in_last_write {
                break;
            }
            repaired.fill(segment, record.sequence.max(due + 1) - 1, end);
        }
        repaired.records.push(record);
        end = start + length;
    }
    repaired.fill(segment, acknowledged, end);
    Ok(repaired)
}

impl Repaired {
    /// Adds blank records up to and including the sequence `last`.
    fn fill(&mut self, segment: &Segment, last: u64, offset: usize) {
        // Reuse the previous record's time, because a consumer treats a record with a later time than its position as
        // new.
        let (time, nanos) = self.records.last().map_or((0, 0), |record| (record.time, record.nanos));
        for sequence in segment.first + self.records.len() as u64..=last {
            self.records.push(Record { time, nanos, sequence, ..Record::default() });
            self.lost += 1;
            self.damaged_at.get_or_insert(offset);
        }
    }
}

/// The offset, length and content of each readable record.
fn find_records(bytes: &Bytes, marker: Marker) -> Vec<(usize, usize, Record)> {
    let record_at = |offset: usize| {
        let body = frame::body(bytes.get(offset..)?)?;
        Some((offset, frame::HEADER_BYTES + body.len(), Record::decode(bytes.slice_ref(body)).ok()?))
    };
    let record_after = |damaged: usize| {
        let by_marker = memchr::memmem::find_iter(&bytes[damaged..], &marker.0)
            .find_map(|at| record_at(damaged + at.checked_sub(frame::HEADER_BYTES)?));
        // Records of format 1 have no marker, so only the damaged record's length can locate the next record.
        let by_length = frame::header(&bytes[damaged..])
            .and_then(|(length, _)| record_at(damaged + frame::HEADER_BYTES + length))
            .filter(|(_, _, record)| {
                record.sequence == 0 && memchr::memmem::find(&bytes[..damaged], &marker.0).is_none()
            });
        by_length.into_iter().chain(by_marker).min_by_key(|(offset, ..)| *offset)
    };
    let (mut found, mut offset) = (Vec::new(), 0);
    while let Some(entry) = record_at(offset).or_else(|| record_after(offset)) {
        offset = entry.0 + entry.1;
        found.push(entry);
    }
    found
}
