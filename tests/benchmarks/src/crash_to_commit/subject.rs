//! Loads the libraries under test. Their descriptions are in this repository, and their sources come from Debian
//! packages.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use serde::Deserialize;

use super::c_text::{Site, mask};

/// The size of standard input in every subject's manifest.
pub(super) const INPUT_BYTES: usize = 256;

/// Each subject's description and driver.
const SUBJECTS: [(&str, &str); 3] = [
    (include_str!("../../subjects/cjson/subject.toml"), include_str!("../../subjects/cjson/driver.c")),
    (include_str!("../../subjects/libyaml/subject.toml"), include_str!("../../subjects/libyaml/driver.c")),
    (include_str!("../../subjects/expat/subject.toml"), include_str!("../../subjects/expat/driver.c")),
];

/// A `subject.toml`. Paths are relative to the unpacked package.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Description {
    pub(super) package: String,
    /// The files that are compiled.
    pub(super) units: Vec<String>,
    /// The files that `units` include.
    included: Vec<String>,
    /// Headers that `configure` would generate. They are left empty, and `flags` has their definitions.
    #[serde(default)]
    empty_headers: Vec<String>,
    flags: String,
    /// The package's directories of ordinary inputs.
    #[serde(default)]
    pub(super) samples: Vec<String>,
    /// Additional ordinary inputs.
    pub(super) inputs: Vec<String>,
}

pub(super) struct Subject {
    pub(super) description: Description,
    pub(super) directory: PathBuf,
    /// The tree at `v1.0`: the library, the driver, a Makefile and a manifest.
    pub(super) files: Vec<SourceFile>,
}

/// A line of the tree at `v1.0`. Both fields are indices from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Location {
    pub(super) file: usize,
    pub(super) line: usize,
}

pub(super) struct SourceFile {
    pub(super) path: String,
    pub(super) lines: Vec<String>,
    /// The same lines, masked.
    pub(super) code: Vec<String>,
}

impl Subject {
    pub(super) const DRIVER: &str = "driver.c";
    pub(super) const BINARY: &str = "driver";

    /// Reads the subjects whose name contains `filter` from the directory of unpacked packages.
    pub(super) fn load_all(sources: &Path, filter: &str) -> anyhow::Result<Vec<Self>> {
        let mut subjects = Vec::new();
        for (description, driver) in SUBJECTS {
            let description: Description = toml::from_str(description)?;
            if description.package.contains(filter) {
                subjects.push(Self::load(description, driver, sources)?);
            }
        }
        Ok(subjects)
    }

    pub(super) fn name(&self) -> &str {
        &self.description.package
    }

    /// Returns the index of the file that a compiler or a report calls `path`.
    pub(super) fn file_named(&self, path: &str) -> Option<usize> {
        let path = path.strip_prefix(&format!("/build/{}/", self.name())).unwrap_or(path);
        self.files.iter().position(|file| file.path == path.trim_start_matches("./"))
    }

    fn load(description: Description, driver: &str, sources: &Path) -> anyhow::Result<Self> {
        let directory = unpacked(sources, &description.package)?;
        let mut files = Vec::new();
        for path in description.units.iter().chain(&description.included) {
            let full = directory.join(path);
            let text =
                fs::read_to_string(&full).with_context(|| format!("cannot read {}", full.display()))?;
            files.push(SourceFile::new(path, &text));
        }
        let note = "/* The Makefile holds the configuration. */";
        files.extend(description.empty_headers.iter().map(|path| SourceFile::new(path, note)));
        files.push(SourceFile::new(Self::DRIVER, driver));
        files.push(SourceFile::new("Makefile", &description.makefile()));
        files.push(SourceFile::new("inquest.toml", &description.manifest()));
        Ok(Self { description, directory, files })
    }
}

impl Description {
    fn makefile(&self) -> String {
        format!(
            "CFLAGS ?= -g -O0\nCPPFLAGS += {}\nSOURCES = {} {}\n\n{}: $(SOURCES:.c=.o)\n\
             \t$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -lm\n",
            self.flags.trim(),
            Subject::DRIVER,
            self.units.join(" "),
            Subject::BINARY,
        )
    }

    fn manifest(&self) -> String {
        format!(
            "program = \"{}\"\nbuild = \"make\"\nbinary = \"{}\"\n\n[input]\nargs = 0\nstdin_bytes = {INPUT_BYTES}\n",
            self.package,
            Subject::BINARY,
        )
    }
}

impl SourceFile {
    pub(super) fn new(path: &str, text: &str) -> Self {
        let split = |text: &str| text.lines().map(str::to_owned).collect();
        let text = text.replace("\r\n", "\n");
        Self { path: path.to_owned(), lines: split(&text), code: split(&mask(&text)) }
    }

    pub(super) fn site(&self, line: usize) -> Option<Site> {
        // Skip a line that is part of a multi-line comment or macro. Such a line is masked differently in isolation.
        let stands_alone = mask(&self.lines[line]) == self.code[line];
        Site::find(&self.lines[line], self.previous_code(line)).filter(|_| stands_alone)
    }

    /// Returns the nearest preceding masked line that is not blank.
    pub(super) fn previous_code(&self, line: usize) -> &str {
        self.code[..line].iter().rev().find(|code| !code.trim().is_empty()).map_or("", String::as_str)
    }
}

/// Finds the directory `PACKAGE-VERSION` that `apt-get source` creates.
fn unpacked(sources: &Path, package: &str) -> anyhow::Result<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(sources).with_context(|| format!("cannot read {}", sources.display()))? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with(&format!("{package}-")) && entry.path().is_dir() {
            found.push(entry.path());
        }
    }
    match &found[..] {
        [directory] => Ok(directory.clone()),
        [] => bail!("{} has no {package}: run `apt-get source {package}` there", sources.display()),
        _ => bail!("{} has several versions of {package}: keep one", sources.display()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_description_reads_and_its_inputs_fit_the_manifest() {
        for (description, _) in SUBJECTS {
            let description: Description = toml::from_str(description).unwrap();
            assert!(description.inputs.iter().all(|input| input.len() <= INPUT_BYTES));
        }
    }

    #[test]
    fn a_missing_package_is_named_with_the_remedy() {
        let empty = tempfile::tempdir().unwrap();
        let error = Subject::load_all(empty.path(), "expat").err().unwrap();
        assert!(error.to_string().ends_with("run `apt-get source expat` there"), "{error}");
    }
}
