//! A commit's id and metadata.

use std::fmt;

use gix::ObjectId;

/// A commit's id. `Display` prints it in full.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CommitId(pub(crate) ObjectId);

/// A commit's metadata.
#[derive(Clone, Debug)]
pub struct Commit {
    pub id: CommitId,
    /// The first line of the message.
    pub subject: String,
    pub message: String,
    pub author: String,
    /// The commit time, in seconds since 1970.
    pub time: i64,
    /// The parents. The list is empty for a root commit and at the boundary of a shallow clone.
    pub parents: Vec<CommitId>,
    pub(crate) tree: ObjectId,
}

impl CommitId {
    /// Parses a full id. The commit need not exist.
    pub fn from_hex(digits: &str) -> Option<CommitId> {
        ObjectId::from_hex(digits.as_bytes()).ok().map(CommitId)
    }

    /// The first ten digits, for display.
    pub fn short(&self) -> String {
        self.0.to_hex_with_len(10).to_string()
    }
}

impl fmt::Display for CommitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl fmt::Debug for CommitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.short())
    }
}
