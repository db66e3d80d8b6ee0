//! Backups, which are also how a service gets another number of replicas.
//!
//! A backup is a sequence of items, each marked with its partition, in compressed `frames`. One process
//! `create`s it from each replica's `snapshot`, and one deals it out in a `restore` for each replica to `stage`.
//!
//! A service's share includes the messages that the bus holds for it. After a restore it handles those from its
//! inbox, and then reads on from the same place if the bus is the same, and from the start if it is a new one.

mod create;
mod frames;
mod restore;
mod snapshot;
mod stage;
mod tokens;

use std::io::Read;

pub(crate) use create::create;
pub(crate) use frames::MAX_FRAME_BYTES;
use inquest_proto::{
    Timestamp,
    internal::v1::{Item, item::Kind},
};
pub(crate) use restore::restore;
pub(crate) use snapshot::snapshot;
pub(crate) use stage::stage;

use crate::{Error, Result};

/// What a backup holds.
#[derive(Debug, Default)]
pub struct BackupSummary {
    pub time: Option<Timestamp>,
    pub services: Vec<String>,
    pub records: u64,
    pub blobs: u64,
    /// The damaged files, of which the backup lacks all or a part.
    pub omitted: Vec<String>,
}

/// Reads a whole backup, and fails if any of it is damaged or missing.
pub fn check_backup(mut file: impl Read) -> Result<BackupSummary> {
    let (mut reader, mut summary) = (frames::Reader::default(), BackupSummary::default());
    let mut chunk = vec![0; frames::FULL_FRAME_BYTES];
    loop {
        let bytes =
            file.read(&mut chunk).map_err(|cause| Error::Io { action: "read the backup".into(), cause })?;
        if bytes == 0 {
            return reader.finish().map(|()| summary);
        }
        reader.push(&chunk[..bytes]);
        while let Some(items) = reader.next_frame()? {
            for kind in items.into_iter().filter_map(|item| item.kind) {
                match kind {
                    Kind::Header(header) => {
                        summary.time = header.time;
                        summary.services = header.parts.into_iter().map(|part| part.service).collect();
                    }
                    Kind::Record(_) => summary.records += 1,
                    Kind::Blob(_) => summary.blobs += 1,
                    Kind::Omitted(file) => summary.omitted.push(file),
                    _ => {}
                }
            }
        }
    }
}

fn item(partition: Option<u8>, kind: Kind) -> Item {
    Item { partition: partition.map(u32::from), kind: Some(kind) }
}
