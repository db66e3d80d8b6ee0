//! Chooses the bad revision from the versions that a report names.

use std::fmt;

use super::hints::{self, Hint};
use super::ownership::Tree;
use super::{Report, tags};
use crate::error::Result;
use crate::{CommitId, Repository};

/// The most versions of one report that are looked up.
const MAX_HINTS: usize = 32;

/// A version of this repository that a report mentions, and the bad revision that follows from it. `Display` prints it
/// as a sentence.
#[derive(Clone, Debug)]
pub struct ReportedRevision {
    /// A clause that says where the report mentions the version, such as "the report gives shop.exe the version 1.2".
    evidence: String,
    conclusion: Conclusion,
}

#[derive(Clone, Debug)]
enum Conclusion {
    Chosen(String),
    NoTag,
    /// The revision is `good` or an ancestor of it.
    NotAfterGood(String),
    /// The trace's lines match HEAD, and do not match this revision.
    FitsHeadInstead(String),
}

impl ReportedRevision {
    /// The revision to use as `bad`, or `None` if `bad` stays HEAD.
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
    /// Finds the tag or the commit for the version that a report mentions. Versions of third-party code, such as a
    /// dependency or the runtime, are ignored. Returns `None` if the report has no other version.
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
        // A commit id that exists here identifies this repository, wherever in the report it appears.
        if let Some(commit) = self.commit_in_version(&hint.version) {
            return Ok(Some((self.unambiguous_name(&commit.short(), commit), commit)));
        }
        for (tag, prefix_kind) in
            tags::matching(tags, &hint.version, &[&hint.package, &self.directory_name()])
        {
            // Files move between versions, so check at the tag whether the frame is this repository's code.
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

    /// Returns `name` if it resolves to `commit`, and otherwise the commit's full id.
    fn unambiguous_name(&self, name: &str, commit: CommitId) -> String {
        if self.resolve(name).is_ok_and(|found| found == commit) {
            name.to_owned()
        } else {
            commit.to_string()
        }
    }
}
