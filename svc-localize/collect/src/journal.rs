//! Reads the journals that the hooks write.
//!
//! Each process writes a file `journal-…` with tab-separated fields: `start NAME`, then `line FILE NUMBER FUNCTION` for
//! each line that the test reaches, then `end passed|failed|skipped`. A test without an `end` has crashed.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
};

use anyhow::Result;
use inquest_localize_engine::{Coverage, Spectra};

pub(crate) const PREFIX: &str = "journal-";
const TEST_DIRECTORIES: [&str; 7] =
    ["__mocks__", "__tests__", "benches", "test", "testing", "tests", "unittests"];

pub(crate) struct RecordedTests {
    pub(crate) root: PathBuf,
    coverage: Coverage,
    /// Each path's file number, or `None` if the file is not the project's own code.
    files: HashMap<String, Option<usize>>,
    names: HashSet<String>,
    crashed: Vec<String>,
    /// Whether each test failed, by its number. Skipped tests are absent.
    outcomes: HashMap<usize, bool>,
    has_lines: bool,
}

impl RecordedTests {
    pub(crate) fn new(root: &Path) -> Self {
        let (coverage, files, names, crashed, outcomes) = Default::default();
        Self { root: root.to_owned(), coverage, files, names, crashed, outcomes, has_lines: false }
    }

    /// Adds a test and returns its number. A repeated name gets the suffix `(2)`, and so on.
    pub(crate) fn add(&mut self, name: &str) -> Result<usize> {
        let name = name.replace(char::is_control, " ");
        let mut names = (1..).map(|use_| if use_ == 1 { name.clone() } else { format!("{name} ({use_})") });
        let name = names.find(|name| self.names.insert(name.clone())).unwrap_or_default();
        Ok(self.coverage.run(&name, Path::new(""))?)
    }

    pub(crate) fn cover(&mut self, test: usize, path: &str, line: u32, function: &str) -> Result<()> {
        if !self.files.contains_key(path) {
            let own = Path::new(path).strip_prefix(&self.root).ok().and_then(Path::to_str).unwrap_or(path);
            let number = is_own_code(own).then(|| self.coverage.file(own));
            self.files.insert(path.to_owned(), number);
        }
        if let Some(file) = self.files[path] {
            self.has_lines = true;
            self.coverage.line(file, line, Some(test))?;
            self.coverage.function(file, line, Some(line), function);
        }
        Ok(())
    }

    /// Records whether a test failed. `None` means that it was skipped.
    pub(crate) fn set_outcome(&mut self, test: usize, failed: Option<bool>) {
        match failed {
            Some(failed) => self.outcomes.insert(test, failed),
            None => self.outcomes.remove(&test),
        };
    }

    /// Reads and deletes the journals, ignoring tests that an earlier run recorded. Returns the tests that crashed.
    pub(crate) fn read_journals(&mut self, directory: &Path) -> Result<Vec<String>> {
        let (earlier, mut crashed) = (self.names.clone(), Vec::new());
        for path in files_with_prefix(directory, PREFIX)? {
            let mut open = None;
            for line in BufReader::new(File::open(&path)?).split(b'\n') {
                match (&String::from_utf8_lossy(&line?).split('\t').collect::<Vec<_>>()[..], &open) {
                    (["start", name], _) if earlier.contains(*name) => open = None,
                    (["start", name], _) => {
                        let test = self.add(name)?;
                        self.set_outcome(test, Some(true));
                        open = Some((test, (*name).to_owned()));
                    }
                    (["line", file, number, function], Some((test, _))) => {
                        self.cover(*test, file, number.parse().unwrap_or(0), function)?;
                    }
                    (["end", outcome], Some((test, _))) => {
                        self.set_outcome(*test, (*outcome != "skipped").then_some(*outcome == "failed"));
                        open = None;
                    }
                    _ => {}
                }
            }
            crashed.extend(open.map(|(_, name)| name));
            fs::remove_file(path)?;
        }
        self.crashed.extend_from_slice(&crashed);
        Ok(crashed)
    }

    /// Writes the files `done` and `crashed`, from which the hooks of the next run learn which tests to skip.
    pub(crate) fn write_lists(&self, directory: &Path) -> Result<()> {
        fs::write(
            directory.join("done"),
            self.names.iter().map(|name| format!("{name}\n")).collect::<String>(),
        )?;
        Ok(fs::write(directory.join("crashed"), self.crashed.join("\n"))?)
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.has_lines || self.outcomes.is_empty()
    }

    pub(crate) fn into_spectra(self) -> Result<Spectra> {
        Ok(self.coverage.into_spectra(|test| self.outcomes.get(&test).copied())?)
    }
}

/// Lists the files whose names start with `prefix`, oldest first.
pub(crate) fn files_with_prefix(directory: &Path, prefix: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(directory)?
        .flatten()
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.sort_by_cached_key(|path| (fs::metadata(path).and_then(|it| it.modified()).ok(), path.clone()));
    Ok(paths)
}

/// Whether a file is project code and not a test, whose own lines would lead every ranking. The JVM's hook excludes
/// tests by itself.
fn is_own_code(path: &str) -> bool {
    let (directories, name) = path.rsplit_once('/').unwrap_or(("", path));
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    let is_test = directories.split('/').any(|directory| TEST_DIRECTORIES.contains(&directory))
        || ["test", "tests", "conftest"].contains(&stem)
        || ["test_", "test-"].iter().any(|start| stem.starts_with(start))
        || ["_test", "_tests", "-test", "_unittest", ".test", ".spec"].iter().any(|end| stem.ends_with(end));
    !path.starts_with("/usr/") && (!is_test || ["java", "kt", "scala", "groovy"].contains(&extension))
}
