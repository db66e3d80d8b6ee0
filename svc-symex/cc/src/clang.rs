//! Running clang.

use std::cell::RefCell;
use std::ffi::OsString;
use std::io::{IsTerminal, Write, stderr};
use std::process::{Command, Output, Stdio};

use crate::error::Error;
use crate::response_file;
use crate::toolchain::Toolchain;

/// A longer command line goes to clang in a response file.
const MAX_COMMAND_BYTES: usize = 100_000;

pub(crate) struct Clang<'a> {
    pub(crate) toolchain: &'a Toolchain,
    /// Whether gcc options that clang does not know are dropped.
    is_lenient: bool,
    unknown_options: RefCell<Vec<OsString>>,
}

/// A finished run of clang whose messages have not been shown to the user yet.
pub(crate) struct Attempt(Output);

impl<'a> Clang<'a> {
    pub(crate) fn new(toolchain: &'a Toolchain, is_lenient: bool) -> Self {
        Self { toolchain, is_lenient, unknown_options: RefCell::default() }
    }

    pub(crate) fn run(&self, words: Vec<OsString>) -> Result<(), Error> {
        self.attempt(words)?.show()
    }

    pub(crate) fn attempt(&self, mut words: Vec<OsString>) -> Result<Attempt, Error> {
        if stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|name| name != "dumb") {
            words.insert(0, "-fcolor-diagnostics".into());
        }
        loop {
            words.retain(|word| !self.unknown_options.borrow().contains(word));
            let attempt = self.start(&words)?;
            let unknown = if self.is_lenient { attempt.unknown_among(&words) } else { Vec::new() };
            if unknown.is_empty() {
                return Ok(attempt);
            }
            for option in &unknown {
                warn(format_args!("clang does not know the option {option:?}, so it is ignored"));
            }
            self.unknown_options.borrow_mut().extend(unknown);
        }
    }

    fn start(&self, words: &[OsString]) -> Result<Attempt, Error> {
        let mut command = Command::new(&self.toolchain.clang);
        let response;
        if words.iter().map(|word| word.len() + 1).sum::<usize>() > MAX_COMMAND_BYTES {
            response = tempfile::NamedTempFile::new()
                .map_err(Error::io("create a file in", std::env::temp_dir()))?;
            std::fs::write(&response, response_file::join(words))
                .map_err(Error::io("write", response.path()))?;
            let mut word = OsString::from("@");
            word.push(response.path());
            command.arg(word);
        } else {
            command.args(words);
        }
        let output = command.stdin(Stdio::inherit()).stdout(Stdio::inherit()).output();
        output.map(Attempt).map_err(Error::io("run", &self.toolchain.clang))
    }
}

impl Attempt {
    /// Prints clang's messages, and returns an error if clang failed.
    pub(crate) fn show(self) -> Result<(), Error> {
        // If standard error is closed, the exit status still reports a failure.
        let _ = stderr().write_all(&self.0.stderr);
        match self.0.status.code() {
            Some(0) => Ok(()),
            Some(code) => Err(Error::Rejected(code as u8)),
            None => Err(Error::Stopped(self.0.status)),
        }
    }

    /// Returns the first lines of clang's messages if clang failed.
    pub(crate) fn error_summary(&self) -> Option<String> {
        let text = String::from_utf8_lossy(&self.0.stderr);
        (!self.0.status.success()).then(|| text.lines().take(2).collect::<Vec<_>>().join(" "))
    }

    /// Returns the `-f` and `-m` options that clang rejected as unknown. Any other unknown option is more likely a
    /// mistake than a gcc option.
    fn unknown_among(&self, words: &[OsString]) -> Vec<OsString> {
        let text = String::from_utf8_lossy(&self.0.stderr);
        let named = text.lines().filter_map(|line| line.split_once("unknown argument")?.1.split('\'').nth(1));
        let tuning = named.filter(|option| option.starts_with("-f") || option.starts_with("-m"));
        let given = tuning.map(OsString::from).filter(|option| words.contains(option));
        if self.0.status.success() { Vec::new() } else { given.collect() }
    }
}

pub(crate) fn warn(message: std::fmt::Arguments) {
    let _ = writeln!(stderr(), "inquest-cc: warning: {message}");
}
