//! Describes which targets a native build must produce.

/// Selects the targets and settings of a discovered build.
#[derive(Clone, Copy, Default)]
pub struct Goal<'a> {
    /// The source file with the required program's `main`. If the build system can identify that file's target, only
    /// that target is built.
    pub main_file: Option<&'a str>,
    /// The source files of the required library. If the build system can identify the libraries that contain them, only
    /// those libraries are built.
    pub library_files: &'a [String],
    /// Whether `assert` should be compiled in. By default the project decides.
    pub assertions: Option<bool>,
}

impl Goal<'_> {
    /// Whether a target that contains this source file must be built.
    pub(super) fn needs(&self, file: &str, is_executable: bool) -> bool {
        match is_executable {
            true => Some(file) == self.main_file,
            false => self.library_files.iter().any(|known| known == file),
        }
    }
}
