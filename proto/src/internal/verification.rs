//! Helpers that interpret a verification's result, and apply it to a ranking of commits.

use crate::v1::verification::Finding;
use crate::v1::{CauseHunk, Investigation, Match, Narrowing, Suspect, Verification, verification_step};

/// A first suspect with at least this chance is called the main suspect.
const MAIN_SUSPECT_CHANCE: f64 = 0.7;

impl Investigation {
    /// The part of a verified culprit that causes the failure.
    pub fn narrowing(&self) -> Option<&Narrowing> {
        self.verification.as_ref()?.narrowing.as_ref()
    }

    /// Whether an unverified commit is likely enough to be called the main suspect.
    pub fn is_main_suspect(&self, commit: &Suspect) -> bool {
        commit.score >= MAIN_SUSPECT_CHANCE && self.commit_ranking.as_ref().is_some_and(|it| !it.guess)
    }

    /// Whether fixes can be checked: a reproducer or a test must have shown the bug, and must not merely misuse the
    /// code.
    pub fn can_check_fixes(&self) -> bool {
        let verification = self.verification.as_ref();
        if self.options.as_ref().is_some_and(|options| options.test.is_some()) {
            return verification.is_some_and(|it| it.r#match() == Match::Same && !it.is_test_in_doubt());
        }
        let tests = self.reproduction.as_ref().and_then(|part| part.tests.as_ref());
        let fails_everywhere = verification.is_some_and(|it| it.finding() == Finding::OlderThanGood);
        tests.is_some_and(|it| {
            it.reproducer.is_some() && it.r#match() == Match::Same && !(it.may_misuse() && fails_everywhere)
        })
    }

    /// The finished verification, or else its progress so far.
    pub fn latest_verification(&self) -> Option<&Verification> {
        self.verification.as_ref().or(self.verification_progress.as_ref())
    }
}

impl crate::v1::GenerateResult {
    /// Whether the reproducer is a script with guessed values, which may only misuse the code.
    pub fn may_misuse(&self) -> bool {
        !self.test_file.is_empty() && !self.is_replay
    }
}

impl Verification {
    /// Moves the culprit to the front of `suspects`. If there is no culprit, the commits that remain possible move to
    /// the front.
    pub fn apply_to(&self, suspects: &mut Vec<Suspect>) {
        match (self.finding(), &self.culprit) {
            (Finding::Culprit, Some(culprit)) => {
                suspects.retain(|suspect| suspect.sha != culprit.sha);
                suspects.insert(0, Suspect { verified: true, ..culprit.clone() });
            }
            // The bug is older than every ranked commit, so none of them is the culprit.
            (Finding::OlderThanGood, _) if !self.is_test_in_doubt() => suspects.clear(),
            _ => suspects.sort_by_key(|suspect| !self.remaining.contains(&suspect.sha)),
        }
    }

    /// Whether the test never passed and did not fail as reported either, so that it may simply be broken.
    pub fn is_test_in_doubt(&self) -> bool {
        self.follows_test && !self.steps.iter().any(|step| step.result() == verification_step::Result::Passes)
    }
}

impl CauseHunk {
    /// The hunk's location at the bad revision, such as `src/tax.py:12-14`.
    pub fn location(&self) -> String {
        match (self.first_line, self.last_line) {
            (0, _) => {
                format!(
                    "{}, where the code no longer exists",
                    self.hunk.as_ref().map_or("", |hunk| &hunk.file)
                )
            }
            (first, last) if first == last => format!("{}:{first}", self.file),
            (first, last) => format!("{}:{first}-{last}", self.file),
        }
    }
}
