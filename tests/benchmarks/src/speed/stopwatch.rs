//! Times the runs of a plain build from fork to exit, which excludes loading the program.

use std::path::Path;
use std::time::Duration;

use anyhow::ensure;
use inquest_sandbox::Command;

use crate::tools;

/// Compiles the shim in `directory`, and returns the extra arguments for linking the program.
pub(crate) fn link_args(directory: &Path) -> anyhow::Result<Vec<String>> {
    tools::wrap_main(directory, &[("stopwatch.c", include_str!("stopwatch.c"))])
}

/// Returns the time of the fastest of `runs` runs, all of which must succeed.
pub(super) fn fastest(binary: &Path, args: &[&str], stdin: &[u8], runs: u32) -> anyhow::Result<Duration> {
    let scratch = tempfile::tempdir()?;
    let mut command = Command::new(binary, scratch.path());
    // `LD_BIND_NOW` binds library functions once, before the first fork, as Inquest's runner does.
    command.args(args).env("STOPWATCH_RUNS", runs.to_string()).env("LD_BIND_NOW", "1");
    let output = command.run(stdin)?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.exit.success(), "{} {}: {}", binary.display(), output.exit, errors.trim());
    Ok(Duration::from_nanos(String::from_utf8(output.stdout)?.trim().parse()?))
}
