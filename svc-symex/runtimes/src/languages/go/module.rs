//! A Go module: which files belong to it, and the import paths of its packages.

use inquest_manifest::join;

use super::literals::PROBE;
use super::syntax::with_go_import;

pub(super) struct Module {
    pub directory: String,
    pub name: String,
    /// The directories of nested modules.
    pub inner: Vec<String>,
}

impl Module {
    /// Whether a file belongs to the module.
    pub(super) fn has(&self, path: &str) -> bool {
        let is_below =
            |directory: &String| directory.is_empty() || path.starts_with(&format!("{directory}/"));
        let is_ignored =
            |part: &str| ["testdata", "vendor", PROBE].contains(&part) || part.starts_with(['_', '.']);
        path.ends_with(".go")
            && is_below(&self.directory)
            && !self.inner.iter().any(is_below)
            && !path.split('/').any(is_ignored)
    }

    /// The import path of the package in a directory.
    pub(super) fn import_path(&self, directory: &str) -> String {
        join(&self.name, directory[self.directory.len()..].trim_start_matches('/'))
            .trim_end_matches('/')
            .to_owned()
    }

    /// Adds an import of the agent's package to a file without changing its line numbers.
    pub(super) fn with_probe(&self, text: &str) -> String {
        with_go_import(text, PROBE, &format!("{}/{PROBE}", self.name))
    }
}
