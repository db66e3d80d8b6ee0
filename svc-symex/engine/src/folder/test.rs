//! The folder of one test.

use std::fs;
use std::path::Path;

use inquest_stacktrace::Trace;
use inquest_symex_runner::{Input, MAX_ARGS};
use sha2::{Digest, Sha256};

use super::disk::{children, create_dir, failed, is_hidden, read_file, refuse, replace_file, write_file};
use crate::streams::FILE_NAME;
use crate::{Error, report_text};

const ARGS: &str = "args";
const STDIN: &str = "stdin";
const FILES: &str = "files";
const TRACE: &str = "trace.txt";
/// All that is written to a test's folder.
pub(super) const PARTS: [&str; 4] = [ARGS, STDIN, FILES, TRACE];
const NAME_BYTES: usize = 8;

/// Writes one test into a folder of its own, with the trace of its crash if it has one.
pub fn write_test(test_dir: &Path, input: &Input, crash: Option<&Trace>) -> Result<(), Error> {
    let files = test_dir.join(FILES);
    create_dir(&files)?;
    write_file(&test_dir.join(ARGS), &joined_args(input))?;
    write_file(&test_dir.join(STDIN), &input.stdin)?;
    let file = files.join(FILE_NAME);
    match &input.file {
        Some(bytes) => write_file(&file, bytes)?,
        None if file.exists() => fs::remove_file(&file).map_err(failed("remove", &file))?,
        None => {}
    }
    crash.map_or(Ok(()), |trace| write_trace(test_dir, trace))
}

/// Reads one test. A part that is missing is empty, but a folder with no part at all is refused.
pub fn read_test(test_dir: &Path) -> Result<Input, Error> {
    if !fs::metadata(test_dir).map_err(failed("read", test_dir))?.is_dir() {
        return refuse(test_dir, "a test is a folder with args, stdin and files/, and this is a file");
    }
    let files = test_dir.join(FILES);
    if let Some(other) = children(&files)?.iter().find(|path| !path.ends_with(FILE_NAME) && !is_hidden(path))
    {
        return refuse(
            test_dir,
            format!("a test can have one file, named {FILE_NAME}, but there is {other:?}"),
        );
    }
    let args = read_file(&test_dir.join(ARGS))?;
    let stdin = read_file(&test_dir.join(STDIN))?;
    let file = read_file(&files.join(FILE_NAME))?;
    if args.is_none() && stdin.is_none() && file.is_none() {
        return refuse(
            test_dir,
            format!("this is no test: it has none of args, stdin and files/{FILE_NAME}"),
        );
    }
    let args = args.unwrap_or_default();
    let mut args: Vec<Vec<u8>> = args.split(|byte| *byte == 0).map(<[u8]>::to_vec).collect();
    // An editor may have added a line ending after the last NUL.
    if !args.pop().unwrap_or_default().trim_ascii().is_empty() {
        return refuse(test_dir, "the last argument in args does not end with a NUL byte");
    }
    if args.len() > MAX_ARGS {
        return refuse(test_dir, format!("there are {} arguments; the limit is {MAX_ARGS}", args.len()));
    }
    Ok(Input { args, stdin: stdin.unwrap_or_default(), file })
}

/// A name that depends on the contents alone.
pub fn name_of(input: &Input) -> String {
    let mut hasher = Sha256::new();
    for part in [Some(&joined_args(input)), Some(&input.stdin), input.file.as_ref()].into_iter().flatten() {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hex::encode(&hasher.finalize()[..NAME_BYTES])
}

pub(super) fn is_test(dir: &Path) -> bool {
    [dir.join(ARGS), dir.join(STDIN), dir.join(FILES).join(FILE_NAME)].iter().any(|part| part.is_file())
}

pub(super) fn write_trace(test_dir: &Path, trace: &Trace) -> Result<(), Error> {
    replace_file(&test_dir.join(TRACE), report_text(trace).as_bytes())
}

/// A crash that had no frames leaves a text that is no report, and is read as an empty trace.
pub(super) fn read_trace(test_dir: &Path) -> Result<Option<Trace>, Error> {
    let parse = |text: Vec<u8>| inquest_stacktrace::parse(&inquest_stacktrace::decode(&text));
    Ok(read_file(&test_dir.join(TRACE))?.map(|text| parse(text).unwrap_or_default()))
}

fn joined_args(input: &Input) -> Vec<u8> {
    let with_nul = |arg: &Vec<u8>| [arg.split(|byte| *byte == 0).next().unwrap_or_default(), &[0]].concat();
    input.args.iter().flat_map(with_nul).collect()
}
