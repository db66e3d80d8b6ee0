//! The two ways of confining a program, and the choice between them.

use std::fmt;
use std::sync::OnceLock;

use crate::network::Sockets;
use crate::{Command, Error};

/// The kernel features that confine the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// Mount, PID, network and IPC namespaces, in a user namespace unless the caller is root.
    Namespaces,
    /// Landlock, which needs no privilege and so works in a restricted pod.
    Landlock,
}

impl Backend {
    /// Every back end, best first.
    pub const ALL: [Self; 2] = [Self::Namespaces, Self::Landlock];

    /// The back end that `INQUEST_SANDBOX` names, or else the best one that works here.
    pub fn detect() -> Result<Self, Error> {
        static FOUND: OnceLock<Backend> = OnceLock::new();
        if let Some(found) = FOUND.get() {
            return Ok(*found);
        }
        let mut reasons = Vec::new();
        for backend in Self::candidates()? {
            match backend.probe() {
                Ok(()) => return Ok(*FOUND.get_or_init(|| backend)),
                Err(error) => reasons.push(error.to_string()),
            }
        }
        Err(Error::Unavailable { reasons: reasons.join("; ") })
    }

    /// Whether a program can listen on Unix sockets in its writable directories.
    pub fn has_unix_sockets(self) -> bool {
        Sockets::of(self) != Sockets::Pairs
    }

    fn candidates() -> Result<Vec<Self>, Error> {
        let wanted = std::env::var_os("INQUEST_SANDBOX").unwrap_or_default();
        let wanted = wanted.to_string_lossy().trim().to_lowercase();
        if wanted.is_empty() {
            return Ok(Self::ALL.to_vec());
        }
        let named = Self::ALL.into_iter().find(|backend| backend.to_string() == wanted);
        named.map(|backend| vec![backend]).ok_or(Error::UnknownBackend(wanted))
    }

    /// Sets up a whole sandbox, since a namespace can often be made where mounting in it is forbidden.
    fn probe(self) -> Result<(), Error> {
        let scratch =
            tempfile::tempdir().map_err(|cause| Error::Path { path: std::env::temp_dir(), cause })?;
        match Command::new("true", scratch.path()).backend(self).spawn() {
            // Starting the program is the last step, so an image with no `true` has still passed the others.
            Ok(_) | Err(Error::Start { .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Namespaces => "namespaces",
            Self::Landlock => "landlock",
        })
    }
}
