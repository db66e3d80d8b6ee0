//! The stored records of programs and builds.

use std::cmp::Reverse;

use inquest_platform::{Key, Result, Store};
use inquest_proto::names::{ProgramName, Programs};
use inquest_proto::v1::{Build, Program};

use crate::Error;

/// The version of the stored data. Increase it when a record changes its meaning, and convert old records at start-up.
pub const FORMAT_VERSION: u32 = 2;
const PROGRAMS: &str = "programs";
const BUILDS: &str = "builds";
pub(crate) const RELEASES: &str = "releases";

#[derive(Clone, PartialEq, prost::Message)]
#[prost(skip_debug)]
pub(crate) struct ProgramRecord {
    #[prost(message, required, tag = "1")]
    pub(crate) program: Program,
    #[prost(string, tag = "2")]
    pub(crate) request_id: String,
    /// Format 1 stored these two fields instead of the sealed ones. They are sealed and cleared at start-up.
    #[prost(string, tag = "3")]
    pub(crate) plain_repository: String,
    #[prost(string, tag = "4")]
    pub(crate) plain_webhook: String,
    /// The encrypted address of the repository, if it contains credentials.
    #[prost(bytes = "vec", tag = "5")]
    pub(crate) sealed_repository: Vec<u8>,
    /// The encrypted full URL of the webhook, if there is one.
    #[prost(bytes = "vec", tag = "6")]
    pub(crate) sealed_webhook: Vec<u8>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct BuildRecord {
    #[prost(message, required, tag = "1")]
    pub(crate) build: Build,
    #[prost(string, tag = "2")]
    pub(crate) request_id: String,
    /// A sequence number that increases with each registration.
    #[prost(uint64, tag = "3")]
    pub(crate) number: u64,
}

pub(crate) fn program_key(program: &ProgramName) -> Key {
    Key::new(program, PROGRAMS)
}

pub(crate) fn build_key(program: &ProgramName, version: &str) -> Key {
    Key::new(program, BUILDS).text(version)
}

pub(crate) fn release_key(program: &ProgramName, version: &str) -> Key {
    Key::new(program, RELEASES).text(version)
}

pub(crate) fn program(store: &Store, name: &ProgramName) -> Result<ProgramRecord, Error> {
    store.get(&program_key(name))?.ok_or_else(|| Error::UnknownProgram(name.id().to_owned()))
}

/// The programs of all projects.
pub(crate) fn all_programs(store: &Store) -> Result<Vec<ProgramName>> {
    store
        .scan_table::<ProgramRecord>(PROGRAMS)
        .map(|entry| Ok(ProgramName::parse(&entry?.1.program.name)?))
        .collect()
}

/// Lists programs, sorted by id.
pub(crate) fn programs(store: &Store, programs: &Programs) -> Result<Vec<Program>> {
    let records = store.scan_programs::<ProgramRecord>(programs, PROGRAMS);
    let mut programs = records.map(|record| Ok(record?.1.program)).collect::<Result<Vec<_>>>()?;
    programs.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(programs)
}

/// Lists builds, most recently registered first.
pub(crate) fn builds(store: &Store, programs: &Programs) -> Result<Vec<Build>> {
    let records = store.scan_programs::<BuildRecord>(programs, BUILDS);
    let mut records = records.map(|record| Ok(record?.1)).collect::<Result<Vec<_>>>()?;
    records.sort_by_key(|record| Reverse(record.number));
    Ok(records.into_iter().map(|record| record.build).collect())
}
