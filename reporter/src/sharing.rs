//! Decides which extra data a server may request from this machine. By default nothing is shared.

use std::{
    env,
    fs::{self, File},
    os::{fd::AsRawFd, unix::fs::OpenOptionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use inquest_ingest_engine::limits;
use inquest_proto::v1::{
    Attachment, WantedData,
    attachment::{Data, Kind},
};

const DUMP_NAME: &str = "a full dump";

/// The data that may leave this machine when a server asks for it.
#[derive(Default)]
pub struct Sharing {
    /// Whether a dump with all of the program's memory may be sent.
    pub allow_dump: bool,
    /// The files that may be sent, and the directories whose files may be sent.
    pub allow_files: Vec<PathBuf>,
}

/// The response to a server's request for more data.
#[derive(Default)]
pub(crate) struct RequestedData {
    pub(crate) attachments: Vec<Attachment>,
    /// The names of the attachments.
    pub(crate) shared: Vec<String>,
    /// The requested items that are not attached, each with the reason.
    pub(crate) withheld: Vec<String>,
}

impl Sharing {
    /// Collects as much of the wanted data as is allowed and fits the size limits.
    pub(crate) fn collect(
        &self,
        wanted: &WantedData,
        full_dump: impl FnOnce() -> Result<Vec<u8>>,
    ) -> RequestedData {
        let mut data = RequestedData::default();
        let mut add = |name: &str, kind: Kind, content: Result<Vec<u8>>| match content {
            Ok(content) => {
                data.shared.push(name.into());
                let name = name[..name.floor_char_boundary(Attachment::MAX_NAME_BYTES)].into();
                data.attachments.push(Attachment {
                    name,
                    kind: kind.into(),
                    data: Some(Data::Content(content)),
                });
            }
            Err(error) => data.withheld.push(format!("{name}: {error:#}")),
        };
        if wanted.full_dump {
            add(DUMP_NAME, Kind::FullDump, self.dump(full_dump));
        }
        let mut remaining_bytes = limits::ATTACHMENT_BYTES;
        for name in wanted.files.iter().take(limits::ATTACHMENTS - usize::from(wanted.full_dump)) {
            let content = self.file(name).and_then(|content| {
                remaining_bytes = remaining_bytes
                    .checked_sub(content.len())
                    .context("the files before it have used up the size limit")?;
                Ok(content)
            });
            add(name, Kind::WantedFile, content);
        }
        data
    }

    fn dump(&self, full_dump: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        ensure!(self.allow_dump, "it needs --allow-dump");
        let dump = full_dump()?;
        limits::check_size("it", dump.len(), limits::DUMP_BYTES)?;
        Ok(dump)
    }

    /// Reads a requested file if it is allowed. `name` is absolute, starts with `~/`, or is relative to the current
    /// directory.
    fn file(&self, name: &str) -> Result<Vec<u8>> {
        let in_home = name.strip_prefix("~/").and_then(|rest| Some(env::home_dir()?.join(rest)));
        let path =
            in_home.unwrap_or_else(|| name.into()).canonicalize().ok().filter(|path| self.allows(path));
        let path = path.context("it is missing, or --allow-files does not cover it")?;
        ensure!(path.is_file(), "it is not a regular file");
        let file =
            File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(&path)?;
        // A parent directory may have been replaced by a symlink since the check, so verify which file was opened.
        let opened = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()));
        ensure!(opened.is_ok_and(|opened| opened == path), "it was moved while it was opened");
        Ok(limits::read_at_most(file, limits::ATTACHMENT_BYTES)?)
    }

    /// Whether the file may be shared. `path` must be canonical.
    fn allows(&self, path: &Path) -> bool {
        let mut roots = self.allow_files.iter().filter_map(|root| root.canonicalize().ok());
        roots.any(|root| path.starts_with(root))
    }
}
