//! Runs git, make and the compiler so that the user's settings cannot change what they do.

use std::{io::ErrorKind, path::Path, process::Command};

use anyhow::{Context, bail, ensure};

/// Returns a command that inherits only `PATH`, and so no `GIT_DIR`, `MAKEFLAGS`, `CFLAGS` or `HOME`.
pub(super) fn command(program: &str, directory: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(directory).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command
}

/// Runs the command. Returns its standard output, or an error that includes its standard error.
pub(super) fn run(command: &mut Command) -> anyhow::Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = match command.output() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("the demo needs `{program}`, which is not on PATH: install it")
        }
        result => result.with_context(|| format!("cannot start `{program}`"))?,
    };
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{program}` failed ({}): {}", output.status, stderr.trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
