//! Reads and writes rows that have numeric ids.

use std::hash::Hash;

use inquest_bucket_engine::stats::Tally;
use inquest_platform::{Error, Key, Result, Store, Txn};
use inquest_proto::names::ProgramName;
use serde::{Serialize, de::DeserializeOwned};

/// Lets one function serve both the handlers, which read a transaction, and the API, which reads the store.
pub(crate) trait Read {
    fn read<M: prost::Message + Default>(&self, key: &Key) -> Result<Option<M>>;
}

impl Read for Store {
    fn read<M: prost::Message + Default>(&self, key: &Key) -> Result<Option<M>> {
        self.get(key)
    }
}

impl Read for Txn {
    fn read<M: prost::Message + Default>(&self, key: &Key) -> Result<Option<M>> {
        self.get(key)
    }
}

/// A row with a numeric id. Its protobuf record holds ids as plain numbers and the engine's types as postcard bytes.
pub(crate) trait Stored: Sized {
    type Id: Copy + Ord + Hash + Into<u64>;
    type Record: prost::Message + Default;
    const TABLE: &str;

    fn unpack(record: Self::Record) -> Result<Self>;
    fn pack(self) -> Self::Record;

    fn key(program: &ProgramName, id: Self::Id) -> Key {
        Key::new(program, Self::TABLE).number(id.into())
    }

    fn load(store: &impl Read, program: &ProgramName, id: Self::Id) -> Result<Option<Self>> {
        store.read(&Self::key(program, id))?.map(Self::unpack).transpose()
    }

    /// Loads a row that must exist, because another row refers to it.
    fn require(store: &impl Read, program: &ProgramName, id: Self::Id) -> Result<Self> {
        Self::load(store, program, id)?.ok_or_else(|| missing_row(Self::TABLE, id))
    }
}

pub(crate) fn missing_row(table: &str, id: impl Into<u64>) -> Error {
    Error::Corrupt(format!("{:016x} is missing from the table {table}", id.into()))
}

/// Encodes the engine's types with postcard. That format is positional, so changing those types needs a new format
/// version.
pub(crate) fn pack(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("counts hold only numbers, texts and lists")
}

pub(super) fn unpack<T: DeserializeOwned>(bytes: Vec<u8>) -> Result<T> {
    postcard::from_bytes(&bytes).map_err(|error| Error::Corrupt(format!("stored counts: {error}")))
}

/// Completes a tally with the details that were stored separately.
pub(super) fn attach(tally: &mut Tally, details: Option<Vec<u8>>) -> Result<()> {
    tally.attach(details.map(unpack).transpose()?);
    Ok(())
}
