//! A stack frame with its stable name and its role.

use std::fmt;

use inquest_stacktrace::Frame;

use crate::bundles;
use crate::rules::Role;

/// Only this many of a stack's innermost frames are examined.
pub(crate) const MAX_FRAMES: usize = 200;
/// The smallest page size. Address randomisation does not change an offset within a page.
pub(crate) const PAGE_BYTES: u64 = 4096;
/// Operating systems map nothing below this address.
pub(crate) const LOWEST_ADDRESS: u64 = 1 << 16;
/// Two addresses this far apart are assumed not to be in the same executable.
pub(crate) const EXECUTABLE_BYTES: u64 = 32 << 20;

/// One frame, as the rules see it.
#[derive(Clone, Debug)]
pub(crate) struct Call<'t> {
    pub(crate) frame: &'t Frame,
    pub(crate) position: usize,
    /// The function's name, or else the file and line. Empty for a frame without symbols.
    pub(crate) name: String,
    /// The module's name, without its directory and version.
    pub(crate) module: &'t str,
    pub(crate) role: Role,
    pub(crate) role_source: RoleSource,
    /// The frame's file was written by a bundler.
    pub(crate) is_bundled: bool,
}

/// Where a call's role comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RoleSource {
    ProjectRule,
    /// The built-in rules, the sender or the repository.
    Known,
    /// The other frames of the stack. This guess may be wrong.
    Guess,
}

impl Call<'_> {
    /// Whether only the frame's address is known.
    pub(crate) fn is_unknown(&self) -> bool {
        self.name.is_empty() && self.module.is_empty()
    }

    /// The frame's offset in its module, or else the part of its address that randomisation does not change.
    pub(crate) fn location(&self) -> Option<u64> {
        self.frame.offset.or(self.frame.address.map(|address| address % PAGE_BYTES))
    }

    pub(crate) fn is_same_code(&self, other: &Call) -> bool {
        let location = |call: &Call| call.frame.offset.or(call.frame.address);
        self.name == other.name
            && (!self.name.is_empty() || (self.module == other.module && location(self) == location(other)))
            && (!self.is_minified() || bundles::position(self.frame) == bundles::position(other.frame))
    }

    pub(crate) fn is_minified(&self) -> bool {
        self.is_bundled && self.name.ends_with(bundles::MINIFIED)
    }
}

impl fmt::Display for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let module = if self.module.is_empty() { "??" } else { self.module };
        match (self.frame.offset, self.location()) {
            _ if !self.name.is_empty() => f.write_str(&self.name),
            (Some(offset), _) => write!(f, "{module}+{offset:#x}"),
            (None, Some(location)) => write!(f, "{module}@…{location:03x}"),
            (None, None) => f.write_str(module),
        }
    }
}
