//! What the service stores, and under which keys. Times are in seconds since 1970.

mod bucket;
mod finding;
mod grouping;
mod program;
mod source;
mod variant;

pub(crate) use bucket::{Bucket, BucketRecord, CrashKeyRef, Inherited, InputRef, SampleRef};
pub(crate) use finding::{Finding, SharedFinding};
pub(crate) use grouping::{Alias, Grouping};
use inquest_bucket_engine::stats::{PANEL_SIZE, Panel, Tally};
use inquest_platform::{Error, Key, Result, Store, Txn, ids};
use inquest_proto::Timestamp;
use inquest_proto::names::{ProgramName, Programs, ProjectName};
use inquest_proto::v1::Label;
pub(crate) use program::Program;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
pub(crate) use source::Source;
pub(crate) use variant::{Title, Variant, VariantRecord};

pub(crate) const BUCKETS: &str = "buckets";
pub(crate) const BUILDS: &str = "builds";
pub(crate) const INVESTIGATIONS: &str = "investigations";
/// An [`InvestigationEntry`] for every investigation.
pub(crate) const INVESTIGATION_ENTRIES: &str = "openings";
/// An [`InvestigationEntry`] for every investigation that has not finished.
pub(crate) const RUNNING: &str = "running";
pub(crate) const INVESTIGATION_PROGRAMS: &str = "owners";

/// What is counted for a bucket, and for each of its variants.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Counts {
    pub(crate) tally: Tally,
    pub(crate) panel: Panel<PANEL_SIZE>,
}

impl Counts {
    pub(crate) fn merge(&mut self, other: &Counts) {
        self.tally.merge(&other.tally);
        self.panel.merge(&other.panel);
    }
}

/// Which variants have come with a label.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct CrashKey {
    #[prost(message, required, tag = "1")]
    pub(crate) label: Label,
    /// The first first. Each variant's bucket has a [`CrashKeyRef`] to it.
    #[prost(fixed64, repeated, tag = "2")]
    pub(crate) variants: Vec<u64>,
    /// It has also come with a variant for which there was no room.
    #[prost(bool, tag = "3")]
    pub(crate) is_crowded: bool,
    /// It names a place that is not to blame, such as `memcpy`, where any bug may stop.
    #[prost(bool, tag = "4")]
    pub(crate) is_vague: bool,
    /// Ingest may know it.
    #[prost(bool, tag = "5")]
    pub(crate) is_advised: bool,
}

/// What lists and timers need to know of an investigation without loading it.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct InvestigationEntry {
    #[prost(string, tag = "1")]
    pub(crate) investigation: String,
    /// Higher for a later one.
    #[prost(uint64, tag = "2")]
    pub(crate) number: u64,
    #[prost(message, required, tag = "3")]
    pub(crate) deadline: Timestamp,
    /// The reports that its trace and its inputs came from.
    #[prost(message, repeated, tag = "4")]
    pub(crate) sources: Vec<Source>,
    /// The number of the trace that gave its bucket its title. An earlier release did not note it.
    #[prost(uint64, optional, tag = "5")]
    pub(crate) title_trace: Option<u64>,
}

/// What a project has used of a budget that time renews.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Usage {
    /// By the time when it was used.
    #[prost(btree_map = "uint64, uint64", tag = "1")]
    pub(crate) amounts: std::collections::BTreeMap<u64, u64>,
}

impl Usage {
    /// Forgets what was used before `start`, and gives the sum of the rest.
    pub(crate) fn since(&mut self, start: u64) -> u64 {
        self.amounts.retain(|time, _| *time >= start);
        self.amounts.values().sum()
    }
}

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

/// A thing with a numeric id, whose record holds the engine's types in their packed form.
pub(crate) trait Stored: Sized {
    type Record: prost::Message + Default;
    const TABLE: &str;

    fn unpack(record: Self::Record) -> Result<Self>;
    fn pack(self) -> Self::Record;

    fn key(program: &ProgramName, id: u64) -> Key {
        Key::new(program, Self::TABLE).number(id)
    }

    fn load(store: &impl Read, program: &ProgramName, id: u64) -> Result<Option<Self>> {
        store.read(&Self::key(program, id))?.map(Self::unpack).transpose()
    }

    /// Loads what another record refers to.
    fn require(store: &impl Read, program: &ProgramName, id: u64) -> Result<Self> {
        Self::load(store, program, id)?.ok_or_else(|| missing(Self::TABLE, id))
    }
}

/// Implements [`Stored`] for a message that holds none of the engine's types.
macro_rules! stored_directly {
    ($record:ty, $table:literal) => {
        impl $crate::records::Stored for $record {
            type Record = Self;
            const TABLE: &str = $table;

            fn unpack(record: Self) -> inquest_platform::Result<Self> {
                Ok(record)
            }

            fn pack(self) -> Self {
                self
            }
        }
    };
}
use stored_directly;

stored_directly!(CrashKey, "labels");

pub(crate) fn missing(table: &str, id: u64) -> Error {
    Error::Corrupt(format!("{} is missing among the {table}", hex(id)))
}

/// The engine's types are stored in postcard's form, so a change to them needs a new format version.
pub(crate) fn pack(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("counts hold only numbers, texts and lists")
}

fn unpack<T: DeserializeOwned>(bytes: Vec<u8>) -> Result<T> {
    postcard::from_bytes(&bytes).map_err(|error| Error::Corrupt(format!("stored counts: {error}")))
}

/// Gives a tally the details that were stored beside it.
fn attach(tally: &mut Tally, details: Option<Vec<u8>>) -> Result<()> {
    tally.attach(details.map(unpack).transpose()?);
    Ok(())
}

/// The id of a bucket or a variant as users see it.
pub(crate) fn hex(id: u64) -> String {
    format!("{id:016x}")
}

pub(crate) fn parse_id(id: &str) -> Option<u64> {
    u64::from_str_radix(id, 16).ok().filter(|_| id.len() == 16)
}

/// A hash that may be stored.
pub(crate) fn digest(parts: &[&str]) -> u64 {
    parse_id(&ids::derived(parts)).unwrap_or_default()
}

/// Stands for a build in the references to samples and labels.
pub(crate) fn build_digest(version: &str, build_id: &str) -> u32 {
    digest(&[version, build_id]) as u32
}

/// A row of one of the tables of investigations.
pub(crate) fn row(program: &ProgramName, table: &str, id: &str) -> Key {
    Key::new(program, table).text(id)
}

/// A shelf of the engine's index. Each version of the grouping has a table of its own.
pub(crate) fn index_node(program: &ProgramName, version: u32, index_node: u64) -> Key {
    match version {
        0 => Key::new(program, "shelves").number(index_node),
        _ => Key::new(program, "index").number(version.into()).number(index_node),
    }
}

/// A variant's trace. Its number outlasts the variant's id.
pub(crate) fn trace(program: &ProgramName, number: u64) -> Key {
    Key::new(program, "traces").number(number)
}

/// The start of a bucket's changes, which are numbered from 0.
pub(crate) fn changes(program: &ProgramName, bucket: u64) -> Key {
    Key::new(program, "changes").number(bucket)
}

/// The start of a bucket's comments, which are numbered from 0.
pub(crate) fn comments(program: &ProgramName, bucket: u64) -> Key {
    Key::new(program, "comments").number(bucket)
}

pub(crate) fn build(program: &ProgramName, version: &str) -> Key {
    row(program, BUILDS, version)
}

/// The version that a build id belongs to.
pub(crate) fn build_id(program: &ProgramName, build_id: &str) -> Key {
    row(program, "build-ids", build_id)
}

/// The start of the registered versions and build ids, each under itself.
pub(crate) fn build_names(program: &ProgramName) -> Key {
    Key::new(program, "build-names")
}

/// A [`Usage`]. Each replica has its own.
pub(crate) fn usage(project: &ProjectName, on: &str) -> Key {
    Key::of_project(project, "spending").text(on)
}

pub(crate) fn rule_set(project: &ProjectName) -> Key {
    Key::of_project(project, "rule-set")
}

/// Holds the name of an investigation's program, for names that leave it out.
pub(crate) fn program_of_key(program: &ProgramName, investigation: &str) -> Key {
    Key::in_index(program, INVESTIGATION_PROGRAMS, investigation)
}

pub(crate) fn program_of(
    store: &Store,
    programs: Programs,
    investigation: &str,
) -> Result<Option<ProgramName>> {
    match programs {
        Programs::One(program) => Ok(Some(program)),
        Programs::All(project) => {
            let found = store
                .scan_index::<String>(&project, INVESTIGATION_PROGRAMS, investigation)
                .next()
                .transpose()?;
            Ok(found.map(|(_, program)| project.program(&program)).transpose()?)
        }
    }
}
