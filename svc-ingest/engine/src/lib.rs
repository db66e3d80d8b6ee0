//! Reads what Sentry's SDKs, Crashpad and Breakpad send, and scrubs reports. This crate is internal to Inquest.
//!
//! Every reader takes untrusted bytes and returns a [`Failure`] or a [`ReadError`]. No reader does I/O.

mod dump;
pub mod encoding;
mod error;
mod failure;
mod json;
pub mod limits;
pub mod multipart;
pub mod scrub;
pub mod sentry;
mod text;
mod tree;
pub mod upload;

pub use error::ReadError;
pub use failure::{Content, DROPPED_ATTACHMENT, Discarded, Failure, File, ParsedRequest, Skipped};
pub use json::repaired as repaired_json;
pub use text::traces_of;
