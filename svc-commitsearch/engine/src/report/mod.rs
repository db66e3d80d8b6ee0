//! Determines which revision a report came from.
//!
//! [`Repository::reported_revision`] matches a version in the report to a tag or a commit.
//! [`Repository::line_mismatch`] checks the report's lines against the files of a commit.

mod fit;
mod hints;
mod ownership;
mod quotes;
mod revision;
mod tags;

pub use fit::LineMismatch;
use inquest_stacktrace::Trace;
pub(crate) use ownership::Tree;
pub use revision::ReportedRevision;

use crate::Repository;

/// A report's text, its trace, or both.
#[derive(Clone, Copy)]
pub struct Report<'a> {
    /// The report's text, which is empty for a dump.
    pub text: &'a str,
    pub trace: Option<&'a Trace>,
}

impl Repository {
    /// The name of the clone's directory, which is usually the project's name.
    fn directory_name(&self) -> String {
        self.root().file_name().unwrap_or_default().to_string_lossy().trim_end_matches(".git").to_owned()
    }
}

fn pattern(text: &str) -> regex::Regex {
    regex::Regex::new(text).expect("the pattern is valid")
}
