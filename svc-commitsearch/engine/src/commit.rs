//! A commit's id and metadata.

use std::fmt;

use gix::ObjectId;

/// The name of a commit. It prints in full.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CommitId(pub(crate) ObjectId);

/// What a commit says about itself.
#[derive(Clone, Debug)]
pub struct Commit {
    pub id: CommitId,
    /// The first line of the message.
    pub subject: String,
    pub message: String,
    pub author: String,
    /// When it was committed, in seconds since 1970.
    pub time: i64,
    /// Empty at a root and where a shallow clone ends.
    pub parents: Vec<CommitId>,
    pub(crate) tree: ObjectId,
}

impl CommitId {
    /// Reads a full id. The commit need not exist.
    pub fn from_hex(digits: &str) -> Option<CommitId> {
        ObjectId::from_hex(digits.as_bytes()).ok().map(CommitId)
    }

    /// The first ten digits, for people.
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
