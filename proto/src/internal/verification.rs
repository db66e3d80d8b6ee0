//! What a proof means for a ranking of commits.

use crate::v1::verification::Finding;
use crate::v1::{Investigation, Suspect, Verification, verification_step};

impl Investigation {
    /// The finished proof, or else what it has tried so far.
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
    /// Puts the culprit first. Without one, the commits that remain possible lead.
    pub fn apply_to(&self, suspects: &mut Vec<Suspect>) {
        match (self.finding(), &self.culprit) {
            (Finding::Culprit, Some(culprit)) => {
                suspects.retain(|suspect| suspect.sha != culprit.sha);
                suspects.insert(0, Suspect { verified: true, ..culprit.clone() });
            }
            // Every ranked commit is then known to be innocent.
            (Finding::OlderThanGood, _) if !self.is_test_in_doubt() => suspects.clear(),
            _ => suspects.sort_by_key(|suspect| !self.remaining.contains(&suspect.sha)),
        }
    }

    /// Whether the test never passed and did not fail as reported either, so that it may simply be broken.
    pub fn is_test_in_doubt(&self) -> bool {
        self.follows_test && !self.steps.iter().any(|step| step.result() == verification_step::Result::Passes)
    }
}
