//! What the service stores, and under which keys.

use inquest_platform::{Key, Result, Store, Txn};
use inquest_proto::Timestamp;
use inquest_proto::names::{ProgramName, Programs, ProjectName};
use inquest_proto::v1::{Attachment, Bucket};

pub(crate) const BUCKETS: &str = "buckets";
pub(crate) const INVESTIGATIONS: &str = "investigations";
/// An [`Opening`] for every investigation.
pub(crate) const OPENINGS: &str = "openings";
/// An [`Opening`] for every investigation that has not finished.
pub(crate) const RUNNING: &str = "running";
/// The names of the buckets that wait for the policy's budget.
pub(crate) const QUEUED: &str = "queued";

/// The part of a bucket that every hit changes. Traces and samples lie apart, to keep it small.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct BucketRecord {
    /// Without its trace, versions and match command.
    #[prost(message, required, tag = "1")]
    pub(crate) bucket: Bucket,
    /// The latest first.
    #[prost(message, repeated, tag = "2")]
    pub(crate) sightings: Vec<Sighting>,
    #[prost(uint64, tag = "3")]
    pub(crate) sample_count: u64,
}

/// A bucket's reports from one build, as far as they identify it.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Sighting {
    #[prost(string, tag = "1")]
    pub(crate) version: String,
    /// In lower case.
    #[prost(string, tag = "2")]
    pub(crate) build_id: String,
    /// Reports from the field.
    #[prost(uint64, tag = "3")]
    pub(crate) count: u64,
}

/// The inputs that came with a bucket's reports, the latest first.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Inputs {
    #[prost(message, repeated, tag = "1")]
    pub(crate) attachments: Vec<Attachment>,
}

/// What lists and timers need to know of an investigation without loading it.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Opening {
    #[prost(string, tag = "1")]
    pub(crate) investigation: String,
    /// Higher for a later one.
    #[prost(uint64, tag = "2")]
    pub(crate) number: u64,
    #[prost(message, required, tag = "3")]
    pub(crate) deadline: Timestamp,
}

/// When the policy opened a project's latest investigations, in seconds since 1970.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Spending {
    #[prost(int64, repeated, tag = "1")]
    pub(crate) times: Vec<i64>,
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

/// A row of one of the tables named above.
pub(crate) fn row(program: &ProgramName, table: &str, id: &str) -> Key {
    Key::new(program, table).text(id)
}

/// A shelf of the engine's index.
pub(crate) fn shelf(program: &ProgramName, shelf: u64) -> Key {
    Key::new(program, "shelves").number(shelf)
}

/// The start of a bucket's samples, which are numbered from 0.
pub(crate) fn samples(program: &ProgramName, bucket: &str) -> Key {
    row(program, "samples", bucket)
}

/// The trace of a sighting's first report, whose line numbers are those of its build.
pub(crate) fn trace(program: &ProgramName, bucket: &str, sighting: &Sighting) -> Key {
    row(program, "traces", bucket).text(&sighting.version).text(&sighting.build_id)
}

pub(crate) fn inputs(program: &ProgramName, bucket: &str) -> Key {
    row(program, "inputs", bucket)
}

pub(crate) fn build(program: &ProgramName, version: &str) -> Key {
    row(program, "builds", version)
}

/// The version that a build id belongs to.
pub(crate) fn build_id(program: &ProgramName, build_id: &str) -> Key {
    row(program, "build-ids", build_id)
}

/// The start of the ids of the buckets that wait for a build with this version or build id.
pub(crate) fn awaiting(program: &ProgramName, version_or_build_id: &str) -> Key {
    row(program, "awaiting", version_or_build_id)
}

pub(crate) fn spending(project: &ProjectName) -> Result<Key> {
    of_project(project, "spending")
}

/// Notes which program a bucket or an investigation belongs to, for names that leave it out.
pub(crate) fn note_owner(txn: &mut Txn, program: &ProgramName, collection: &str, id: &str) -> Result<()> {
    txn.put(owner_key(program.project(), collection, id)?, &program.id().to_owned());
    Ok(())
}

pub(crate) fn owner(
    store: &Store,
    programs: Programs,
    collection: &str,
    id: &str,
) -> Result<Option<ProgramName>> {
    match programs {
        Programs::One(program) => Ok(Some(program)),
        Programs::All(project) => {
            let program: Option<String> = store.get(&owner_key(&project, collection, id)?)?;
            Ok(program.map(|program| project.program(&program)).transpose()?)
        }
    }
}

fn owner_key(project: &ProjectName, collection: &str, id: &str) -> Result<Key> {
    Ok(of_project(project, "owners")?.text(collection).text(id))
}

/// Every key needs a program. No real one has rows in a project's own tables, so any fixed name serves.
fn of_project(project: &ProjectName, table: &str) -> Result<Key> {
    Ok(Key::new(&project.program("project")?, table))
}
