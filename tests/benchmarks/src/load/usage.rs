//! Reads the CPU time, memory and disk space that processes use on Linux.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

/// The clock tick of `/proc`, which is the same on all current architectures.
const TICK: Duration = Duration::from_millis(10);

/// Returns the process's user and system time so far.
pub(super) fn cpu_time(process: u32) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
    let after_name = stat.rsplit_once(')').context("a process's stat has no name")?.1;
    let ticks = after_name.split_whitespace().skip(11).take(2).map(str::parse::<u32>);
    Ok(TICK * ticks.sum::<Result<u32, _>>()?)
}

/// Returns a field of `/proc/PID/status`, such as `VmHWM`, in MiB.
pub(crate) fn memory(process: u32, figure: &str) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let line = status.lines().find(|line| line.starts_with(figure));
    let kib: u64 =
        line.and_then(|line| line.split_whitespace().nth(1)).context("a process has no memory")?.parse()?;
    Ok(kib >> 10)
}

/// Returns the disk usage below `path` in bytes. A file that is deleted during the scan counts as empty.
pub(super) fn disk(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| disk(&entry.path())).sum(),
        Err(_) => fs::metadata(path).map_or(0, |metadata| 512 * metadata.blocks()),
    }
}
