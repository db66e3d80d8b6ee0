//! Caches the rows of one program during a transaction.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::mem::take;

use inquest_bucket_engine::{BucketId, GROUPING_VERSION, IndexNode, NodeId};
use inquest_platform::{Error, Result, Txn};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::Trace;

use super::rows::Rows;
use crate::records::{
    self, Alias, Bucket, CrashKey, Program, Read, SharedFinding, Stored, Title, TraceId, Variant,
};

/// Reads each row once, lets callers edit it in memory any number of times, and writes it once.
pub(crate) struct UnitOfWork {
    pub(crate) name: ProgramName,
    /// The time of all changes in this unit of work.
    pub(crate) now: u64,
    pub(crate) program: Program,
    pub(crate) buckets: Rows<Bucket>,
    pub(crate) variants: Rows<Variant>,
    pub(super) crash_keys: Rows<CrashKey>,
    pub(super) aliases: Rows<Alias>,
    pub(super) shared_findings: Rows<SharedFinding>,
    /// Only the nodes that have changed.
    pub(super) index_nodes: BTreeMap<NodeId, IndexNode>,
    /// Only the traces that have changed. `None` deletes a trace.
    pub(super) traces: BTreeMap<TraceId, Option<Trace>>,
}

impl UnitOfWork {
    pub(crate) fn open(store: &impl Read, name: &ProgramName, now: u64) -> Result<Self> {
        let mut program = Program::load(store, name, Program::ID)?.unwrap_or_else(|| {
            let mut new = Program::default();
            new.record.grouping_version = GROUPING_VERSION;
            new
        });
        program.record.name = name.to_string();
        Ok(Self {
            name: name.clone(),
            now,
            program,
            buckets: Rows::new(name),
            variants: Rows::new(name),
            crash_keys: Rows::new(name),
            aliases: Rows::new(name),
            shared_findings: Rows::new(name),
            index_nodes: BTreeMap::new(),
            traces: BTreeMap::new(),
        })
    }

    /// The bucket that an id leads to after any merge, or `None` if there is no such bucket.
    pub(crate) fn resolve(&mut self, store: &impl Read, id: BucketId) -> Result<Option<BucketId>> {
        Ok(self.buckets.find(store, id)?.map(|bucket| bucket.merged_into.unwrap_or(id)))
    }

    pub(super) fn index_node(&self, store: &impl Read, id: NodeId) -> Result<Option<IndexNode>> {
        if let Some(node) = self.index_nodes.get(&id) {
            return Ok(Some(node.clone()));
        }
        let bytes: Option<Vec<u8>> = store.read(&records::index_node(&self.name, GROUPING_VERSION, id))?;
        let decode =
            |bytes: Vec<u8>| IndexNode::from_bytes(&bytes).map_err(|error| Error::Corrupt(error.to_string()));
        bytes.map(decode).transpose()
    }

    pub(super) fn trace(&self, store: &impl Read, title: &Title) -> Result<Cow<'_, Trace>> {
        match self.traces.get(&title.trace_id()) {
            Some(Some(trace)) => Ok(Cow::Borrowed(trace)),
            _ => title.load_trace(store, &self.name).map(Cow::Owned),
        }
    }

    /// Roughly how many rows [`UnitOfWork::save`] would write.
    pub(super) fn changed_rows(&self) -> usize {
        1 + self.buckets.change_count()
            + self.variants.change_count()
            + self.crash_keys.change_count()
            + self.aliases.change_count()
            + self.index_nodes.len()
            + self.traces.len()
    }

    /// Writes the changed traces ahead of the other rows, for code that reads them from the transaction.
    pub(super) fn save_traces(&mut self, txn: &mut Txn) {
        for (id, trace) in take(&mut self.traces) {
            match trace {
                Some(trace) => txn.put(records::trace(&self.name, id), &trace),
                None => txn.delete(records::trace(&self.name, id)),
            }
        }
    }

    /// Writes all changed rows. `on_bucket` receives each changed bucket, or `None` for a deleted one.
    pub(super) fn save(mut self, txn: &mut Txn, on_bucket: impl FnMut(BucketId, Option<&Bucket>)) {
        self.save_traces(txn);
        for (id, node) in self.index_nodes {
            let key = records::index_node(&self.name, GROUPING_VERSION, id);
            match node.is_empty() {
                true => txn.delete(key),
                false => txn.put(key, &node.to_bytes()),
            }
        }
        txn.put(Program::key(&self.name, Program::ID), &self.program.pack());
        self.variants.save(txn, |_, _| {});
        self.crash_keys.save(txn, |_, _| {});
        self.aliases.save(txn, |_, _| {});
        self.shared_findings.save(txn, |_, _| {});
        self.buckets.save(txn, on_bucket);
    }
}
