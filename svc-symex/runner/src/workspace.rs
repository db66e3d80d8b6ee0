//! The working directory of a sandbox, which holds the input's files and nothing else when a run starts.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, fchown, lchown};
use std::path::Path;

use inquest_symex_search::Input;
use tempfile::TempDir;

const MAX_REMAINING_FILES: usize = 16;
const MAX_REMAINING_FILE_BYTES: u64 = 16 << 10;

pub(crate) struct Workspace {
    directory: TempDir,
    /// The path, open handle and current content of each of the input's files.
    files: Vec<(String, File, Vec<u8>)>,
    /// Whether a run may have changed anything in the directory.
    is_changed: bool,
}

impl Workspace {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self {
            directory: tempfile::Builder::new().prefix("inquest-run").tempdir()?,
            files: Vec::new(),
            is_changed: false,
        })
    }

    pub(crate) fn path(&self) -> &Path {
        self.directory.path()
    }

    pub(crate) fn prepare(&mut self, input: &Input) -> io::Result<()> {
        let has_same_paths = self.files.iter().map(|(path, ..)| &**path).eq(input.files().map(|it| it.0));
        if std::mem::take(&mut self.is_changed) || !has_same_paths {
            self.files.clear();
            inquest_sandbox::empty_directory(self.path())?;
            for (path, content) in input.files() {
                let file = write_input_file(self.directory.path(), path, content)?;
                self.files.push((path.to_owned(), file, content.to_vec()));
            }
        }
        for ((_, file, held), (_, content)) in self.files.iter_mut().zip(input.files()) {
            if held != content {
                file.write_all_at(content, 0)?;
                if content.len() < held.len() {
                    file.set_len(content.len() as u64)?;
                }
                content.clone_into(held);
            }
        }
        Ok(())
    }

    /// Returns the small regular files at the top of the directory, sorted. The program controls them, so links are not
    /// followed.
    pub(crate) fn small_files(&self) -> Vec<(String, Vec<u8>)> {
        let read = |entry: fs::DirEntry| {
            let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
            let file = File::options().read(true).custom_flags(flags).open(entry.path()).ok()?;
            let is_plain =
                |it: &fs::Metadata| it.is_file() && it.nlink() == 1 && it.len() <= MAX_REMAINING_FILE_BYTES;
            file.metadata().ok().filter(is_plain)?;
            let mut content = Vec::new();
            file.take(MAX_REMAINING_FILE_BYTES).read_to_end(&mut content).ok()?;
            Some((entry.file_name().into_string().ok()?, content))
        };
        let entries = fs::read_dir(self.path()).into_iter().flatten().flatten();
        let regular = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
        let mut files: Vec<_> = regular.take(MAX_REMAINING_FILES).filter_map(read).collect();
        files.sort();
        files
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
        // The program may have left directories that a plain removal cannot enter. A failure only leaves temporary
        // files behind.
        let _ = inquest_sandbox::empty_directory(self.path());
    }
}
