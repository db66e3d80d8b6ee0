//! Describes which targets a native build must produce.

/// What a discovered build is for.
#[derive(Clone, Copy, Default)]
pub struct Goal<'a> {
    /// The source file of the wanted program's `main`. Where the build system can tell which target has it, only
    /// that target is built.
    pub main_file: Option<&'a str>,
    /// For a library, the files that it must have. Where the build system can tell, only the libraries that have one
    /// of them are built.
    pub library_files: &'a [String],
    /// Whether `assert` should be compiled in. By default the project decides.
    pub assertions: Option<bool>,
}

impl Goal<'_> {
    /// Whether a target is needed for having this source file.
    pub(super) fn needs(&self, file: &str, is_executable: bool) -> bool {
        match is_executable {
            true => Some(file) == self.main_file,
            false => self.library_files.iter().any(|known| known == file),
        }
    }
}
