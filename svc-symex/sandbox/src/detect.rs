//! Finds a back end that works on this machine.

use std::sync::OnceLock;

use crate::{Backend, Child, Command, Error};

impl Backend {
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

    fn candidates() -> Result<Vec<Self>, Error> {
        let wanted = std::env::var_os("INQUEST_SANDBOX").unwrap_or_default();
        let wanted = wanted.to_string_lossy().trim().to_lowercase();
        if wanted.is_empty() {
            return Ok(Self::ALL.to_vec());
        }
        let named = Self::ALL.into_iter().find(|backend| backend.to_string() == wanted);
        named.map(|backend| vec![backend]).ok_or(Error::UnknownBackend(wanted))
    }

    /// Sets up a whole sandbox, because a host often allows creating a namespace but forbids mounting in it.
    fn probe(self) -> Result<(), Error> {
        let scratch =
            tempfile::tempdir().map_err(|cause| Error::Path { path: std::env::temp_dir(), cause })?;
        match Child::spawn(&Command::new("true", scratch.path()), self, &[]) {
            // Starting the program is the last step, so an image without `true` has still passed all other steps.
            Ok(_) | Err(Error::Start { .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
