//! The inputs of a ranking: the symptom, the suspicious lines, and what is known about the project.

use inquest_stacktrace::Trace;

use crate::{Comment, CommitId, PastSymptom, PathFilter};

/// What is known about a failure.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    /// A trace, a log or a description. It may be empty when `trace` is given.
    pub symptom: &'a str,
    /// The symptom's trace, if it is parsed already. Otherwise one is looked for in the symptom.
    pub trace: Option<&'a Trace>,
    pub lines: &'a [SuspiciousLine],
    /// It applies to the first repository.
    pub filter: &'a PathFilter,
    pub knowledge: &'a Knowledge,
}

/// What is known about a project besides its history.
#[derive(Clone, Debug, Default)]
pub struct Knowledge {
    /// Its earlier alerts and reports.
    pub symptoms: Vec<PastSymptom>,
    pub comments: Vec<Comment>,
    /// Commits that are known to have brought bugs in.
    pub culprits: Vec<CommitId>,
}

/// A line of the bad revision that fault localization suspects.
#[derive(Clone, Debug)]
pub struct SuspiciousLine {
    pub file: String,
    /// Counted from 1.
    pub line: u32,
    pub score: f64,
    pub label: Option<Label>,
}

/// What a person has said of a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label {
    Clean,
    Faulty,
}
