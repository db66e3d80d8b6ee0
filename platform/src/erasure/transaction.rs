//! The transaction in which a replica erases records, and notes what it finds in them.

use inquest_proto::{
    internal::{Reach, v1::Findings},
    names::{ProgramName, ProjectName},
};
use prost::Message;

use crate::{Key, Result, Store, Txn};

const DIGEST_DIGITS: usize = 64;
/// sled needs much memory for a large batch.
const REMOVED_AT_ONCE: usize = 512;

/// Findings are stored together with the removals that they come from, so a kill loses none.
pub struct Erasing<'a> {
    pub txn: &'a mut Txn,
    pub reach: &'a Reach,
    findings: Key,
    unflushed: usize,
}

impl<'a> Erasing<'a> {
    pub(super) fn new(txn: &'a mut Txn, reach: &'a Reach, erasure: &str) -> Self {
        Self { txn, reach, findings: findings_key(erasure), unflushed: 0 }
    }

    /// Removes a record, and has the blobs that it refers to erased unless other data refers to them too.
    pub fn remove(&mut self, key: Key, record: &impl Message) -> Result<()> {
        self.txn.delete(key);
        self.note_removed(&record.encode_to_vec())
    }

    /// As [`Erasing::remove`], for encoded data that the caller has removed.
    pub fn note_removed(&mut self, encoded: &[u8]) -> Result<()> {
        // All blobs of an erased project go anyway.
        if !self.reach.is_whole_project() {
            for blob in blob_names(&self.reach.project, encoded) {
                self.note("blob", &blob, Findings { blobs: vec![blob.clone()], ..Findings::default() });
            }
        }
        let key = self.findings.clone().text("count");
        let count = self.txn.get::<Findings>(&key)?.unwrap_or_default().count + 1;
        self.txn.put(key, &Findings { count, ..Findings::default() });
        self.unflushed += 1;
        Ok(())
    }

    /// Has every service drop what it keeps under this resource's id, and erases the events about it.
    pub fn add_dependent(&mut self, name: &str) {
        self.note("dependent", name, Findings { dependents: vec![name.into()], ..Findings::default() });
    }

    /// Erases the events about this resource up to now.
    pub fn add_changed(&mut self, name: &str) {
        self.note("changed", name, Findings { changed: vec![name.into()], ..Findings::default() });
    }

    /// Has the program's subscribers told of the erasure.
    pub fn add_program(&mut self, program: &ProgramName) {
        let name = program.to_string();
        self.note("program", &name, Findings { programs: vec![name.clone()], ..Findings::default() });
    }

    /// Keeps the transaction small. Call it only where a kill would leave the erasure able to go on.
    pub fn flush_if_large(&mut self) -> Result<()> {
        if self.unflushed >= REMOVED_AT_ONCE {
            self.unflushed = 0;
            self.txn.flush()?;
        }
        Ok(())
    }

    fn note(&mut self, kind: &str, item: &str, finding: Findings) {
        self.txn.put(self.findings.clone().text(kind).text(item), &finding);
    }
}

/// The names of a project's blobs in encoded data of any form.
pub fn blob_names(project: &ProjectName, encoded: &[u8]) -> Vec<String> {
    let prefix = project.child("blobs", "");
    let name_at = |at: usize| {
        let digest = encoded.get(at + prefix.len()..)?.get(..DIGEST_DIGITS)?;
        let digest =
            str::from_utf8(digest).ok().filter(|it| it.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        Some(format!("{prefix}{digest}"))
    };
    memchr::memmem::find_iter(encoded, &prefix).filter_map(name_at).collect()
}

/// Adds what a store has found for an erasure so far.
pub(super) fn add_findings(store: &Store, erasure: &str, sum: &mut Findings) -> Result<()> {
    store.scan::<Findings>(&findings_key(erasure)).try_for_each(|entry| entry.map(|(_, part)| add(sum, part)))
}

pub(super) fn add(sum: &mut Findings, part: Findings) {
    sum.dependents.extend(part.dependents);
    sum.changed.extend(part.changed);
    sum.blobs.extend(part.blobs);
    sum.programs.extend(part.programs);
    sum.count += part.count;
}

/// The start of the keys of all erasures' findings.
pub(super) fn findings_table() -> Key {
    Key::local("erasure-findings")
}

fn findings_key(erasure: &str) -> Key {
    findings_table().text(erasure)
}
