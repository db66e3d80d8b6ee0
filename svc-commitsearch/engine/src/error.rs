//! The errors that can occur while reading a repository.

use std::path::PathBuf;

use crate::{CommitId, MAX_RANGE_COMMITS};

/// Why an operation on a repository failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the directory {}", path.display())]
    NoDirectory {
        path: PathBuf,
        #[source]
        cause: std::io::Error,
    },
    #[error("{} is not in a git repository that can be read", path.display())]
    NotARepository {
        path: PathBuf,
        #[source]
        cause: gix::Error,
    },
    #[error("{} keeps its references in a reftable, which cannot be read; clone it with --ref-format=files", .0.display())]
    Reftable(PathBuf),
    #[error("the repository has no commits yet")]
    NoCommits,
    #[error("{revision:?} does not name one commit of the repository{}", shallow_clone_hint(*shallow))]
    UnknownRevision { revision: String, shallow: bool },
    #[error("the good and the bad revision are the same commit, {}, so no commit lies between them", .0.short())]
    EmptyRange(CommitId),
    #[error("{} is the first commit of the history, so there is nothing to compare it with{}", bad.short(), shallow_clone_hint(*shallow))]
    NoEarlierCommit { bad: CommitId, shallow: bool },
    #[error("the bad revision, {}, is older than the good one, {}; are they swapped?", bad.short(), good.short())]
    Reversed { good: CommitId, bad: CommitId },
    #[error("the good revision, {}, and the bad one, {}, share no history{}", good.short(), bad.short(), shallow_clone_hint(*shallow))]
    Unrelated { good: CommitId, bad: CommitId, shallow: bool },
    #[error("more than {MAX_RANGE_COMMITS} commits lie between {} and {}; name a newer good revision", good.short(), bad.short())]
    RangeTooLarge { good: CommitId, bad: CommitId },
    #[error("the path filter {0:?} must be a path or pattern inside the repository, such as services/ledger")]
    BadPathFilter(String),
    #[error("{path} has {bytes} bytes; the limit is {limit}")]
    FileTooLarge { path: String, bytes: u64, limit: u64 },
    #[error("the files of {} are larger than the limit of a snapshot, {limit} bytes", commit.short())]
    SnapshotTooLarge { commit: CommitId, limit: u64 },
    #[error("the repository holds {0:?}, a path that git itself would refuse to check out")]
    UnsafePath(String),
    #[error("a commit holds more than {0} files")]
    TooManyFiles(usize),
    #[error("cannot write to the index in {}", path.display())]
    Index {
        path: PathBuf,
        #[source]
        cause: std::io::Error,
    },
    #[error("the repository's URL cannot be used: {0}")]
    BadUrl(&'static str),
    #[error("cannot fetch {url}: {cause}")]
    Fetch { url: String, cause: String },
    #[error("{0}")]
    BadPatch(String),
    #[error("cannot write the snapshot")]
    Archive(#[source] std::io::Error),
    #[error("cannot read the repository; if it is a partial clone, clone it again without --filter")]
    Git(#[from] gix::Error),
}

fn shallow_clone_hint(shallow: bool) -> &'static str {
    if shallow { "; the clone is shallow, and `git fetch --unshallow --tags` gets the rest" } else { "" }
}

pub(crate) type Result<T> = std::result::Result<T, Error>;
