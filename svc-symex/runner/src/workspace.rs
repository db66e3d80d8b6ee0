//! The working folder of a sandbox, which holds the input's file and nothing else when a run starts.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, fchown};
use std::path::Path;

use tempfile::TempDir;

const INPUT_FILE: &str = "A";

pub(crate) struct Workspace {
    folder: TempDir,
    /// The input's file and what it holds.
    file: Option<(File, Vec<u8>)>,
    /// Whether a run may have changed anything in the folder.
    is_changed: bool,
}

impl Workspace {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self {
            folder: tempfile::Builder::new().prefix("inquest-run").tempdir()?,
            file: None,
            is_changed: false,
        })
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn prepare(&mut self, content: Option<&[u8]>) -> io::Result<()> {
        if std::mem::take(&mut self.is_changed) || self.file.is_some() != content.is_some() {
            self.file = None;
            inquest_sandbox::empty_folder(self.path())?;
        }
        match (&mut self.file, content) {
            (Some((file, held)), Some(content)) if held != content => {
                file.write_all_at(content, 0)?;
                if content.len() < held.len() {
                    file.set_len(content.len() as u64)?;
                }
                content.clone_into(held);
            }
            (None, Some(content)) => {
                let mut file = File::create_new(self.path().join(INPUT_FILE))?;
                file.write_all(content)?;
                // The program is the folder's owner, and may want to change the file's mode or times.
                let folder = self.path().metadata()?;
                fchown(&file, Some(folder.uid()), Some(folder.gid()))?;
                self.file = Some((file, content.to_vec()));
            }
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn mark_changed(&mut self) {
        self.is_changed = true;
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // The program may have left folders that a plain removal cannot enter. A failure only leaves litter.
        let _ = inquest_sandbox::empty_folder(self.path());
    }
}
