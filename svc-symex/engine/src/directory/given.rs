//! Reads the inputs that a user supplies: tests, directories of tests, plain files and fuzzer corpora.

use std::fs;
use std::path::{Path, PathBuf};

use inquest_stacktrace::Trace;
use inquest_symex_runner::{Input, MAX_INPUT_BYTES};

use super::disk::{children, failed, is_hidden, read_file, refuse};
use super::format::{KINDS, check_format, is_written_by_inquest};
use super::test::{is_test, read_test, read_trace};
use crate::Error;

const MAX_INPUTS: usize = 100_000;
const MAX_BYTES: usize = 256 << 20;
/// The depth limit, which also stops loops of symbolic links.
const MAX_DEPTH: usize = 8;

/// An input on disk.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    pub path: PathBuf,
    pub input: Input,
    /// The crash that the input caused when it was stored.
    pub crash: Option<Trace>,
    /// Whether the input is a plain file rather than a test directory, so that it is unknown how the program reads it.
    /// The content is stored as standard input.
    pub is_plain: bool,
}

#[derive(Debug, Default)]
pub struct Given {
    pub inputs: Vec<Stored>,
    /// Messages for the user about files that were skipped.
    pub notes: Vec<String>,
    bytes: usize,
}

impl Stored {
    /// Returns the input to run. A plain file gets the fixed arguments, and is passed both as standard input and as the
    /// file `A`.
    pub fn whole_input(&self, fixed_args: &[Vec<u8>]) -> Input {
        let Input { stdin, .. } = &self.input;
        match self.is_plain {
            true => Input {
                args: fixed_args.to_vec(),
                stdin: stdin.clone(),
                file: Some(stdin.clone()),
                ..Input::default()
            },
            false => self.input.clone(),
        }
    }

    pub(super) fn read(test_dir: &Path) -> Result<Self, Error> {
        let (input, crash) = (read_test(test_dir)?, read_trace(test_dir)?);
        Ok(Self { path: test_dir.to_owned(), input, crash, is_plain: false })
    }
}

impl Given {
    /// Adds a file, a test, or all files and tests below a directory. Fails if there is no input.
    pub fn read(&mut self, path: &Path) -> Result<(), Error> {
        let before = self.inputs.len();
        fs::metadata(path).map_err(failed("read", path))?;
        self.visit(path, 0)?;
        if self.inputs.len() == before { refuse(path, "it contains no input") } else { Ok(()) }
    }

    /// Adds the content of a plain file.
    pub fn add_plain(&mut self, path: &Path, stdin: Vec<u8>) -> Result<(), Error> {
        let input = Input { stdin, ..Input::default() };
        self.add(Stored { path: path.to_owned(), input, crash: None, is_plain: true })
    }

    fn visit(&mut self, path: &Path, depth: usize) -> Result<(), Error> {
        if !path.is_dir() {
            return self.add_plain(path, read_file(path)?.unwrap_or_default());
        } else if is_test(path) {
            return self.add(Stored::read(path)?);
        } else if depth == MAX_DEPTH {
            return refuse(path, format!("it is {MAX_DEPTH} directories deep, which is the limit"));
        }
        let inside = if is_written_by_inquest(path) {
            check_format(path)?;
            KINDS.map(|kind| path.join(kind)).into_iter().filter(|kind| kind.is_dir()).collect()
        } else {
            children(path)?
        };
        // Skip unusable files, so that one of them does not make the whole corpus fail.
        let mut left_out = 0;
        for child in inside.iter().filter(|child| !is_hidden(child)) {
            match fs::metadata(child) {
                Ok(it) if it.is_dir() || (it.is_file() && it.len() <= MAX_INPUT_BYTES as u64) => {
                    self.visit(child, depth + 1)?;
                }
                _ => left_out += 1,
            }
        }
        if left_out > 0 {
            self.notes.push(format!(
                "Left out {left_out} in {}: an input is a regular file of at most {} MiB.",
                path.display(),
                MAX_INPUT_BYTES >> 20
            ));
        }
        Ok(())
    }

    fn add(&mut self, stored: Stored) -> Result<(), Error> {
        self.bytes += stored.input.size();
        if self.inputs.len() == MAX_INPUTS || self.bytes > MAX_BYTES {
            let limits = format!("{MAX_INPUTS} inputs or {} MiB in all", MAX_BYTES >> 20);
            return refuse(&stored.path, format!("this input exceeds the limit of {limits}"));
        }
        self.inputs.push(stored);
        Ok(())
    }
}
