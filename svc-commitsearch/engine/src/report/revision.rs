//! Chooses the bad revision from the versions that a report names.

use std::fmt;

use super::hints::{self, Hint};
use super::ownership::Tree;
use super::{Report, tags};
use crate::error::Result;
use crate::{CommitId, Repository};

/// Only this many of the versions in a report are looked up.
const MAX_HINTS: usize = 32;

/// A version of this repository's code that a report names, and what follows from it. It prints as a sentence.
#[derive(Clone, Debug)]
pub struct ReportedRevision {
    /// Where the report names the version, as in "the path textwrap-0.13.0/src/core.rs names version 0.13.0".
    evidence: String,
    conclusion: Conclusion,
}

#[derive(Clone, Debug)]
enum Conclusion {
    Chosen(String),
    NoTag,
    /// The revision is `good` or an ancestor of it.
    NotAfterGood(String),
    /// The trace's lines fit HEAD, and do not fit this revision.
    FitsHeadInstead(String),
}

impl ReportedRevision {
    /// The revision to take as `bad`. Without one, `bad` stays HEAD.
    pub fn revision(&self) -> Option<&str> {
        match &self.conclusion {
            Conclusion::Chosen(revision) => Some(revision),
            _ => None,
        }
    }
}

impl fmt::Display for ReportedRevision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let evidence = &self.evidence;
        match &self.conclusion {
            Conclusion::Chosen(revision) => write!(f, "The bad revision is {revision}, because {evidence}."),
            Conclusion::NoTag => write!(f, "The bad revision is HEAD: {evidence}, but no tag matches it."),
            Conclusion::NotAfterGood(revision) => {
                write!(
                    f,
                    "The bad revision is HEAD: {evidence}, but {revision} does not come after the good revision."
                )
            }
            Conclusion::FitsHeadInstead(revision) => {
                write!(
                    f,
                    "The bad revision is HEAD: {evidence}, but the trace's lines fit HEAD and not {revision}."
                )
            }
        }
    }
}

impl Repository {
    /// Finds the tag or the commit of the version that a report names. The versions of other people's code, such
    /// as a dependency's or the runtime's, are ignored. Returns `None` if no version is left.
    pub fn reported_revision(&self, report: Report, good: Option<&str>) -> Result<Option<ReportedRevision>> {
        let mut hints = hints::of_report(report, &self.directory_name());
        hints.truncate(MAX_HINTS);
        if hints.is_empty() {
            return Ok(None);
        }
        let (head, tags) = (Tree::new(self, self.resolve("HEAD")?)?, self.tag_names()?);
        let mut unmatched = None;
        for hint in hints {
            let conclusion = match self.revision_of(&hint, &tags)? {
                Some((revision, commit)) => self.conclude(report, good, head.commit, revision, commit)?,
                None => {
                    if unmatched.is_none() && hint.is_certain && head.owns(&hint, None)? {
                        unmatched =
                            Some(ReportedRevision { evidence: hint.evidence, conclusion: Conclusion::NoTag });
                    }
                    continue;
                }
            };
            return Ok(Some(ReportedRevision { evidence: hint.evidence, conclusion }));
        }
        Ok(unmatched)
    }

    fn revision_of(&self, hint: &Hint, tags: &[String]) -> Result<Option<(String, CommitId)>> {
        // A commit id names this repository by itself, whoever reports it.
        if let Some(commit) = self.commit_in_version(&hint.version) {
            return Ok(Some((self.unambiguous_name(&commit.short(), commit), commit)));
        }
        for (tag, prefix_kind) in
            tags::matching(tags, &hint.version, &[&hint.package, &self.directory_name()])
        {
            // Files move, so the question whose code a frame is must be asked at the tag.
            if let Some(commit) = self.tag_commit(tag)
                && Tree::new(self, commit)?.owns(hint, Some(prefix_kind))?
            {
                return Ok(Some((self.unambiguous_name(tag, commit), commit)));
            }
        }
        Ok(None)
    }

    fn conclude(
        &self,
        report: Report,
        good: Option<&str>,
        head: CommitId,
        revision: String,
        commit: CommitId,
    ) -> Result<Conclusion> {
        Ok(if commit == head {
            Conclusion::Chosen(revision)
        } else if good
            .and_then(|good| self.resolve(good).ok())
            .is_some_and(|good| self.is_ancestor(commit, good))
        {
            Conclusion::NotAfterGood(revision)
        } else if self.fits_rather_than(report, head, commit)? {
            // A build from the main branch often still carries the version of the last release.
            Conclusion::FitsHeadInstead(revision)
        } else {
            Conclusion::Chosen(revision)
        })
    }

    /// `name`, unless as a revision that would mean something other than `commit`.
    fn unambiguous_name(&self, name: &str, commit: CommitId) -> String {
        if self.resolve(name).is_ok_and(|found| found == commit) {
            name.to_owned()
        } else {
            commit.to_string()
        }
    }
}
