//! The roles that rules assign to frames.

use serde::Deserialize;

/// What part a frame's code plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Role {
    Own,
    /// Blamed also for a failure in the code that it calls.
    PlugIn,
    /// Blamed only when the stack has none of the program's own code.
    Library,
    /// Fails because of what its caller gave it.
    Trusted,
    /// Trusted, and calls back whatever was registered with it, so its own callers say little.
    Dispatcher,
    /// Trusted, and starts a process or a thread.
    Entry,
    /// Trusted, as is all that it calls, which only reports the failure.
    Handler,
    /// The same, for the frame that the system puts under a signal's handler.
    Signal,
}

impl Role {
    pub(crate) fn is_own(self) -> bool {
        matches!(self, Role::Own | Role::PlugIn)
    }

    pub(crate) fn is_trusted(self) -> bool {
        !matches!(self, Role::Own | Role::PlugIn | Role::Library)
    }
}
