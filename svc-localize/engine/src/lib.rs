//! Spectrum-based fault localization. This crate is internal to Inquest, and knows nothing of
//! gRPC, the bus or the store.
//!
//! [`Spectra`] holds which test covers which element, and a [`Formula`] scores the elements. A
//! [`Session`] lists them, and lists them again after each of the user's labels: by their odds (`odds`),
//! or by TALK's rules (`talk`). For a crash, [`weigh_crash`] adds the clues of its stack, source, values and
//! cause to the odds. Where no test shows the crash, [`stand_in`] and [`spectra_of_stack`] make its stack a failing run.

mod change;
mod checkout;
mod crash;
mod formula;
mod grain;
mod odds;
mod order;
mod place;
mod read;
mod session;
mod spectra;
mod talk;

pub use change::Change;
pub use checkout::Checkout;
pub use crash::{
    CRASH_CLUE_NAMES, CRASH_WEIGHTS, CauseLine, CrashClues, Evidence, Sources, Stack, spectra_of_stack,
    stand_in, weigh_crash, with_cause,
};
pub use formula::{Counts, Formula, UnknownFormula};
pub use grain::Grain;
pub use odds::{CLUE_NAMES, Clues, WEIGHTS, clues};
pub use place::Place;
pub use read::{Coverage, ReadError, Reading, read_spectra};
pub use session::{Label, LabelError, Method, Row, Session, Verdict};
pub use spectra::{
    Group, MAX_ELEMENTS, MAX_TESTS, Spectra, SpectraBuilder, SpectraError, Test, ValueDifference,
};
pub use talk::Rules;
