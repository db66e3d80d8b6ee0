//! The names of the tables, and the keys of the rows that do not implement [`Stored`](super::Stored).

use inquest_bucket_engine::{BucketId, NodeId};
use inquest_platform::{Key, Result, Store};
use inquest_proto::names::{ProgramName, Programs, ProjectName};

use super::TraceId;

pub(crate) const BUCKETS: &str = "buckets";
pub(crate) const BUILDS: &str = "builds";
pub(crate) const INVESTIGATIONS: &str = "investigations";
/// The table with an [`InvestigationEntry`](super::InvestigationEntry) for every investigation.
pub(crate) const INVESTIGATION_ENTRIES: &str = "openings";
/// The table with an [`InvestigationEntry`](super::InvestigationEntry) for every unfinished investigation.
pub(crate) const RUNNING: &str = "running";
/// The index from an investigation's id to its program.
pub(crate) const INVESTIGATION_PROGRAMS: &str = "owners";

/// The key of a row with a textual id, such as an investigation or a build.
pub(crate) fn row(program: &ProgramName, table: &str, id: &str) -> Key {
    Key::new(program, table).text(id)
}

/// The key of a node of the similarity index. Each grouping version has its own nodes.
pub(crate) fn index_node(program: &ProgramName, version: u32, node: NodeId) -> Key {
    match version {
        0 => Key::new(program, "shelves").number(node.0),
        _ => Key::new(program, "index").number(version.into()).number(node.0),
    }
}

/// The key of a variant's trace.
pub(crate) fn trace(program: &ProgramName, id: TraceId) -> Key {
    Key::new(program, "traces").number(id.0)
}

/// The key prefix of a bucket's history entries, which are numbered from 0.
pub(crate) fn changes(program: &ProgramName, bucket: BucketId) -> Key {
    Key::new(program, "changes").number(bucket.0)
}

/// The key prefix of a bucket's comments, which are numbered from 0.
pub(crate) fn comments(program: &ProgramName, bucket: BucketId) -> Key {
    Key::new(program, "comments").number(bucket.0)
}

pub(crate) fn build(program: &ProgramName, version: &str) -> Key {
    row(program, BUILDS, version)
}

/// The key of the version that a build id belongs to.
pub(crate) fn build_id(program: &ProgramName, build_id: &str) -> Key {
    row(program, "build-ids", build_id)
}

/// The key prefix of all registered versions and build ids. Each is both the key and the value of its row.
pub(crate) fn build_names(program: &ProgramName) -> Key {
    Key::new(program, "build-names")
}

/// The key of a [`Usage`](super::Usage). Each replica counts its own.
pub(crate) fn usage(project: &ProjectName, on: &str) -> Key {
    Key::of_project(project, "spending").text(on)
}

pub(crate) fn rule_set(project: &ProjectName) -> Key {
    Key::of_project(project, "rule-set")
}

/// The key of an investigation's program, for resolving names whose program is `-`.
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

/// The resource name of a bucket.
pub(crate) fn bucket_name(program: &ProgramName, bucket: BucketId) -> String {
    program.child(BUCKETS, &bucket.to_string())
}
