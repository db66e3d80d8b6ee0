//! Calls compilers and other trusted tools.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use inquest_stacktrace::{PathIndex, Resolution, Trace};

/// The name and the text of a C file that a benchmark adds to a program.
pub(crate) type Shim = (&'static str, &'static str);

/// Creates a command that is not affected by the user's configuration or environment variables.
pub(crate) fn command(program: &str, directory: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(directory).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.env("GIT_CONFIG_NOSYSTEM", "1");
    command
}

/// Returns the standard output of a command that must succeed.
pub(crate) fn output(command: &mut Command) -> anyhow::Result<String> {
    let Output { status, stdout, stderr } = start(command)?;
    let program = command.get_program().display();
    ensure!(status.success(), "`{program}` failed: {}", String::from_utf8_lossy(&stderr).trim());
    Ok(String::from_utf8_lossy(&stdout).into_owned())
}

pub(crate) fn start(command: &mut Command) -> anyhow::Result<Output> {
    command.output().with_context(|| format!("cannot start `{}`", command.get_program().display()))
}

/// Compiles shims in `directory`, and returns the linker arguments that make their `__wrap_main` run before `main`.
pub(crate) fn wrap_main(directory: &Path, shims: &[Shim]) -> anyhow::Result<Vec<String>> {
    let objects = shims.iter().map(|&shim| Ok(compile_shim(directory, shim, "-c")?.display().to_string()));
    objects.chain([Ok("-Wl,--wrap=main".to_owned())]).collect()
}

/// Compiles a shim with the system's compiler, so that it is not instrumented. `kind` is `-c` or `-shared`.
pub(crate) fn compile_shim(directory: &Path, (name, text): Shim, kind: &str) -> anyhow::Result<PathBuf> {
    let source = std::path::absolute(directory.join(name))?;
    let product = source.with_extension("o");
    fs::write(&source, text).with_context(|| format!("cannot write {}", source.display()))?;
    output(
        command("cc", directory)
            .args(["-O2", "-fPIC", "-D_GNU_SOURCE", kind, "-o"])
            .args([&product, &source]),
    )?;
    Ok(product)
}

/// Returns the run time of a command that must succeed. Its output is discarded.
pub(crate) fn time_process(command: &mut Command) -> anyhow::Result<Duration> {
    let started = Instant::now();
    let output = command.stdout(Stdio::null()).output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(started.elapsed())
}

/// Returns the commit that `git blame` names for the trace's innermost line in the repository.
pub(crate) fn blamed(clone: &Path, bad: &str, trace: &Trace) -> anyhow::Result<Option<String>> {
    let git = |args: &[&str]| output(command("git", clone).args(args));
    let listing = git(&["ls-tree", "-r", "--name-only", bad])?;
    let paths = PathIndex::new(listing.lines());
    for frame in &trace.frames {
        if let (Resolution::Found(path), Some(line)) = (paths.resolve(frame), frame.line) {
            let blame = git(&["blame", "--porcelain", "-L", &format!("{line},{line}"), bad, "--", path]);
            // Blame fails if a file of the C library has the same name as a shorter file in the repository.
            if let Ok(blame) = blame {
                return Ok(blame.split(' ').next().map(str::to_owned));
            }
        }
    }
    Ok(None)
}

/// Activates the clone's Python virtual environment for a command, if the clone has one.
pub(crate) fn activate_environment(command: &mut Command, clone: &Path) -> anyhow::Result<()> {
    let environment = clone.join(".venv");
    if environment.is_dir() {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path =
            std::env::join_paths([environment.join("bin")].into_iter().chain(std::env::split_paths(&path)))?;
        command.env("VIRTUAL_ENV", environment).env("PATH", path);
    }
    Ok(())
}
