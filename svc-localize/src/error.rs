//! The service's errors, and the gRPC status of each.

use inquest_localize_engine::{LabelError, SpectraError};
use inquest_platform::{failed_precondition, invalid_field};
use tonic::Status;

use crate::limits::MAX_LABELS;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Spectra(#[from] SpectraError),
    #[error(transparent)]
    Label(#[from] LabelError),
    #[error("the spectra have no element named {0:?}")]
    UnknownElement(String),
    #[error("the label of {0:?} is neither clean nor faulty")]
    NoJudgement(String),
    #[error("you have given no label to undo")]
    NothingToUndo,
    #[error("a session holds at most {MAX_LABELS} labels")]
    TooManyLabels,
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        match error {
            Error::Spectra(SpectraError::NoFailingTest { .. }) => {
                failed_precondition("NO_FAILING_TEST", error)
            }
            Error::Spectra(SpectraError::UnknownLocations(_)) => failed_precondition("GRAIN_UNKNOWN", error),
            Error::Spectra(_) => invalid_field("part", error),
            Error::UnknownElement(_) | Error::Label(LabelError::UnknownElement(_)) => {
                invalid_field("element", error)
            }
            Error::NoJudgement(_) => invalid_field("judgement", error),
            Error::Label(LabelError::Contradicts { .. }) => failed_precondition("CONTRADICTING_LABEL", error),
            Error::NothingToUndo | Error::Label(LabelError::NotLabelled { .. }) => {
                failed_precondition("NOT_LABELLED", error)
            }
            Error::TooManyLabels => failed_precondition("TOO_MANY_LABELS", error),
        }
    }
}
