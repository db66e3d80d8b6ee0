//! Messages and helpers that Inquest's own services share. They are not part of the public contract.

mod attachment;
mod context;
mod erasure;
mod image;
mod jobs;
mod matching;
mod methods;
mod outcome;
mod report;
mod snapshots;
mod trace;
mod verification;

pub use erasure::{ErasureScope, Target};
pub use image::{Image, ImageRegistry};
pub use jobs::run_job;
pub use methods::{Method, methods};
pub use snapshots::restore_snapshot;

/// Package `inquest.internal.v1`.
#[allow(clippy::all)]
pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/inquest.internal.v1.rs"));
}
