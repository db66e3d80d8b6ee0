//! The executable that `replay` and `export` run tests on.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use inquest_symex::{Executable, PlainExecutor};
use inquest_symex_engine::Input;
use inquest_symex_engine::directory::Stored;

/// An executable, and what its runs need.
pub(crate) struct Subject {
    pub(crate) path: PathBuf,
    pub(crate) readable: Vec<PathBuf>,
    /// What a plain file is run with. A test has all of its arguments.
    pub(crate) fixed_args: Vec<Vec<u8>>,
    /// The manifest's variables, for an instrumented run.
    pub(crate) env: BTreeMap<String, String>,
    /// Keeps a built executable from being removed.
    pub(crate) _built: Option<Executable>,
}

impl Subject {
    pub(crate) fn input_of(&self, stored: &Stored) -> Input {
        stored.whole_input(&self.fixed_args)
    }

    pub(crate) fn plain<'a>(&'a self, timeout: Duration, cancel: &'a AtomicBool) -> PlainExecutor<'a> {
        PlainExecutor { path: &self.path, readable: &self.readable, timeout, cancel }
    }
}
