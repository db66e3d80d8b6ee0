//! Checks whether a commit defines a function.

use gix::bstr::ByteSlice;
use inquest_source::Source;
use inquest_stacktrace::short_name;

use crate::error::{Error, Result};
use crate::limits::MAX_TEXT_FILE_BYTES;
use crate::{CommitId, Repository};

impl Repository {
    /// Whether any file of the commit defines `function`, which is spelled as in a stack frame.
    pub fn defines(&self, commit: CommitId, function: &str) -> Result<bool> {
        let name = short_name(function);
        for path in self.files(commit)? {
            let text = match self.read_file(commit, &path, MAX_TEXT_FILE_BYTES) {
                Err(Error::FileTooLarge { .. }) => continue,
                read => read?.unwrap_or_default(),
            };
            if text.contains_str(name) && Source::new(&path, &text).function_named(name).is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
