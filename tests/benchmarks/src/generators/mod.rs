//! The test generators that are compared. Each gets the same input limits and time, and no program-specific seeds.

pub(crate) mod afl;
pub(crate) mod inquest;

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Context;
use inquest_symex_runner::Input;
use serde::{Deserialize, Serialize};

/// The size limits of an input. The defaults add up to about 256 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::Args, Deserialize, Serialize)]
pub(crate) struct Shape {
    /// At most this many arguments
    #[arg(long, default_value_t = Self::DEFAULT.args, value_name = "N")]
    pub(crate) args: u8,
    /// At most this many bytes in each argument
    #[arg(long, default_value_t = Self::DEFAULT.arg_bytes, value_name = "N")]
    pub(crate) arg_bytes: u8,
    /// At most this many bytes of standard input
    #[arg(long, default_value_t = Self::DEFAULT.stdin_bytes, value_name = "N")]
    pub(crate) stdin_bytes: u16,
    /// If above 0, add a file named A of at most this many bytes to the working directory
    #[arg(long, default_value_t = Self::DEFAULT.file_bytes, value_name = "N")]
    pub(crate) file_bytes: u16,
}

impl Shape {
    pub(crate) const DEFAULT: Self = Self { args: 4, arg_bytes: 24, stdin_bytes: 64, file_bytes: 64 };

    pub(crate) const fn stdin_only(stdin_bytes: u16) -> Self {
        Self { args: 0, arg_bytes: 0, stdin_bytes, file_bytes: 0 }
    }
}

/// The results of one run of a generator.
pub(crate) struct Findings {
    pub(crate) tests: Vec<Input>,
    pub(crate) crashes: Vec<Input>,
    pub(crate) runs: u64,
    pub(crate) seconds: f64,
}

impl Findings {
    pub(crate) fn runs_per_second(&self) -> f64 {
        self.runs as f64 / self.seconds
    }
}

/// Creates an empty `out/found`. Otherwise a search would resume from the tests of an earlier search.
pub(crate) fn fresh_test_directory(out: &Path) -> anyhow::Result<PathBuf> {
    let found = out.join("found");
    if found.exists() {
        fs::remove_dir_all(&found)?;
    }
    fs::create_dir_all(&found).with_context(|| format!("cannot create {}", found.display()))?;
    Ok(found)
}

/// Pins this thread and its future children to the current core. Use `taskset` to choose that core.
#[allow(unsafe_code)]
pub(crate) fn pin_to_current_core() -> io::Result<()> {
    // SAFETY: the call has no arguments, and accesses no memory.
    pin_to_core(usize::try_from(unsafe { libc::sched_getcpu() }).map_err(|_| io::Error::last_os_error())?)
}

/// Returns the numbers of the cores that this thread may run on.
#[allow(unsafe_code)]
pub(crate) fn allowed_cores() -> Vec<usize> {
    // SAFETY: a zeroed set is the empty set, and it outlives the calls.
    unsafe {
        let mut cores: libc::cpu_set_t = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&cores), &mut cores);
        (0..libc::CPU_SETSIZE as usize).filter(|core| libc::CPU_ISSET(*core, &cores)).collect()
    }
}

/// Pins this thread and its future children to the core with this number.
#[allow(unsafe_code)]
pub(crate) fn pin_to_core(core: usize) -> io::Result<()> {
    // SAFETY: a zeroed set is the empty set, and it outlives the calls.
    unsafe {
        let mut cores = std::mem::zeroed();
        libc::CPU_SET(core, &mut cores);
        match libc::sched_setaffinity(0, size_of_val(&cores), &cores) {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}
