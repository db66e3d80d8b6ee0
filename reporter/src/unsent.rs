//! Reports that wait for a server: files named `*.report`, each a `SubmitReportRequest` in protobuf's binary form.

use std::{
    cmp::Reverse,
    env,
    fs::{self, DirBuilder, File},
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use inquest_ingest_engine::limits;
use inquest_native::MAX_DUMP_BYTES;
use inquest_proto::v1::SubmitReportRequest;
use prost::Message;

const EXTENSION: &str = "report";
/// A program that crashes in a loop must not fill the disk.
const MAX_REPORTS: usize = 50_000;
const MAX_BYTES: u64 = 1 << 30;

/// Writes a report, which only its owner can read, into the first of these that can take it: the given directory,
/// the user's directory for state, and the temporary directory.
pub(crate) fn keep(request: &SubmitReportRequest, directory: Option<&Path>) -> Result<PathBuf> {
    let state = env::var_os("XDG_STATE_HOME").filter(|value| !value.is_empty()).map(PathBuf::from);
    let of_user =
        state.or_else(|| Some(env::home_dir()?.join(".local/state"))).map(|it| it.join("inquest/unsent"));
    let write = |directory: &Path| -> Result<PathBuf> {
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(&request.encode_to_vec())?;
        file.as_file().sync_all()?;
        let path = directory.join(format!("{}.{EXTENSION}", request.request_id));
        file.persist(&path)?;
        Ok(path)
    };
    let kept = directory.into_iter().chain(of_user.as_deref()).find_map(|directory| write(directory).ok());
    kept.map_or_else(|| write(&env::temp_dir()).context("cannot keep the report"), Ok)
}

/// Removes the oldest reports in the directory of `newest` until the rest fit the limits, and returns their paths.
pub(crate) fn prune(newest: &Path) -> Vec<PathBuf> {
    let mut removed = surplus(newest, MAX_REPORTS, MAX_BYTES);
    removed.retain(|old| read(old).is_some() && fs::remove_file(old).is_ok());
    removed
}

/// The oldest reports beside `newest` that are past the limits.
fn surplus(newest: &Path, max_reports: usize, max_bytes: u64) -> Vec<PathBuf> {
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

/// The request in a file that [`crate::deliver`] left behind. It is None for any other file, even one with such a name.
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
    fn the_oldest_reports_make_room() {
        let directory = tempfile::tempdir().unwrap();
        let [_, a, b, c] = ["notes.txt", "a.report", "b.report", "c.report"].map(|name| {
            let (path, age) = (directory.path().join(name), Duration::from_secs(name.as_bytes()[0].into()));
            fs::write(&path, "ten bytes.").unwrap();
            File::open(&path).unwrap().set_modified(UNIX_EPOCH + age).unwrap();
            path
        });
        assert!(surplus(&c, 3, 30).is_empty());
        assert_eq!(surplus(&c, 2, 30), [a.as_path()]);
        assert_eq!(surplus(&c, 3, 5), [b, a]);
    }
}
