//! Splits AFL++'s single byte string into a program's input. `split.c` does the same inside the target.
//!
//! The parts are, in order: one byte for the number of arguments; each argument, up to a NUL or its size limit; two
//! bytes for the size of the file; the file; and standard input. Numbers wrap around at their limit, and missing bytes
//! are zero. A part whose limit is zero takes no bytes.

use std::path::Path;

use inquest_sandbox::Command;
use inquest_symex_runner::Input;

use super::files::set_up_working_directory;
use crate::generators::Shape;

/// Enables splitting in the targets that `command` starts in `scratch`.
pub(super) fn enable(command: &mut Command, shape: Shape, scratch: &Path) -> anyhow::Result<()> {
    let Shape { args, arg_bytes, stdin_bytes, file_bytes } = shape;
    if args > 0 || file_bytes > 0 {
        set_up_working_directory(command, scratch)?;
        command.env("SPLIT_INPUT", format!("{args} {arg_bytes} {stdin_bytes} {file_bytes}"));
    }
    Ok(())
}

/// Returns the largest number of bytes that can affect the input.
pub(super) fn max_bytes(shape: Shape) -> usize {
    let counts = usize::from(shape.args > 0) + 2 * usize::from(shape.file_bytes > 0);
    let args = usize::from(shape.args) * usize::from(shape.arg_bytes);
    counts + args + usize::from(shape.file_bytes) + usize::from(shape.stdin_bytes)
}

/// Returns bytes that split into these arguments, with `text` as both the file and standard input. Each part is
/// truncated to its limit.
pub(super) fn join(args: &[&[u8]], text: &[u8], shape: Shape) -> Vec<u8> {
    let mut bytes = Vec::from_iter((shape.args > 0).then_some(args.len() as u8));
    for arg in args {
        bytes.extend(arg.iter().chain(&[0]).take(shape.arg_bytes.into()));
    }
    if shape.file_bytes > 0 {
        let size = shape.file_bytes.min(text.len() as u16);
        bytes.extend(size.to_le_bytes().iter().chain(&text[..size.into()]));
    }
    bytes.extend(text.iter().take(shape.stdin_bytes.into()));
    bytes
}

pub(super) fn split(bytes: &[u8], shape: Shape) -> Input {
    let bytes = &mut bytes.iter().copied();
    let mut input = Input::default();
    if shape.args > 0 {
        for _ in 0..usize::from(bytes.next().unwrap_or(0)) % (usize::from(shape.args) + 1) {
            input.args.push(bytes.take(shape.arg_bytes.into()).take_while(|&byte| byte != 0).collect());
        }
    }
    if shape.file_bytes > 0 {
        let size = u16::from_le_bytes([bytes.next().unwrap_or(0), bytes.next().unwrap_or(0)]);
        input.file = Some(bytes.take(usize::from(size) % (usize::from(shape.file_bytes) + 1)).collect());
    }
    input.stdin = bytes.take(shape.stdin_bytes.into()).collect();
    input
}
