//! Tests on disk.
//!
//! A folder of tests has a file `format` with its version, and the folders `tests/NAME` and
//! `crashes/NAME`. Each of those has `args`, in which every argument ends with a NUL, `stdin` and
//! `files/`. A crash also has `trace.txt`. Names come from the contents, so writing twice adds nothing.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use inquest_stacktrace::Trace;
use inquest_symex_runner::{Input, MAX_ARGS, MAX_INPUT_BYTES};
use sha2::{Digest, Sha256};

use crate::streams::FILE_NAME;
use crate::{Crash, Error, Exploration};

/// Raise the number with any change that an older reader would misread.
const FORMAT: &str = "inquest tests 1";
const FORMAT_FILE: &str = "format";
const TESTS: &str = "tests";
const CRASHES: &str = "crashes";
const NAME_BYTES: usize = 8;

/// Makes `dir` a folder of tests, or checks that it is one. Returns the inputs that it holds.
pub fn prepare(dir: &Path) -> Result<Vec<Input>, Error> {
    claim(dir)?;
    let mut inputs = Vec::new();
    for kind in [CRASHES, TESTS] {
        let tests = children(&dir.join(kind))?;
        for test in tests.iter().filter(|path| path.is_dir() && !is_hidden(path)) {
            inputs.push(read_test(test)?);
        }
    }
    Ok(inputs)
}

/// Adds what an exploration found to `dir`.
pub fn write(dir: &Path, exploration: &Exploration) -> Result<(), Error> {
    write_tests(dir, &exploration.tests, &exploration.crashes)
}

/// Adds tests and crashes to `dir`. It deletes nothing.
pub fn write_tests(dir: &Path, tests: &[Input], crashes: &[Crash]) -> Result<(), Error> {
    claim(dir)?;
    tests.iter().try_for_each(|input| add(&dir.join(TESTS), input, None))?;
    crashes.iter().try_for_each(|crash| add(&dir.join(CRASHES), &crash.input, Some(&crash.trace)))
}

/// The folder that a crash is written to.
pub fn crash_path(dir: &Path, crash: &Crash) -> PathBuf {
    dir.join(CRASHES).join(name(&crash.input))
}

/// Writes one test into a folder of its own.
pub fn write_test(test_dir: &Path, input: &Input) -> Result<(), Error> {
    let files = test_dir.join("files");
    create_dir(&files)?;
    write_file(&test_dir.join("args"), &joined_args(input))?;
    write_file(&test_dir.join("stdin"), &input.stdin)?;
    let file = files.join(FILE_NAME);
    match &input.file {
        Some(bytes) => write_file(&file, bytes),
        None if file.exists() => fs::remove_file(&file).map_err(failed("remove", &file)),
        None => Ok(()),
    }
}

/// Reads one test. A part that is missing is empty, but a folder with no part at all is refused.
pub fn read_test(test_dir: &Path) -> Result<Input, Error> {
    let refuse = |problem: String| Err(Error::Folder { path: test_dir.to_owned(), problem });
    if !fs::metadata(test_dir).map_err(failed("read", test_dir))?.is_dir() {
        return refuse("a test is a folder with args, stdin and files/, and this is a file".to_owned());
    }
    let files = test_dir.join("files");
    let is_foreign = |path: &&PathBuf| !path.ends_with(FILE_NAME) && !is_hidden(path);
    if let Some(other) = children(&files)?.iter().find(is_foreign) {
        return refuse(format!("a test can have one file, named {FILE_NAME}, but there is {other:?}"));
    }
    let args = read_file(&test_dir.join("args"))?;
    let stdin = read_file(&test_dir.join("stdin"))?;
    let file = read_file(&files.join(FILE_NAME))?;
    if args.is_none() && stdin.is_none() && file.is_none() {
        return refuse(format!("this is no test: it has none of args, stdin and files/{FILE_NAME}"));
    }
    let args = args.unwrap_or_default();
    let mut args: Vec<Vec<u8>> = args.split(|byte| *byte == 0).map(<[u8]>::to_vec).collect();
    // An editor may have added a line ending after the last NUL.
    if !args.pop().unwrap_or_default().trim_ascii().is_empty() {
        return refuse("the last argument in args does not end with a NUL byte".to_owned());
    }
    if args.len() > MAX_ARGS {
        return refuse(format!("there are {} arguments; the limit is {MAX_ARGS}", args.len()));
    }
    Ok(Input { args, stdin: stdin.unwrap_or_default(), file })
}

fn claim(dir: &Path) -> Result<(), Error> {
    let refuse = |problem: String| Err(Error::Folder { path: dir.to_owned(), problem });
    create_dir(dir)?;
    let format_file = dir.join(FORMAT_FILE);
    match read_file(&format_file)? {
        Some(bytes) => {
            let text = String::from_utf8_lossy(&bytes);
            let found: String = text.trim_start_matches('\u{feff}').trim().chars().take(40).collect();
            if found != FORMAT {
                return refuse(format!("its format is {found:?}, and this Inquest reads {FORMAT:?}"));
            }
        }
        None => {
            for kind in [TESTS, CRASHES] {
                if !children(&dir.join(kind))?.is_empty() {
                    return refuse(format!("its {kind}/ was not written by Inquest; choose another folder"));
                }
            }
            write_file(&format_file, format!("{FORMAT}\n").as_bytes())?;
        }
    }
    [TESTS, CRASHES].iter().try_for_each(|kind| create_dir(&dir.join(kind)))
}

/// Writes under a hidden name first, so that an interruption leaves no half of a test.
fn add(parent: &Path, input: &Input, trace: Option<&Trace>) -> Result<(), Error> {
    let name = name(input);
    let (draft, place) = (parent.join(format!(".{name}")), parent.join(name));
    if place.exists() {
        return Ok(());
    }
    write_test(&draft, input)?;
    if let Some(trace) = trace {
        write_file(&draft.join("trace.txt"), describe(trace).as_bytes())?;
    }
    fs::rename(&draft, &place).map_err(failed("create", &place))
}

fn name(input: &Input) -> String {
    let mut hasher = Sha256::new();
    for part in [Some(&joined_args(input)), Some(&input.stdin), input.file.as_ref()].into_iter().flatten() {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hex::encode(&hasher.finalize()[..NAME_BYTES])
}

/// The trace as a sanitizer or gdb prints it, so that it can be sent in as a report.
fn describe(trace: &Trace) -> String {
    let is_signal = trace.kind.starts_with("SIG");
    let mut text = if is_signal {
        format!("Program terminated with signal {}, under Inquest.\n", trace.kind)
    } else {
        format!("==1==ERROR: AddressSanitizer: {}\n", trace.kind)
    };
    for (index, frame) in trace.frames.iter().enumerate() {
        let line = frame.line.map(|line| format!(":{line}")).unwrap_or_default();
        text += &if is_signal {
            format!("#{index}  {} () at {}{line}\n", frame.function, frame.file)
        } else {
            format!("    #{index} 0x0 in {} {}{line}\n", frame.function, frame.file)
        };
    }
    text
}

fn joined_args(input: &Input) -> Vec<u8> {
    let with_nul = |arg: &Vec<u8>| [arg.split(|byte| *byte == 0).next().unwrap_or_default(), &[0]].concat();
    input.args.iter().flat_map(with_nul).collect()
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// What a folder holds, sorted. A missing folder holds nothing.
fn children(dir: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = match fs::read_dir(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(failed("list", dir))?,
    };
    let paths: io::Result<Vec<PathBuf>> = entries.map(|entry| Ok(entry?.path())).collect();
    let mut paths = paths.map_err(failed("list", dir))?;
    paths.sort();
    Ok(paths)
}

fn read_file(path: &Path) -> Result<Option<Vec<u8>>, Error> {
    let refuse = |problem: String| Err(Error::Folder { path: path.to_owned(), problem });
    let metadata = match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        metadata => metadata.map_err(failed("read", path))?,
    };
    if !metadata.is_file() {
        return refuse("this is not a regular file".to_owned());
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_INPUT_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(failed("read", path))?;
    if bytes.len() > MAX_INPUT_BYTES {
        return refuse(format!("it has {} bytes; the limit is {MAX_INPUT_BYTES}", metadata.len()));
    }
    Ok(Some(bytes))
}

fn write_file(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    fs::write(path, bytes).map_err(failed("write", path))
}

fn create_dir(path: &Path) -> Result<(), Error> {
    fs::create_dir_all(path).map_err(failed("create", path))
}

fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Io { action, path: path.to_owned(), source }
}
