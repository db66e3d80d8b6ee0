//! Reports that wait for a server: files named `*.report`, each a `SubmitReportRequest` in protobuf's binary form.

use std::{
    env,
    fs::{self, DirBuilder, File},
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use inquest_native::MAX_DUMP_BYTES;
use inquest_proto::v1::SubmitReportRequest;
use prost::Message;

use crate::given;

const EXTENSION: &str = "report";

/// Writes a report, which only its owner can read, into the first of these that can take it: the given folder,
/// the user's folder for state, and the temporary folder.
pub(crate) fn keep(request: &SubmitReportRequest, folder: Option<&Path>) -> Result<PathBuf> {
    let state = env::var_os("XDG_STATE_HOME").filter(|value| !value.is_empty()).map(PathBuf::from);
    let of_user =
        state.or_else(|| Some(env::home_dir()?.join(".local/state"))).map(|it| it.join("inquest/unsent"));
    let write = |folder: &Path| -> Result<PathBuf> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&request.encode_to_vec())?;
        file.as_file().sync_all()?;
        let path = folder.join(format!("{}.{EXTENSION}", request.request_id));
        file.persist(&path)?;
        Ok(path)
    };
    let kept = folder.into_iter().chain(of_user.as_deref()).find_map(|folder| write(folder).ok());
    kept.map_or_else(|| write(&env::temp_dir()).context("cannot keep the report"), Ok)
}

/// The request in a file that [`keep`] wrote. It is None for any other file, even one with such a name.
pub(crate) fn read(path: &Path) -> Option<SubmitReportRequest> {
    path.extension()
        .filter(|extension| *extension == EXTENSION && fs::metadata(path).is_ok_and(|it| it.is_file()))?;
    let bytes = given::read_bytes(File::open(path).ok()?, MAX_DUMP_BYTES).ok()?;
    let request = SubmitReportRequest::decode(bytes.as_slice()).ok()?;
    request.report.as_ref().is_some_and(|report| report.content.is_some()).then_some(request)
}
