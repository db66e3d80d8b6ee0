//! Runs an uninstrumented executable in the sandbox. A crash has a trace only if a sanitizer prints one.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use inquest_sandbox::{Command, Limits};
use inquest_symex_runner::write_input_file;
use inquest_symex_search::{Executor, ExecutorError, Input, Outcome, Run};

use super::outcome_of;

const MAX_OUTPUT_BYTES: usize = 64 << 10;
const LOADER_FAILURE: i32 = 127;

pub struct PlainExecutor<'a> {
    pub path: &'a Path,
    /// The paths that the program may read, besides the system's directories.
    pub readable: &'a [PathBuf],
    pub timeout: Duration,
    pub cancel: &'a AtomicBool,
}

impl PlainExecutor<'_> {
    /// The program's `argv[0]`: its file name, or `program` if that name would need shell quoting.
    pub fn name(&self) -> &str {
        let is_safe = |name: &&str| {
            name.starts_with(|it: char| it.is_ascii_alphanumeric())
                && name.chars().all(|it| it.is_ascii_alphanumeric() || "-_.+".contains(it))
        };
        self.path.file_name().and_then(OsStr::to_str).filter(is_safe).unwrap_or("program")
    }
}

impl Executor for PlainExecutor<'_> {
    fn execute(&mut self, input: &Input) -> Result<Run, ExecutorError> {
        let private = tempfile::tempdir()?;
        let scratch = private.path().join("work");
        std::fs::create_dir(&scratch)?;
        for (path, content) in input.files() {
            write_input_file(&scratch, path, content)?;
        }
        let mut command = Command::new(std::path::absolute(self.path)?, &scratch);
        command.arg0(self.name()).args(input.args.iter().map(|arg| OsStr::from_bytes(arg)));
        for (name, value) in &input.env {
            command.env(name, OsStr::from_bytes(value));
        }
        command.env("ASAN_OPTIONS", inquest_sandbox::ASAN_OPTIONS);
        command.limits(Limits {
            wall_time: Some(self.timeout),
            output_bytes: MAX_OUTPUT_BYTES,
            ..Limits::default()
        });
        for directory in self.readable {
            command.read_only(directory);
        }
        let output = command.run_cancellable(&input.stdin, self.cancel)?;
        inquest_sandbox::empty_directory(&scratch)?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        let outcome = outcome_of(output.exit, inquest_stacktrace::parse(&stderr).ok())?;
        // A program that failed to start must not be mistaken for one that no longer crashes.
        if outcome == Outcome::Exited(LOADER_FAILURE)
            && stderr.contains("error while loading shared libraries")
        {
            return Err(format!("{}; name the library's directory with --read-only", stderr.trim()).into());
        }
        Ok(Run { outcome, stdout: output.stdout, stderr: output.stderr, is_truncated: output.truncated })
    }
}
