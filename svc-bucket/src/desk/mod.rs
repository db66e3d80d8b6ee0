//! The records of one program that a transaction works on.
//!
//! A desk reads each record once, changes it in memory as often as need be, and writes it once when it is
//! closed. One that is dropped changes nothing, which is how rules are tried out.

mod alerts;
mod aliases;
mod close;
mod count;
mod erase;
mod expiry;
mod filing;
mod findings;
mod history;
mod labels;
mod moves;
mod people;
mod refile;
mod rows;
mod samples;
mod search;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

pub(crate) use alerts::next_comparison_is_due;
pub(crate) use erase::{Erased, Selector};
pub(crate) use expiry::next_expiry;
pub(crate) use history::{Author, Change};
use inquest_bucket_engine::{
    GROUPING_VERSION, IndexNode, OwnPackages, Rules,
    stats::{Occurrence, Term},
};
use inquest_platform::{Cause, Result};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::{Blob, Comment, Trace};
pub(crate) use refile::Outcome;
use rows::Rows;

use crate::Service;
use crate::receipts::ReportBlobs;
use crate::records::{Alias, Bucket, CrashKey, Grouping, Program, Read, SharedFinding, Stored, Variant};

/// Bounds a transaction's memory, and the time for which it holds up other writers.
const FULL_ROWS: usize = 4000;
/// This many sightings cost about as much as one other row.
const SIGHTINGS_TO_A_ROW: usize = 16;

pub(crate) struct Desk {
    service: Service,
    pub(crate) name: ProgramName,
    pub(crate) now: u64,
    /// `None` for the built-in ones.
    pub(crate) rules: Option<Arc<Rules>>,
    own_packages: OwnPackages,
    /// The packages that its buckets are being prepared for, if any.
    pub(crate) next_packages: Option<OwnPackages>,
    pub(crate) program: Program,
    pub(crate) buckets: Rows<Bucket>,
    pub(crate) variants: Rows<Variant>,
    labels: Rows<CrashKey>,
    aliases: Rows<Alias>,
    shared_findings: Rows<SharedFinding>,
    /// The shelves and traces that have changed.
    index_nodes: BTreeMap<u64, IndexNode>,
    traces: BTreeMap<u64, Option<Trace>>,
    /// The variants for which a full bucket had no room, each with the one that it counts for.
    stand_ins: HashMap<u64, u64>,
    /// Empty if all are watched.
    watched_environments: Vec<String>,
    /// The only ring of each version that has been looked up, or nothing.
    rings: HashMap<String, String>,
    pending: Pending,
}

/// What is done once, when the desk is closed.
#[derive(Default)]
struct Pending {
    /// The buckets that were hit, each with the cause of its latest hit.
    hit: BTreeMap<u64, Cause>,
    /// The buckets that have gained or lost variants.
    rearranged: BTreeSet<u64>,
    /// The buckets that may now get an investigation.
    candidates: BTreeSet<u64>,
    /// The labels whose answers may have changed.
    labels: BTreeSet<u64>,
    news: Vec<history::News>,
    /// The removed buckets, each with the length of its history and the number of its comments.
    removed: Vec<(u64, u64, u64)>,
    /// The ids that variants no longer have, in order, each with the new one if the variant lives on.
    renamed: Vec<(u64, Option<u64>)>,
    /// The blobs that are to be kept.
    blobs: Vec<Blob>,
    receipts: Vec<ReportBlobs>,
    /// The terms that each variant's reports had, and that its bucket does not keep itself.
    search: HashMap<(Term, u64, u32), Occurrence>,
    comments: Vec<(u64, u64, Comment)>,
    created: HashSet<u64>,
}

impl Desk {
    pub(crate) fn open(service: &Service, store: &impl Read, name: &ProgramName) -> Result<Self> {
        let mut program = Program::load(store, name, Program::ID)?.unwrap_or_else(|| {
            let mut new = Program::default();
            new.record.grouping_version = GROUPING_VERSION;
            new
        });
        let grouping = Grouping::load(store, name, Grouping::ID)?.unwrap_or_default();
        program.record.name = name.to_string();
        Ok(Self {
            service: service.clone(),
            name: name.clone(),
            now: service.config.clock.now(),
            rules: service.rules.of(store, name.project())?,
            own_packages: grouping.own(),
            next_packages: Some(OwnPackages(grouping.next_packages)).filter(|next| !next.0.is_empty()),
            program,
            buckets: Rows::new(name),
            variants: Rows::new(name),
            labels: Rows::new(name),
            aliases: Rows::new(name),
            shared_findings: Rows::new(name),
            index_nodes: BTreeMap::new(),
            traces: BTreeMap::new(),
            stand_ins: HashMap::new(),
            watched_environments: service.settings.watched_environments(name.project()),
            rings: HashMap::new(),
            pending: Pending::default(),
        })
    }

    /// How much of one transaction's room it takes: 1 is all.
    pub(crate) fn fullness(&self) -> f64 {
        let rows = self.buckets.change_count()
            + self.variants.change_count()
            + self.labels.change_count()
            + self.aliases.change_count();
        (1 + rows
            + self.pending.search.len() / SIGHTINGS_TO_A_ROW
            + self.index_nodes.len()
            + self.traces.len()) as f64
            / FULL_ROWS as f64
    }

    /// The bucket that an id leads to, after any merge.
    pub(crate) fn resolve(&mut self, store: &impl Read, id: u64) -> Result<Option<u64>> {
        Ok(self.buckets.find(store, id)?.map(|bucket| bucket.record.merged_into.unwrap_or(id)))
    }

    /// Has the policy look at a bucket when the desk is closed.
    pub(crate) fn nominate(&mut self, bucket: u64) {
        self.pending.candidates.insert(bucket);
    }

    /// Lets a blob live as long as a sample does.
    pub(crate) fn keep_blob(&mut self, blob: &Blob) {
        if !self.pending.blobs.contains(blob) {
            self.pending.blobs.push(blob.clone());
        }
    }

    fn rules(&self) -> &Rules {
        self.rules.as_deref().unwrap_or_else(|| Rules::built_in())
    }
}
