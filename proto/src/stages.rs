//! The stages of an investigation, in the order in which they run.

use crate::v1::{Investigation, Manifest, StageOutcome, event::Data};

/// Passes the table of stages to the macro `$consumer`. A new stage needs one row here, in addition to its
/// field in `Investigation` and its event in `events.proto`.
macro_rules! stage_table {
    ($consumer:ident) => {
        $consumer! {
            Reproduction {
                part: reproduction, event: TestsGenerated = "tests.generated",
                name: "input", title: "Reproduce the crash", noun: "test generation",
                activity: "looking for an input that crashes it"
            }
            SpectraCollection {
                part: spectra_collection, event: SpectraCollected = "spectra.collected",
                name: "spectra", title: "Collect spectra", noun: "spectra collection",
                activity: "collecting line spectra"
            }
            Localization {
                part: localization, event: FaultLocalized = "fault.localized",
                name: "lines", title: "Rank lines", noun: "line ranking",
                activity: "ranking lines"
            }
            CommitRanking {
                part: commit_ranking, event: CommitsRanked = "commits.ranked",
                name: "commits", title: "Rank commits", noun: "commit ranking",
                activity: "ranking commits"
            }
            Verification {
                part: verification, event: VerificationFinished = "verification.finished",
                name: "proof", title: "Verify the culprit", noun: "verification",
                activity: "building commits and running the reproducer on them"
            }
            Cause {
                part: cause_localization, event: CauseLocalized = "cause.localized",
                name: "cause", title: "Find the cause in the commit", noun: "the ranking of the cause's lines",
                activity: "ranking lines with the cause"
            }
            Fix {
                part: fix_proposal, event: FixProposed = "fix.proposed",
                name: "fix", title: "Propose a fix", noun: "the search for a fix",
                activity: "trying patches"
            }
        }
    };
}
pub(crate) use stage_table;

macro_rules! define_stages {
    ($($stage:ident {
        part: $part:ident, event: $variant:ident = $event:literal,
        name: $name:literal, title: $title:literal, noun: $noun:literal, activity: $activity:literal
    })*) => {
        /// One stage of an investigation. Each stage fills in one field of [`Investigation`], its part, and
        /// sends one event. Earlier stages compare as less.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Stage {
            $(#[doc = concat!($title, ".")] $stage,)*
        }

        impl Stage {
            /// Every stage, in the order in which they run.
            pub const ALL: &[Self] = &[$(Self::$stage),*];

            /// The short name that the command line prints, such as `input`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$stage => $name,)* }
            }

            /// A heading, such as "Reproduce the crash".
            pub fn title(self) -> &'static str {
                match self { $(Self::$stage => $title,)* }
            }

            /// The name to use in a sentence, such as "test generation".
            pub fn noun(self) -> &'static str {
                match self { $(Self::$stage => $noun,)* }
            }

            /// What the stage does while it runs, such as "ranking lines".
            pub fn activity(self) -> &'static str {
                match self { $(Self::$stage => $activity,)* }
            }

            /// The noun and verb of the event that ends the stage, such as `tests.generated`.
            pub fn event(self) -> &'static str {
                match self { $(Self::$stage => $event,)* }
            }

            /// The stage that an event ends, if it ends one.
            pub fn ended_by(event: &Data) -> Option<Self> {
                match event {
                    $(Data::$variant(_) => Some(Self::$stage),)*
                    _ => None,
                }
            }

            /// Whether the investigation has this stage's part.
            pub fn has_part(self, investigation: &Investigation) -> bool {
                match self { $(Self::$stage => investigation.$part.is_some(),)* }
            }

            /// How the stage ended, or `None` if it has not ended.
            pub fn outcome(self, investigation: &Investigation) -> Option<&StageOutcome> {
                match self { $(Self::$stage => investigation.$part.as_ref()?.outcome.as_ref(),)* }
            }

            /// Replaces this stage's part of `to` with the part that `from` has.
            pub fn copy_part(self, from: &Investigation, to: &mut Investigation) {
                match self { $(Self::$stage => to.$part.clone_from(&from.$part),)* }
            }

            /// Removes this stage's part from the investigation.
            pub fn clear_part(self, investigation: &mut Investigation) {
                match self { $(Self::$stage => investigation.$part = None,)* }
            }
        }
    };
}
stage_table!(define_stages);

impl Stage {
    /// The stage whose event finishes an investigation.
    pub const LAST: Self = Self::ALL[Self::ALL.len() - 1];

    /// The stage that a running investigation waits for: the one after the latest that has reported.
    pub fn awaited_by(investigation: &Investigation) -> Self {
        let latest = Self::ALL.iter().rposition(|stage| stage.has_part(investigation));
        Self::ALL.get(latest.map_or(0, |index| index + 1)).copied().unwrap_or(Self::LAST)
    }
}

impl Investigation {
    /// Whether stages are running again because someone has labelled lines.
    pub fn is_revising(&self) -> bool {
        let has_ended = |stage: Stage| {
            self.timeline.iter().any(|it| it.revision == self.revision && it.event == stage.event())
        };
        // An investigation that an earlier release stored has no parts after verification.
        let last = if Stage::LAST.has_part(self) { Stage::LAST } else { Stage::Verification };
        self.revision > 1 && !has_ended(last)
    }

    /// The manifest that the reproducer was built with, or `None` if the build was discovered.
    #[doc(hidden)]
    pub fn replay_manifest(&self) -> Option<&Manifest> {
        self.build.as_ref()?.manifest.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::v1::{FaultLocalized, Localization};

    #[test]
    fn a_stage_connects_its_event_to_its_part() {
        let outcome = StageOutcome { summary: "3 lines".into(), ..StageOutcome::default() };
        let localization = Some(Localization { outcome: Some(outcome.clone()), ..Localization::default() });
        let reported = Investigation { localization, ..Investigation::default() };
        let event = Data::FaultLocalized(FaultLocalized { investigation: Some(reported.clone()) });
        let stage = Stage::ended_by(&event).unwrap();
        assert_eq!((stage.event(), event.investigation()), (event.noun_and_verb(), Some(&reported)));

        let mut stored = Investigation::default();
        assert_eq!(Stage::awaited_by(&stored), Stage::Reproduction);
        stage.copy_part(&reported, &mut stored);
        assert_eq!(
            (stage.outcome(&stored), Stage::awaited_by(&stored)),
            (Some(&outcome), Stage::CommitRanking)
        );
        stage.clear_part(&mut stored);
        assert_eq!(stored, Investigation::default());
    }
}
