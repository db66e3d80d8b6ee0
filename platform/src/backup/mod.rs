//! Backups and restores, which are also the way to change a service's number of replicas.
//!
//! A backup is a sequence of items in compressed `frames`, and each item is marked with its partition. `create` joins
//! the `snapshot` of every replica. `restore` sends each item to the replica that owns its partition, and `stage`
//! writes the item to that replica's disk.
//!
//! A backup includes the bus messages that a service has not handled. After a restore, the service handles those
//! messages from its inbox. It then continues at the saved position if the bus is the same, or from the start if the
//! bus is new.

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

/// A summary of a backup's contents.
#[derive(Debug, Default)]
pub struct BackupSummary {
    pub time: Option<Timestamp>,
    pub services: Vec<String>,
    pub records: u64,
    pub blobs: u64,
    /// The damaged files that are partly or completely missing from the backup.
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
