//! The two ways of confining a program.

use std::fmt;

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
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Namespaces => "namespaces",
            Self::Landlock => "landlock",
        })
    }
}
