//! Spectrum-based fault localization. This crate is internal to Inquest, and does not depend on gRPC, the bus or the
//! store.
//!
//! [`Spectra`] holds which test covers which element, and a [`Formula`] scores the elements. A [`Session`] ranks them,
//! and ranks them again after each of the user's labels, either with a log-linear model (`model`) or by TALK's rules
//! (`talk`). For a crash, [`crash_evidence`] adds features from its stack, source, values and cause to the model. If no
//! test reproduces the crash, [`spectra_with_crash_run`] and [`spectra_of_stack`] turn its stack into a failing run.

mod change;
mod checkout;
mod counts;
mod crash;
mod formula;
mod grain;
mod label;
mod location;
mod model;
mod order;
mod read;
mod session;
mod spectra;
mod talk;
mod talk_rules;

pub use change::Change;
pub use checkout::Checkout;
pub use counts::Counts;
pub use crash::{
    CRASH_FEATURE_NAMES, CRASH_WEIGHTS, CauseLine, CrashFeatures, Evidence, Sources, Stack, crash_evidence,
    spectra_of_stack, spectra_with_crash_run, with_cause,
};
pub use formula::{Formula, UnknownFormula};
pub use grain::Grain;
pub use label::{Label, LabelKind};
pub use location::Location;
pub use model::{FEATURE_NAMES, Features, WEIGHTS, features};
pub use read::{Coverage, LoadedSpectra, ReadError, read_spectra};
pub use session::{LabelError, Method, Row, Session};
pub use spectra::{
    Group, MAX_ELEMENTS, MAX_TESTS, Spectra, SpectraBuilder, SpectraError, Test, ValueDifference,
};
pub use talk_rules::Rules;
