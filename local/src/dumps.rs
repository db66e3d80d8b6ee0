//! Reads users' minidumps and core files.

use std::{
    io::{self, BufRead, Read},
    path::Path,
};

use anyhow::{Context, Result};
use flate2::bufread::MultiGzDecoder;
use inquest_native::{DumpFormat, FileBytes, MAX_DUMP_BYTES};
use inquest_stacktrace::file_name;

use crate::files;

/// Returns a file's content if the file is a dump. Otherwise it returns `None`, and consumes nothing of standard input.
pub(crate) fn read(path: &Path) -> Option<Result<FileBytes>> {
    let bytes = if files::is_stdin(path) {
        read_stdin()?
    } else {
        DumpFormat::of_file(path)?;
        inquest_native::read_file(path).map_err(Into::into)
    };
    Some(bytes.with_context(|| format!("cannot read {}", files::describe(path))))
}

fn read_stdin() -> Option<Result<FileBytes>> {
    let mut stdin = io::stdin().lock();
    let start = stdin.fill_buf().ok()?;
    let mut unpacked = [0; 32];
    let bytes = if DumpFormat::of(start).is_some() {
        files::read_bytes(stdin, MAX_DUMP_BYTES)
    } else {
        MultiGzDecoder::new(start).read_exact(&mut unpacked).ok().and_then(|()| DumpFormat::of(&unpacked))?;
        files::read_bytes(MultiGzDecoder::new(stdin), MAX_DUMP_BYTES)
    };
    Some(bytes.map(FileBytes::from_vec))
}

/// Derives a program's name from its executable's path, for when the user gives no name.
pub fn program_name(executable: &str) -> String {
    inquest_proto::names::checked_id("", file_name(executable).trim()).unwrap_or_else(|_| "program".into())
}
