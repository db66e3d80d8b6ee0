//! Why a job has no result.

use std::io;
use std::path::PathBuf;

use inquest_proto::v1::{JobFailure, job_failure::Cause};
use inquest_runtimes::Error as Build;
use inquest_symex_engine as engine;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(
        "inquest-cc is neither beside this program nor on PATH; \
         it is built with Inquest, so copy it to the directory of `inquest`"
    )]
    NoWrapper,
    /// Holds the advice that `inquest-cc` printed, such as which clang to install.
    #[error("there is no compiler to instrument with: {0}")]
    NoCompiler(String),
    #[error(transparent)]
    Sandbox(#[from] inquest_sandbox::Error),
    #[error(transparent)]
    Build(#[from] inquest_runtimes::Error),
    /// A blob is missing or malformed, or the requested work is impossible.
    #[error("{0}")]
    Input(String),
    #[error(transparent)]
    Engine(#[from] engine::Error),
    #[error("cannot {action} {path:?}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    /// The job's pod did not start or ended early. The text mostly comes from Kubernetes.
    #[error("{0}")]
    Pod(String),
    #[error("{0}")]
    Internal(String),
}

impl Failure {
    /// The end of the build's output, or an empty string.
    pub fn log(&self) -> &str {
        match self {
            Self::Build(error) => error.log(),
            _ => "",
        }
    }

    pub(crate) fn io(action: &'static str, path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause }
    }
}

impl From<Failure> for JobFailure {
    fn from(failure: Failure) -> Self {
        let cause = match &failure {
            Failure::Build(Build::Build { .. } | Build::Unusable { .. } | Build::Download { .. }) => {
                Cause::Build
            }
            Failure::Build(Build::Sandbox(_) | Build::Io { .. }) => Cause::Environment,
            Failure::Build(Build::Snapshot(_) | Build::Request(_)) => Cause::Input,
            Failure::NoWrapper
            | Failure::NoCompiler(_)
            | Failure::Pod(_)
            | Failure::Sandbox(_)
            | Failure::Io { .. } => Cause::Environment,
            Failure::Input(_) | Failure::Engine(_) => Cause::Input,
            Failure::Internal(_) => Cause::Internal,
        };
        Self { cause: cause.into(), message: failure.to_string(), log: failure.log().to_owned() }
    }
}

/// Whether an error is a temporary failure of the store or the bus, and not the job's fault.
pub(crate) fn is_retryable(error: &inquest_platform::Error) -> bool {
    use inquest_platform::Error;
    matches!(error, Error::Io { .. } | Error::Store { .. } | Error::Nats { .. } | Error::Stopping)
}
