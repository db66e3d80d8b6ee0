//! Spectrum-based fault localization. This crate is internal to Inquest, and knows nothing of
//! gRPC, the bus or the store.
//!
//! [`Spectra`] holds which test covers which element, and a [`Formula`] scores the elements.
//! [`Talk`] lists them, and lists them again after each of the user's labels. For a crash,
//! [`weigh_crash`] adds the evidence of its stack and source, and [`rank_stack`] does without tests.

mod crash;
mod formula;
mod order;
mod read;
mod spectra;
mod talk;

pub use crash::{Evidence, Place, Sources, Stack, StackRanking, rank_stack, weigh_crash};
pub use formula::{Counts, Formula, UnknownFormula};
pub use read::{ReadError, read_spectra};
pub use spectra::{Group, MAX_ELEMENTS, MAX_TESTS, Spectra, SpectraBuilder, SpectraError, Test};
pub use talk::{Change, Label, LabelError, Row, Rules, Talk, Verdict};
