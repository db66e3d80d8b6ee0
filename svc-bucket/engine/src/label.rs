//! The first, cheap phase of bucketing.

use std::fmt;

use inquest_stacktrace::{Trace, file_name};

/// Where a program stopped, in terms that need no symbols.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Label {
    pub program: String,
    /// The name of the library, or else of the source file.
    pub module: String,
    pub version: String,
    /// The offset in the library, or else the line in the source file.
    pub offset: Option<u64>,
}

impl Label {
    pub fn of(program: &str, version: &str, trace: &Trace) -> Label {
        let (module, offset) = match trace.frames.first() {
            Some(top) if top.offset.is_some() || top.file.is_empty() => (top.module.as_str(), top.offset),
            Some(top) => (top.file.as_str(), top.line.map(u64::from)),
            None => ("", None),
        };
        Label { program: program.into(), module: file_name(module).into(), version: version.into(), offset }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},{},{},", self.program, self.module, self.version)?;
        self.offset.map_or(Ok(()), |offset| write!(f, "{offset}"))
    }
}
