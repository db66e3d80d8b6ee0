//! The transaction in which a replica erases records and stores its findings.

use inquest_proto::{
    internal::{ErasureScope, v1::Findings},
    names::{ProgramName, ProjectName},
};
use prost::Message;

use crate::{Key, Result, Store, Txn};

const DIGEST_DIGITS: usize = 64;
/// How many deletions are written in one batch. sled needs much memory for a large batch.
const REMOVED_AT_ONCE: usize = 512;

/// A transaction of an erasure. It stores findings (blobs, dependents and counts) together with the deletions that
/// produced them, so a crash loses no finding.
pub struct ErasureTxn<'a> {
    pub txn: &'a mut Txn,
    pub scope: &'a ErasureScope,
    findings: Key,
    unflushed: usize,
}

impl<'a> ErasureTxn<'a> {
    pub(super) fn new(txn: &'a mut Txn, scope: &'a ErasureScope, erasure: &str) -> Self {
        Self { txn, scope, findings: findings_key(erasure), unflushed: 0 }
    }

    /// Deletes a record. The blobs that it refers to are erased later, unless other data also refers to them.
    pub fn remove(&mut self, key: Key, record: &impl Message) -> Result<()> {
        self.txn.delete(key);
        self.note_removed(&record.encode_to_vec())
    }

    /// Like [`ErasureTxn::remove`], for encoded data that the caller has deleted itself.
    pub fn note_removed(&mut self, encoded: &[u8]) -> Result<()> {
        // All blobs of an erased project are deleted anyway.
        if !self.scope.is_whole_project() {
            for blob in blob_names(&self.scope.project, encoded) {
                self.note("blob", &blob, Findings { blobs: vec![blob.clone()], ..Findings::default() });
            }
        }
        let key = self.findings.clone().text("count");
        let count = self.txn.get::<Findings>(&key)?.unwrap_or_default().count + 1;
        self.txn.put(key, &Findings { count, ..Findings::default() });
        self.unflushed += 1;
        Ok(())
    }

    /// Marks a resource as a dependent. Every service deletes its data under the resource's id, and the events about
    /// the resource are erased.
    pub fn add_dependent(&mut self, name: &str) {
        self.note("dependent", name, Findings { dependents: vec![name.into()], ..Findings::default() });
    }

    /// Marks a resource as changed, so that its earlier events are erased.
    pub fn add_changed(&mut self, name: &str) {
        self.note("changed", name, Findings { changed: vec![name.into()], ..Findings::default() });
    }

    /// Marks a program as affected, so that its subscribers receive a `data.erased` event.
    pub fn add_program(&mut self, program: &ProgramName) {
        let name = program.to_string();
        self.note("program", &name, Findings { programs: vec![name.clone()], ..Findings::default() });
    }

    /// Writes the pending deletions if there are many. Call this only where the erasure could resume after a crash.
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

/// Adds a store's findings for an erasure to `sum`.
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

/// The key prefix of all erasures' findings.
pub(super) fn findings_table() -> Key {
    Key::local("erasure-findings")
}

fn findings_key(erasure: &str) -> Key {
    findings_table().text(erasure)
}
