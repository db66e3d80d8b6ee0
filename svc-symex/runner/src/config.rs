//! The settings of a runner.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct RunnerConfig {
    /// Arguments that come before the generated ones.
    pub fixed_args: Vec<Vec<u8>>,
    pub timeout: Duration,
    pub memory_bytes: u64,
    /// What the program may read besides the system's directories, such as its own shared libraries.
    pub readable: Vec<PathBuf>,
    /// Variables for the program.
    pub env: BTreeMap<String, String>,
    /// Keeps the calling thread and the program on one core, while the runner lives.
    pub is_for_many_runs: bool,
    /// Lets quick and traced runs, probes and calls use one process again and again.
    pub rewinds: bool,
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
            rewinds: true,
            detects_use_after_return: true,
        }
    }
}
