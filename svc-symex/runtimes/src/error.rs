//! Why a commit could not be built.

use std::io;
use std::path::PathBuf;

use inquest_sandbox::Exit;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Sandbox(#[from] inquest_sandbox::Error),
    #[error("the source snapshot cannot be unpacked: {0}")]
    Snapshot(io::Error),
    /// A build command failed. `advice` names what seems to be missing and how to supply it.
    #[error("the build {exit}{}", advice.as_ref().map(|advice| format!(". {advice}")).unwrap_or_default())]
    Build { exit: Exit, log: String, advice: Option<String> },
    /// The commit has no build system, or its build did not produce the required files.
    #[error("{problem}")]
    Unusable { problem: String, log: String },
    /// Downloads are enabled, but the commit's dependencies could not be downloaded.
    #[error("{problem}")]
    Download { problem: String, log: String },
    /// The request would fail for every commit.
    #[error("{0}")]
    Request(String),
    #[error("cannot {action} {path:?}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
}

impl Error {
    /// The end of the build's output, or an empty string.
    pub fn log(&self) -> &str {
        match self {
            Self::Build { log, .. } | Self::Unusable { log, .. } | Self::Download { log, .. } => log,
            _ => "",
        }
    }

    /// Whether the commit itself caused the error, so that another way of building it is worth trying.
    pub fn is_caused_by_commit(&self) -> bool {
        matches!(
            self,
            Self::Build { exit: Exit::Code(_) | Exit::Signal(_), .. }
                | Self::Unusable { .. }
                | Self::Download { .. }
        )
    }

    pub(crate) fn io(action: &'static str, path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause }
    }
}
