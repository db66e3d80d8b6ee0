//! Stores reports that have not reached a server yet. Each is a file named `*.report` that holds a
//! `SubmitReportRequest` in protobuf's binary form.

use std::{
    cmp::Reverse,
    env,
    fs::{self, DirBuilder, File},
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use etcetera::{BaseStrategy, base_strategy::Xdg};
use inquest_ingest_engine::limits;
use inquest_native::MAX_DUMP_BYTES;
use inquest_proto::v1::SubmitReportRequest;
use prost::Message;

const EXTENSION: &str = "report";
/// This limit and [`MAX_BYTES`] keep a program that crashes in a loop from filling the disk.
const MAX_REPORTS: usize = 50_000;
const MAX_BYTES: u64 = 1 << 30;

/// Writes a report to a file that only its owner can read. The file goes into the first writable directory of these:
/// `directory`, the user's state directory, and the temporary directory.
pub(crate) fn store(request: &SubmitReportRequest, directory: Option<&Path>) -> Result<PathBuf> {
    let default = Xdg::new().ok().and_then(|xdg| xdg.state_dir()).map(|state| state.join("inquest/unsent"));
    let write = |directory: &Path| -> Result<PathBuf> {
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(&request.encode_to_vec())?;
        file.as_file().sync_all()?;
        let path = directory.join(format!("{}.{EXTENSION}", request.request_id));
        file.persist(&path)?;
        Ok(path)
    };
    let stored = directory.into_iter().chain(default.as_deref()).find_map(|directory| write(directory).ok());
    stored.map_or_else(|| write(&env::temp_dir()).context("cannot store the report"), Ok)
}

/// Removes the oldest reports in the directory of `newest` until the rest fit the limits, and returns their paths.
pub(crate) fn prune(newest: &Path) -> Vec<PathBuf> {
    let mut removed = excess_reports(newest, MAX_REPORTS, MAX_BYTES);
    removed.retain(|old| read(old).is_some() && fs::remove_file(old).is_ok());
    removed
}

/// Returns the oldest reports in the directory of `newest` that exceed the limits.
fn excess_reports(newest: &Path, max_reports: usize, max_bytes: u64) -> Vec<PathBuf> {
    let paths =
        newest.parent().and_then(|directory| fs::read_dir(directory).ok()).into_iter().flatten().flatten();
    let paths =
        paths.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|it| it == EXTENSION));
    let mut reports: Vec<_> = paths.filter_map(|path| Some((fs::metadata(&path).ok()?, path))).collect();
    reports.sort_by_key(|(file, path)| Reverse((path == newest, file.modified().ok())));
    let mut bytes = 0;
    let fitting = reports.iter().take(max_reports).take_while(|(file, _)| {
        bytes += file.len();
        bytes <= max_bytes
    });
    let fitting = fitting.count().max(1);
    reports.into_iter().skip(fitting).map(|(_, path)| path).collect()
}

/// Reads a report that was stored but not delivered. Returns `None` for any other file, even if it is named `*.report`.
pub fn read(path: &Path) -> Option<SubmitReportRequest> {
    path.extension()
        .filter(|extension| *extension == EXTENSION && fs::metadata(path).is_ok_and(|it| it.is_file()))?;
    let bytes = limits::read_at_most(File::open(path).ok()?, MAX_DUMP_BYTES).ok()?;
    let request = SubmitReportRequest::decode(bytes.as_slice()).ok()?;
    request.report.as_ref().is_some_and(|report| report.content.is_some()).then_some(request)
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    #[test]
    fn the_oldest_reports_are_removed_first() {
        let directory = tempfile::tempdir().unwrap();
        let [_, a, b, c] = ["notes.txt", "a.report", "b.report", "c.report"].map(|name| {
            let (path, age) = (directory.path().join(name), Duration::from_secs(name.as_bytes()[0].into()));
            fs::write(&path, "ten bytes.").unwrap();
            File::open(&path).unwrap().set_modified(UNIX_EPOCH + age).unwrap();
            path
        });
        assert!(excess_reports(&c, 3, 30).is_empty());
        assert_eq!(excess_reports(&c, 2, 30), [a.as_path()]);
        assert_eq!(excess_reports(&c, 3, 5), [b, a]);
    }
}
