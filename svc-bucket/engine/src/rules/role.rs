//! The roles that rules assign to frames.

use serde::Deserialize;

/// The role of a frame's code, which decides whether it can be blamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Role {
    Own,
    /// A plug-in, which is also blamed for failures in the code that it calls.
    PlugIn,
    /// A library, which is blamed only if the stack has none of the program's own code.
    Library,
    /// Code that fails only because of what its caller passed to it.
    Trusted,
    /// Trusted code that calls registered callbacks, such as an event loop. Its own callers are irrelevant.
    Dispatcher,
    /// Trusted code that starts a process or a thread.
    Entry,
    /// Trusted code that only reports a failure. Everything that it calls is trusted too.
    Handler,
    /// The frame that the system puts under a signal handler. It is treated like [`Role::Handler`].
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
