//! The settings of a runner.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct RunnerConfig {
    /// Arguments that come before the generated arguments.
    pub fixed_args: Vec<Vec<u8>>,
    pub timeout: Duration,
    pub memory_bytes: u64,
    /// Paths that the program may read in addition to the system directories, such as its own shared libraries.
    pub readable: Vec<PathBuf>,
    /// Environment variables for the program.
    pub env: BTreeMap<String, String>,
    /// Optimises for many runs: pins the calling thread and the program to one core while the runner exists, and stops
    /// AddressSanitizer from recording the stacks of allocations.
    pub is_for_many_runs: bool,
    /// Whether a process may be restored and reused for traced runs, probes, calls and
    /// [`run_reusing_process`](crate::Runner::run_reusing_process).
    pub reuses_process: bool,
    /// Whether AddressSanitizer looks for uses of a function's variables after it has returned.
    pub detects_use_after_return: bool,
}

impl Default for RunnerConfig {
    fn default() -> Self {
        Self {
            fixed_args: Vec::new(),
            timeout: Duration::from_secs(1),
            memory_bytes: 2 << 30,
            readable: Vec::new(),
            env: BTreeMap::new(),
            is_for_many_runs: false,
            reuses_process: true,
            detects_use_after_return: true,
        }
    }
}
