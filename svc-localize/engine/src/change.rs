//! Explains how a label changed the ranking.

use crate::talk_rules::FOCUS_FACTOR;
use crate::{Label, Spectra};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Change {
    Cleared {
        element: u32,
    },
    FaultFound {
        element: u32,
        unexplained_tests: usize,
    },
    SuspicionPassed {
        symptom: u32,
        cause: u32,
        before: f64,
        after: f64,
    },
    Focused {
        test: u32,
        remaining: u32,
    },
    /// The scores were updated. `before` and `after` are the chance that all unexplained failing tests cover the next
    /// fault.
    Rescored {
        tests: usize,
        before: f64,
        after: f64,
    },
    Undone {
        label: Label,
    },
}

impl Change {
    /// The change as a sentence for the user.
    pub fn describe(&self, spectra: &Spectra) -> String {
        match *self {
            Self::Cleared { element } => format!("{} is clean and leaves the list.", spectra.name(element)),
            Self::FaultFound { element, unexplained_tests: 0 } => {
                format!(
                    "{} is faulty, and every failing test covers a fault that was found.",
                    spectra.name(element)
                )
            }
            Self::FaultFound { element, unexplained_tests } => format!(
                "{} is faulty. Failing tests that cover no found fault: {unexplained_tests} of {}.",
                spectra.name(element),
                spectra.failing_tests().len()
            ),
            Self::SuspicionPassed { symptom, cause, before, after } => format!(
                "{} is the likeliest cause of the failures that reach {}; its score goes from {before:.3} to \
                 {after:.3}.",
                spectra.name(cause),
                spectra.name(symptom)
            ),
            Self::Focused { remaining, .. } => format!(
                "One failing test has only {remaining} left to check, so their scores are multiplied by {FOCUS_FACTOR}."
            ),
            Self::Rescored { tests: 1, .. } => "The ranking is based on one failing test.".to_owned(),
            Self::Rescored { tests, before, after } => format!(
                "The ranking is based on {tests} failing tests. The chance that they all cover the next fault goes from \
                 {:.0}% to {:.0}%.",
                100.0 * before,
                100.0 * after
            ),
            Self::Undone { label } => {
                format!("{} is no longer labelled {}.", spectra.name(label.element), label.kind.name())
            }
        }
    }
}
