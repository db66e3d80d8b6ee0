//! The stored form of a queued task.

use prost::Message;

use crate::{Key, Result, Txn};

#[derive(Clone, PartialEq, Message)]
pub(super) struct Record {
    /// Orders the tasks, and distinguishes this task from a later task with the same id.
    #[prost(uint64, tag = "1")]
    pub(super) number: u64,
    #[prost(string, tag = "2")]
    pub(super) traceparent: String,
    #[prost(bytes = "bytes", tag = "3")]
    pub(super) input: bytes::Bytes,
}

/// Queues a task under `key`, replacing any task with that key.
pub(crate) fn put(txn: &mut Txn, key: Key, input: bytes::Bytes, traceparent: String) -> Result<()> {
    let record = Record { number: txn.next_number()?, traceparent, input };
    txn.put(key, &record);
    txn.changes_tasks = true;
    Ok(())
}
