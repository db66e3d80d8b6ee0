//! The inputs of a ranking: the symptom, the suspicious lines, and what is known about the project.

use inquest_stacktrace::Trace;

use crate::{Comment, CommitId, PastSymptom, PathFilter};

/// What is known about a failure.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    /// A trace, a log or a description. It may be empty if `trace` is set.
    pub symptom: &'a str,
    /// The symptom's trace, if it is already parsed. Otherwise `symptom` is searched for a trace.
    pub trace: Option<&'a Trace>,
    pub lines: &'a [SuspiciousLine],
    /// The paths to search. The filter applies only to the first repository.
    pub filter: &'a PathFilter,
    pub knowledge: &'a Knowledge,
}

/// What is known about a project besides its commits.
#[derive(Clone, Debug, Default)]
pub struct Knowledge {
    /// The project's earlier alerts and reports.
    pub symptoms: Vec<PastSymptom>,
    pub comments: Vec<Comment>,
    /// Commits that are known to have introduced bugs.
    pub culprits: Vec<CommitId>,
}

/// A line of the bad revision that fault localization found suspicious.
#[derive(Clone, Debug)]
pub struct SuspiciousLine {
    pub file: String,
    /// The line number, counted from 1.
    pub line: u32,
    pub score: f64,
    pub label: Option<Label>,
}

/// A person's judgement of a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label {
    Clean,
    Faulty,
}
