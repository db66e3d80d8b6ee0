//! The working folder of a sandbox, which holds the input's files and nothing else when a run starts.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, fchown, lchown};
use std::path::Path;

use inquest_symex_search::{FILE_NAME, Input};
use tempfile::TempDir;

pub(crate) struct Workspace {
    folder: TempDir,
    /// The input's file and what it holds.
    file: Option<(File, Vec<u8>)>,
    named_files: Vec<(String, Vec<u8>)>,
    /// Whether a run may have changed anything in the folder.
    is_changed: bool,
}

impl Workspace {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self {
            folder: tempfile::Builder::new().prefix("inquest-run").tempdir()?,
            file: None,
            named_files: Vec::new(),
            is_changed: false,
        })
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn prepare(&mut self, input: &Input) -> io::Result<()> {
        let content = input.file.as_deref();
        let has_other_files =
            self.file.is_some() != content.is_some() || self.named_files != input.named_files;
        if std::mem::take(&mut self.is_changed) || has_other_files {
            self.file = None;
            inquest_sandbox::empty_folder(self.path())?;
            self.named_files.clone_from(&input.named_files);
            for (path, content) in &input.named_files {
                write_input_file(self.path(), path, content)?;
            }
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
                let file = write_input_file(self.path(), FILE_NAME, content)?;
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

/// Writes one of an input's files into a directory that no program has written to since it was emptied.
pub fn write_input_file(directory: &Path, path: &str, content: &[u8]) -> io::Result<File> {
    // The program owns the directory, and may want to change a file's mode or times.
    let owner = directory.metadata()?;
    let (user, group) = (Some(owner.uid()), Some(owner.gid()));
    for (end, _) in path.match_indices('/') {
        let parent = directory.join(&path[..end]);
        fs::create_dir_all(&parent)?;
        lchown(&parent, user, group)?;
    }
    let mut file = File::create_new(directory.join(path))?;
    file.write_all(content)?;
    fchown(&file, user, group)?;
    Ok(file)
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // The program may have left folders that a plain removal cannot enter. A failure only leaves litter.
        let _ = inquest_sandbox::empty_folder(self.path());
    }
}
