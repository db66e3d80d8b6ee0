//! What Inquest's own services share. It is no part of the contract.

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

pub use erasure::{Reach, Target};
pub use image::{Image, ImageRegistry};
pub use jobs::run_job;
pub use methods::{Method, methods};
pub use snapshots::restore_snapshot;

/// Package `inquest.internal.v1`.
#[allow(clippy::all)]
pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/inquest.internal.v1.rs"));
}
