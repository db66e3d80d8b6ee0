//! The ways in which a proof can end.

use inquest_commitsearch_engine::CommitId;

use super::runner::Halt;

pub(super) enum Conclusion {
    Culprit(CommitId),
    /// The commit is the first to fail in the reported image, but it passes in that of the good build.
    PassesInEarlierImage(CommitId),
    /// The commit is the first to fail, but also the first to need a file that only the image has.
    FirstToNeedImageFiles(CommitId),
    OlderThanGood(CommitId),
    /// The reported failure was not seen at `bad`.
    NotAtBad,
    SimilarReproducer,
    Flaky,
    /// Commits that cannot be tested hide the first one to fail.
    Undecided,
    Halted(Halt),
}
