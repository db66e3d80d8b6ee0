//! Records what instrumented code does, and runs generated tests on request.
//!
//! It is compiled with the project's own compiler, as the crate `inquest_probe`, and uses nothing newer than Rust 1.71.

mod literals;
mod record;
mod serve;
mod threads;

pub use literals::{bytes, number, text};
pub use record::{compare, hit};
pub use serve::{lingers, serve, WithoutMetrics};
