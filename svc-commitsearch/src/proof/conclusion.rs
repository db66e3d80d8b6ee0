//! The ways in which a proof can end.

use inquest_commitsearch_engine::CommitId;

use super::runner::Halt;

pub(super) enum Conclusion {
    Culprit(CommitId),
    /// The commit is the first to fail in the reported image, but it passes in the good build's image.
    PassesInEarlierImage(CommitId),
    /// The commit is the first to fail, but also the first to need a file that only the image has.
    FirstToNeedImageFiles(CommitId),
    OlderThanGood(CommitId),
    /// The reported failure did not occur at `bad`.
    NotAtBad,
    SimilarReproducer,
    Flaky,
    /// Untestable commits hide which commit is the first to fail.
    Undecided,
    Halted(Halt),
}
