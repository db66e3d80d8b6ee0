//! Reads and writes the directory of one test.

use std::fs;
use std::path::Path;

use inquest_stacktrace::Trace;
use inquest_symex_search::{FILE_NAME, Input, MAX_ARGS, MAX_FILES, MAX_VARIABLES};
use sha2::{Digest, Sha256};

use super::disk::{
    children, create_dir, failed, name_starts_with, read_file, refuse, remove_dir, replace_file, write_file,
};
use crate::Error;

const ARGS: &str = "args";
const STDIN: &str = "stdin";
const FILES: &str = "files";
const ENV: &str = "env";
const TRACE: &str = "trace.txt";
/// The names of all entries that Inquest writes to a test's directory.
pub(super) const PARTS: [&str; 5] = [ARGS, STDIN, FILES, ENV, TRACE];
const NAME_BYTES: usize = 8;
/// The name prefixes of the metadata files that macOS creates.
const MACOS_METADATA_PREFIXES: [&str; 2] = [".DS_Store", "._"];

/// Writes one test into a directory of its own, with the trace of its crash if it has one.
pub fn write_test(test_dir: &Path, input: &Input, crash: Option<&Trace>) -> Result<(), Error> {
    input.check().or_else(|problem| refuse(test_dir, format!("the test {problem}")))?;
    let files = test_dir.join(FILES);
    if files.exists() {
        remove_dir(&files)?;
    }
    create_dir(&files)?;
    write_file(&test_dir.join(ARGS), &joined_args(input))?;
    write_file(&test_dir.join(STDIN), &input.stdin)?;
    if !input.env.is_empty() || test_dir.join(ENV).exists() {
        write_file(&test_dir.join(ENV), &joined_env(input))?;
    }
    for (path, content) in input.files() {
        let file = files.join(path);
        create_dir(file.parent().unwrap_or(&files))?;
        write_file(&file, content)?;
    }
    crash.map_or(Ok(()), |trace| write_trace(test_dir, trace))
}

/// Reads one test. A missing part counts as empty, but a directory with no parts at all is rejected.
pub fn read_test(test_dir: &Path) -> Result<Input, Error> {
    if !fs::metadata(test_dir).map_err(failed("read", test_dir))?.is_dir() {
        return refuse(test_dir, "a test is a directory with args, stdin and files/, and this is a file");
    }
    let args = read_file(&test_dir.join(ARGS))?;
    let stdin = read_file(&test_dir.join(STDIN))?;
    let files = read_files(&test_dir.join(FILES))?;
    let env = read_file(&test_dir.join(ENV))?;
    if args.is_none() && stdin.is_none() && files.is_empty() && env.is_none() {
        return refuse(test_dir, "this is not a test: it has no args, no stdin and nothing in files/");
    }
    let Some(args) = split_at_nuls(&args.unwrap_or_default()) else {
        return refuse(test_dir, "the last argument in args does not end with a NUL byte");
    };
    let Some(assignments) = split_at_nuls(&env.unwrap_or_default()) else {
        return refuse(test_dir, "the last variable in env does not end with a NUL byte");
    };
    if args.len() > MAX_ARGS {
        return refuse(test_dir, format!("there are {} arguments; the limit is {MAX_ARGS}", args.len()));
    }
    let mut input = Input::new(args, stdin.unwrap_or_default(), files);
    for assignment in assignments.iter().take(MAX_VARIABLES + 1) {
        let Some(sign) = assignment.iter().position(|byte| *byte == b'=') else {
            return refuse(test_dir, "each variable in env is written as NAME=value");
        };
        input.set_variable(&String::from_utf8_lossy(&assignment[..sign]), assignment[sign + 1..].to_vec());
    }
    input.check().or_else(|problem| refuse(test_dir, format!("the test {problem}")))?;
    Ok(input)
}

/// Splits a file of NUL-terminated strings. A trailing line ending, which an editor may have added, is ignored.
fn split_at_nuls(bytes: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut strings: Vec<Vec<u8>> = bytes.split(|byte| *byte == 0).map(<[u8]>::to_vec).collect();
    strings.pop().unwrap_or_default().trim_ascii().is_empty().then_some(strings)
}

/// Reads the files below a directory, with their relative paths. Stops one file past the limit.
fn read_files(root: &Path) -> Result<Vec<(String, Vec<u8>)>, Error> {
    let (mut files, mut pending) = (Vec::new(), children(root)?);
    while let Some(path) = pending.pop().filter(|_| files.len() <= MAX_FILES) {
        if MACOS_METADATA_PREFIXES.iter().any(|prefix| name_starts_with(&path, prefix)) {
            continue;
        } else if path.is_dir() && !path.is_symlink() {
            pending.extend(children(&path)?);
            continue;
        }
        let Some(name) = path.strip_prefix(root).ok().and_then(Path::to_str) else {
            return refuse(&path, "a file's name must be UTF-8");
        };
        files.extend(read_file(&path)?.map(|content| (name.to_owned(), content)));
    }
    Ok(files)
}

/// Returns a test's name, which is a hash of its contents.
pub fn name_of(input: &Input) -> String {
    let mut hasher = Sha256::new();
    let args = joined_args(input);
    let named = input.named_files.iter().flat_map(|(path, content)| [path.as_bytes(), content]);
    for part in [&args[..], &input.stdin].into_iter().chain(input.file.as_deref()).chain(named) {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.update(joined_env(input));
    hex::encode(&hasher.finalize()[..NAME_BYTES])
}

pub(super) fn is_test(dir: &Path) -> bool {
    [dir.join(ARGS), dir.join(STDIN), dir.join(FILES).join(FILE_NAME)].iter().any(|part| part.is_file())
}

pub(super) fn write_trace(test_dir: &Path, trace: &Trace) -> Result<(), Error> {
    replace_file(&test_dir.join(TRACE), inquest_stacktrace::report_text(trace).as_bytes())
}

/// Reads a test's crash trace. A crash without frames is stored as text that cannot be parsed, and is read as an empty
/// trace.
pub(super) fn read_trace(test_dir: &Path) -> Result<Option<Trace>, Error> {
    let parse = |text: Vec<u8>| inquest_stacktrace::parse(&inquest_text::decode(&text));
    Ok(read_file(&test_dir.join(TRACE))?.map(|text| parse(text).unwrap_or_default()))
}

fn joined_args(input: &Input) -> Vec<u8> {
    let with_nul = |arg: &Vec<u8>| [arg.split(|byte| *byte == 0).next().unwrap_or_default(), &[0]].concat();
    input.args.iter().flat_map(with_nul).collect()
}

fn joined_env(input: &Input) -> Vec<u8> {
    input.env.iter().flat_map(|(name, value)| [name.as_bytes(), b"=", value, &[0]].concat()).collect()
}
