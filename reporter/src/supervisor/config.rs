//! The settings for supervising a program.

use std::{ffi::OsString, time::Duration};

/// The program to run, and how to watch it.
pub struct Config {
    pub command: Vec<OsString>,
    /// The time after which the program counts as hung.
    pub timeout: Option<Duration>,
    /// Whether to trace the program with ptrace.
    pub uses_ptrace: bool,
    /// Whether to relay the program's standard error and search it for traces.
    pub relays_stderr: bool,
    /// Whether to redirect the program's standard output to standard error.
    pub redirects_stdout: bool,
    /// The maximum size of a full dump, if the server may request one.
    pub full_dump_bytes: Option<u32>,
}
