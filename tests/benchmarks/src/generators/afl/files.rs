//! Creates the files and directories that AFL++ and its targets need inside the sandbox.

use std::fs::{self, File};
use std::path::Path;

use anyhow::Context;
use inquest_sandbox::Command;

const STDIN_COPY_FD: i32 = 101;

/// Creates a working directory, and a file for standard input, for a target that splits its input.
pub(crate) fn set_up_working_directory(command: &mut Command, scratch: &Path) -> anyhow::Result<()> {
    fs::create_dir(scratch.join("work"))?;
    command.pass_fd(memory_file()?, STDIN_COPY_FD);
    Ok(())
}

pub(super) fn memory_file() -> anyhow::Result<File> {
    tempfile::tempfile_in("/dev/shm").context("cannot create a file in /dev/shm")
}
