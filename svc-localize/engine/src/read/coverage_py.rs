//! Reads coverage.py's contexts, from its data file or from its JSON report.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};
use std::path::Path;

use rusqlite::{Connection, OpenFlags};
use serde::Deserialize;

use super::{Coverage, ReadError, TextFile};
use crate::SpectraError;

const MAX_BYTES: u64 = 2 << 30;

#[derive(Deserialize)]
struct Report {
    files: BTreeMap<String, ReportedFile>,
}

#[derive(Deserialize)]
struct ReportedFile {
    #[serde(default)]
    executed_lines: Vec<u32>,
    #[serde(default)]
    missing_lines: Vec<u32>,
    #[serde(default)]
    contexts: BTreeMap<u32, Vec<String>>,
}

/// Assigns each line to the tests that its contexts name.
struct Contexts<'c> {
    coverage: &'c mut Coverage,
    path: &'c Path,
    runs: HashMap<String, usize>,
    /// The lines that ran outside any test: at import time, or in a file without contexts.
    outside: Vec<(usize, u32)>,
}

pub(super) fn read_json(text: TextFile, coverage: &mut Coverage) -> Result<(), ReadError> {
    let path = text.path.clone();
    let report: Report = serde_json::from_reader(text.into_reader().take(MAX_BYTES))
        .map_err(|error| ReadError::Damaged { path: path.clone(), problem: error.to_string() })?;
    let mut contexts = Contexts::new(coverage, &path);
    for (name, reported) in report.files {
        let file = contexts.coverage.file(&name);
        reported.missing_lines.iter().try_for_each(|line| contexts.coverage.line(file, *line, None))?;
        reported.executed_lines.iter().try_for_each(|line| contexts.add(file, *line, ""))?;
        for (line, names) in reported.contexts {
            names.iter().try_for_each(|context| contexts.add(file, line, context))?;
        }
    }
    Ok(contexts.finish()?)
}

pub(super) fn read_data(text: TextFile, coverage: &mut Coverage) -> Result<(), ReadError> {
    let path = text.path.clone();
    // SQLite needs a plain file, but the input may be gzipped or a pipe.
    let copy = tempfile::NamedTempFile::new().and_then(|mut copy| {
        io::copy(&mut text.into_reader().take(MAX_BYTES), &mut copy)?;
        Ok(copy)
    });
    let copy = copy.map_err(|source| ReadError::Io { path: path.clone(), source })?;
    let damaged = |error| ReadError::Damaged {
        path: path.clone(),
        problem: format!("it is not coverage.py's data: {error}"),
    };
    let database =
        Connection::open_with_flags(copy.path(), OpenFlags::SQLITE_OPEN_READ_ONLY).map_err(damaged)?;
    // Views are disabled, because a crafted view could run forever.
    database
        .set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)
        .map_err(damaged)?;
    let mut contexts = Contexts::new(coverage, &path);
    // Branch coverage has arcs between lines, and statement coverage a bit for each line.
    let query = "SELECT path, context, numbits, 0 FROM line_bits JOIN file ON file.id = file_id JOIN context ON context.id = context_id
        UNION ALL SELECT path, context, x'', tono FROM arc JOIN file ON file.id = file_id JOIN context ON context.id = context_id";
    let mut statement = database.prepare(query).map_err(damaged)?;
    let rows =
        statement.query_map([], |row| <(String, String, Vec<u8>, i64)>::try_from(row)).map_err(damaged)?;
    for row in rows {
        let (name, context, bits, arc_end) = row.map_err(damaged)?;
        let file = contexts.coverage.file(&name);
        let lines =
            (0..8 * bits.len()).filter(|line| bits[line / 8] >> (line % 8) & 1 == 1).map(|line| line as u32);
        lines.chain(u32::try_from(arc_end)).try_for_each(|line| contexts.add(file, line, &context))?;
    }
    Ok(contexts.finish()?)
}

impl<'c> Contexts<'c> {
    fn new(coverage: &'c mut Coverage, path: &'c Path) -> Self {
        Self { coverage, path, runs: HashMap::new(), outside: Vec::new() }
    }

    fn add(&mut self, file: usize, line: u32, context: &str) -> Result<(), SpectraError> {
        let test = ["|setup", "|run", "|teardown"]
            .iter()
            .find_map(|phase| context.strip_suffix(phase))
            .unwrap_or(context);
        if test.is_empty() {
            self.outside.push((file, line));
            return self.coverage.line(file, line, None);
        }
        let run = match self.runs.get(test) {
            Some(&run) => run,
            None => *self.runs.entry(test.to_owned()).or_insert(self.coverage.run(test, Path::new(""))?),
        };
        self.coverage.line(file, line, Some(run))
    }

    fn finish(self) -> Result<(), SpectraError> {
        if self.runs.is_empty() {
            let run = self.coverage.run("", self.path)?;
            return self
                .outside
                .iter()
                .try_for_each(|&(file, line)| self.coverage.line(file, line, Some(run)));
        }
        let mut first_runs = HashMap::new();
        let mut cells = self
            .runs
            .values()
            .flat_map(|&run| self.coverage.runs[run].covered.iter().map(move |line| (*line, run)));
        if self.runs.len() > 2 && cells.all(|(line, run)| *first_runs.entry(line).or_insert(run) == run) {
            self.coverage.warn(format!(
                "in {}, no two tests share a line: coverage.py's sysmon core credits a line to the first test only, so \
                 measure again with COVERAGE_CORE=ctrace",
                self.path.display()
            ));
        }
        Ok(())
    }
}
