//! Calls gcc, make and git, and runs what they build in the sandbox.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use inquest_sandbox::Limits;
use tempfile::TempDir;

use super::subject::Subject;
use crate::tools::start;
pub(super) use crate::tools::{command, output};

/// The sanitizer's flags. Checking through calls instead of inline code halves the compile time, and finds the same
/// errors.
pub(super) const SANITIZE: &str = "-fsanitize=address --param asan-instrumentation-with-call-threshold=0";

/// The output limit, which is enough for a driver's output on the whole pool.
const MAX_OUTPUT_BYTES: usize = 16 << 20;

/// A temporary copy of a subject's tree, in which it is built.
pub(crate) struct Build {
    directory: TempDir,
    name: String,
}

impl Build {
    /// Writes a copy of the tree. `texts` has the contents of each of the subject's files, in order.
    pub(super) fn new(subject: &Subject, texts: impl IntoIterator<Item = String>) -> anyhow::Result<Self> {
        let build = Self { directory: tempfile::tempdir()?, name: subject.name().to_owned() };
        for (file, text) in subject.files.iter().zip(texts) {
            build.write(&file.path, &text)?;
        }
        Ok(build)
    }

    pub(crate) fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub(crate) fn binary(&self) -> PathBuf {
        self.directory().join(Subject::BINARY)
    }

    pub(super) fn write(&self, path: &str, text: &str) -> anyhow::Result<()> {
        let path = self.directory().join(path);
        fs::create_dir_all(path.parent().unwrap_or(self.directory()))?;
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))
    }

    /// Builds the driver. The inner error holds the compiler's messages.
    pub(super) fn make(&self, cflags: &str, ldflags: &str) -> anyhow::Result<Result<(), String>> {
        let map = format!("-fdebug-prefix-map=\"$$PWD\"=/build/{}", self.name);
        let output = start(command("make", self.directory()).args([
            "--silent",
            "--keep-going",
            "CC=gcc",
            &format!("CFLAGS=-O0 -g1 -w -pipe {map} {cflags}"),
            &format!("LDFLAGS={ldflags}"),
        ]))?;
        Ok(if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) })
    }
}

pub(super) fn sandboxed(binary: &Path, scratch: &Path) -> inquest_sandbox::Command {
    let mut command = inquest_sandbox::Command::new(binary, scratch);
    command.env("ASAN_OPTIONS", "detect_leaks=0");
    command.limits(Limits { output_bytes: MAX_OUTPUT_BYTES, ..Limits::default() });
    command
}
