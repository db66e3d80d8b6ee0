//! Tests on disk.
//!
//! A directory of tests has a file `format` with its version, and the directories `tests/NAME` and `crashes/NAME`. Each
//! of those contains `args` (NUL-terminated arguments), `stdin` and `files/`. A crash also has `trace.txt`. `NAME` is a
//! hash of the input, so writing the same input twice adds nothing.

mod disk;
mod format;
mod given;
mod test;

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use inquest_stacktrace::{HANG, Trace};
use inquest_symex_runner::Input;

use self::disk::{DRAFT_PREFIX, children, create_dir, failed, is_hidden, refuse};
use self::format::{CRASHES, FORMAT, FORMAT_FILE, KINDS, TESTS, check_format};
pub use self::given::{Given, Stored};
pub use self::test::{name_of, read_test, write_test};
use crate::report::signature;
use crate::{Crash, Error, Finding, Outcome, Replayer};

const COVERAGE_FILE: &str = "coverage.lcov";

/// A directory of tests that is open for writing. No other process can open it meanwhile.
pub struct Directory {
    dir: PathBuf,
    /// For each crash signature, the crash's directory and the size of its input.
    crashes: HashMap<String, (PathBuf, usize)>,
    lock: File,
}

/// The stored inputs from which a search resumes.
#[derive(Debug, Default)]
pub struct Resumed {
    /// The inputs, crashes first.
    pub inputs: Vec<Input>,
    /// The stored crashes that this binary no longer has.
    pub fixed: Vec<PathBuf>,
}

impl Directory {
    /// Opens a directory of tests, and creates it if necessary.
    pub fn open(dir: &Path) -> Result<Self, Error> {
        create_dir(dir)?;
        let lock = File::open(dir).map_err(failed("open", dir))?;
        // A file system that has no locks can still hold tests.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return refuse(dir, "another Inquest is writing to it; wait, or choose another directory");
        }
        if !check_format(dir)? {
            for kind in KINDS {
                if !children(&dir.join(kind))?.is_empty() {
                    return refuse(
                        dir,
                        format!("its {kind}/ was not written by Inquest; choose another directory"),
                    );
                }
            }
            disk::replace_file(&dir.join(FORMAT_FILE), format!("{FORMAT}\n").as_bytes())?;
        }
        for kind in KINDS.map(|kind| dir.join(kind)) {
            create_dir(&kind)?;
            let drafts = children(&kind)?.into_iter().filter(|it| disk::name_starts_with(it, DRAFT_PREFIX));
            drafts.into_iter().try_for_each(|draft| disk::remove_dir(&draft))?;
        }
        Ok(Self { dir: dir.to_owned(), crashes: HashMap::new(), lock })
    }

    /// Reads all stored inputs, crashes first.
    pub fn stored(&self) -> Result<Vec<Stored>, Error> {
        let tests = [children(&self.dir.join(CRASHES))?, children(&self.dir.join(TESTS))?].concat();
        tests.iter().filter(|path| path.is_dir() && !is_hidden(path)).map(|path| Stored::read(path)).collect()
    }

    /// Reads the directory and replays its crashes. That updates their signatures for this binary, in which lines may
    /// have moved.
    pub fn resume(&mut self, replayer: &mut Replayer) -> Result<Resumed, Error> {
        let mut resumed = Resumed::default();
        for Stored { path, input, crash, .. } in self.stored()? {
            let trace = match crash {
                // A hang's signature does not depend on line numbers, and replaying it would be slow.
                Some(trace) if trace.kind == HANG => Some(trace),
                Some(_) => match replayer.run(&input)?.outcome {
                    Outcome::Failed(trace) => test::write_trace(&path, &trace).map(|()| Some(*trace))?,
                    Outcome::Exited(_) => {
                        resumed.fixed.push(path.clone());
                        None
                    }
                    Outcome::TimedOut | Outcome::OverLimit(_) | Outcome::Killed(_) => None,
                },
                None => None,
            };
            if let Some(trace) = trace {
                self.crashes.entry(signature(&trace)).or_insert((path, input.size()));
            }
            resumed.inputs.push(input);
        }
        Ok(resumed)
    }

    /// Adds a test or a crash. Only the smallest crash with each signature is stored.
    pub fn keep(&mut self, finding: &Finding) -> Result<(), Error> {
        let crash = match finding {
            Finding::Test(input) => return self.add(input, None).map(drop),
            Finding::Crash(crash) => crash,
        };
        let (signature, size) = (crash.signature(), crash.size());
        if self.crashes.get(&signature).is_some_and(|(_, kept_size)| *kept_size <= size) {
            return Ok(());
        }
        let test_dir = self.add(&crash.input, Some(&crash.trace))?;
        match self.crashes.insert(signature, (test_dir.clone(), size)) {
            Some((larger, _)) if larger != test_dir => supersede(&larger, &test_dir),
            _ => Ok(()),
        }
    }

    /// Adds an input without comparing signatures, and returns its directory. The test is first written under a hidden
    /// name, so that an interruption cannot leave a partial test.
    pub fn add(&self, input: &Input, crash: Option<&Trace>) -> Result<PathBuf, Error> {
        let test_dir = self.dir.join(if crash.is_some() { CRASHES } else { TESTS }).join(name_of(input));
        if !test_dir.exists() {
            let draft = disk::draft_of(&test_dir);
            write_test(&draft, input, crash)?;
            disk::rename(&draft, &test_dir)?;
        } else if let Some(trace) = crash {
            test::write_trace(&test_dir, trace)?;
        }
        Ok(test_dir)
    }

    /// Returns the directory of the stored crash that has the same signature as `crash`.
    pub fn path_of(&self, crash: &Crash) -> Option<&Path> {
        self.crashes.get(&crash.signature()).map(|(path, _)| path.as_path())
    }

    /// Writes the LCOV file and returns its path.
    pub fn write_coverage(&self, lcov: &[u8]) -> Result<PathBuf, Error> {
        let path = self.dir.join(COVERAGE_FILE);
        disk::replace_file(&path, lcov).map(|()| path)
    }
}

impl Drop for Directory {
    /// Unlocks explicitly. Closing the file is not enough while a child process that is starting still shares the
    /// descriptor.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

/// Deletes a crash that a smaller one replaces. Files that the user added to its directory move to the smaller crash.
fn supersede(larger: &Path, smaller: &Path) -> Result<(), Error> {
    for path in children(larger)?.iter().filter(|path| !test::PARTS.iter().any(|part| path.ends_with(part))) {
        disk::rename(path, &smaller.join(path.file_name().unwrap_or_default()))?;
    }
    let draft = disk::draft_of(larger);
    disk::rename(larger, &draft)?;
    disk::remove_dir(&draft)
}
