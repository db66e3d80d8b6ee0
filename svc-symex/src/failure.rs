//! Why a job has no result.

use std::io;
use std::path::PathBuf;

use inquest_proto::v1::{JobFailure, job_failure::Cause};
use inquest_sandbox::Exit;
use inquest_symex_engine as engine;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(
        "inquest-cc is neither beside this program nor on PATH; \
         it is built with Inquest, so copy it to the folder of `inquest`"
    )]
    NoWrapper,
    /// The wrapper's own advice, such as which clang to install.
    #[error("there is no compiler to instrument with: {0}")]
    NoCompiler(String),
    #[error(transparent)]
    Sandbox(#[from] inquest_sandbox::Error),
    #[error("the source snapshot cannot be unpacked: {0}")]
    Snapshot(io::Error),
    #[error("the build {exit}{}", lacking(missing_submodules))]
    Build { exit: Exit, log: String, missing_submodules: Vec<String> },
    #[error("the build ended well, but its binary {binary:?} {problem}")]
    NoBinary { binary: String, problem: String, log: String },
    /// A blob that is gone or malformed, or work that cannot be done as it was asked for.
    #[error("{0}")]
    Input(String),
    #[error(transparent)]
    Engine(#[from] engine::Error),
    #[error("cannot {action} {path:?}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{0}")]
    Internal(String),
}

fn lacking(submodules: &[String]) -> String {
    if submodules.is_empty() {
        return String::new();
    }
    format!(
        ". The clone lacks the submodule {}; get it with `git submodule update --init --recursive`, \
         or with `git fetch` inside it",
        submodules.join(" and ")
    )
}

impl Failure {
    /// The end of the build's output, or nothing.
    pub fn log(&self) -> &str {
        match self {
            Self::Build { log, .. } | Self::NoBinary { log, .. } => log,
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
            Failure::Build { .. } | Failure::NoBinary { .. } => Cause::Build,
            Failure::NoWrapper | Failure::NoCompiler(_) | Failure::Sandbox(_) | Failure::Io { .. } => {
                Cause::Environment
            }
            Failure::Snapshot(_) | Failure::Input(_) | Failure::Engine(_) => Cause::Input,
            Failure::Internal(_) => Cause::Internal,
        };
        Self { cause: cause.into(), message: failure.to_string(), log: failure.log().to_owned() }
    }
}

/// Whether the store or the bus is out of order, rather than the job at fault.
pub(crate) fn may_pass(error: &inquest_platform::Error) -> bool {
    use inquest_platform::Error;
    matches!(error, Error::Io { .. } | Error::Store(_) | Error::Nats { .. } | Error::Stopping)
}
