//! The service's errors, and their mapping to gRPC statuses.

use std::path::PathBuf;

use inquest_commitsearch_engine::Error as EngineError;
use inquest_manifest::Error as ManifestError;
use inquest_platform::{failed_precondition, invalid_field};
use tonic::Status;

/// Why a repository, a build or a search cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Repository(#[from] EngineError),
    #[error("{0:?} is not an absolute path; give the repository's path on the server, or its URL")]
    RelativePath(String),
    #[error("{} is not below a directory that the server may read; its operator lists them with --repositories", .0.display())]
    OutsideRoots(PathBuf),
    #[error("{} keeps its history in {}, which the server may not read; its operator lists directories with --repositories",
        path.display(), storage.display())]
    StorageOutsideRoots { path: PathBuf, storage: PathBuf },
    #[error(
        "{0} is not on a host that the server may fetch from; its operator lists them with --repository-hosts"
    )]
    HostNotListed(String),
    #[error(
        "another project has registered {0}; the server's operator lets projects share repositories with --share-repositories"
    )]
    OwnedByOthers(String),
    #[error(
        "a secret of the program {program:?} was encrypted by another installation; give it again with \
             `inquest programs update {program} {flag} URL`, or start the server with that installation's --secrets-key"
    )]
    SecretUnreadable { program: String, flag: &'static str },
    #[error("{0}")]
    NoBuild(String),
    #[error("the given manifest is invalid: {0}")]
    GivenManifest(ManifestError),
    #[error("{path} at {commit} is invalid: {problem}")]
    CommittedManifest { path: String, commit: String, problem: ManifestError },
    #[error("the program {0:?} is not registered; register it with `inquest programs register`")]
    UnknownProgram(String),
    #[error(transparent)]
    Platform(#[from] inquest_platform::Error),
    #[error("an internal error occurred while reading the repository; see the server's log")]
    Panicked,
}

impl Error {
    /// Formats the error and its causes on one line.
    pub(crate) fn explain(&self) -> String {
        let causes = std::iter::successors(Some(self as &dyn std::error::Error), |error| error.source());
        causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Status {
        let message = error.explain();
        match error {
            Error::RelativePath(_) | Error::Repository(EngineError::BadUrl(_)) => {
                invalid_field("program.repository", message)
            }
            Error::NoBuild(_) => failed_precondition("NO_BUILD", message),
            Error::Repository(EngineError::Fetch { .. }) => failed_precondition("FETCH_FAILED", message),
            Error::OutsideRoots(_) | Error::StorageOutsideRoots { .. } | Error::HostNotListed(_) => {
                failed_precondition("REPOSITORY_NOT_LISTED", message)
            }
            Error::OwnedByOthers(_) => failed_precondition("REPOSITORY_OF_OTHER_PROJECT", message),
            Error::SecretUnreadable { .. } => failed_precondition("SECRET_UNREADABLE", message),
            Error::GivenManifest(problem) => invalid_field("build.manifest_text", problem),
            Error::CommittedManifest { .. } => failed_precondition("MANIFEST_INVALID", message),
            Error::UnknownProgram(_) => Status::not_found(message),
            Error::Repository(EngineError::UnknownRevision { .. } | EngineError::NoCommits) => {
                failed_precondition("REVISION_UNKNOWN", message)
            }
            Error::Repository(
                EngineError::EmptyRange(_)
                | EngineError::NoEarlierCommit { .. }
                | EngineError::Reversed { .. }
                | EngineError::Unrelated { .. }
                | EngineError::RangeTooLarge { .. },
            ) => failed_precondition("RANGE_UNUSABLE", message),
            Error::Repository(EngineError::BadPatch(_)) => failed_precondition("PATCH_UNUSABLE", message),
            Error::Repository(_) => failed_precondition("REPOSITORY_UNREADABLE", message),
            Error::Platform(error) => error.into(),
            Error::Panicked => Status::internal(message),
        }
    }
}
