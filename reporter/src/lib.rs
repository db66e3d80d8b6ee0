//! The reporting side of Inquest, which runs on the machine where a program fails. This crate is internal to
//! Inquest.
//!
//! The [`supervisor`] runs a program and captures its crashes and hangs. A [`Reporter`] sends a report in two
//! phases: first its label, then whatever the server asks for and [`Sharing`] allows. [`deliver`] stores a report
//! on disk before sending it, so that it stays among the [`unsent`] reports if no server takes it.

mod client;
mod delivery;
mod label;
mod sharing;
pub mod supervisor;
pub mod unsent;

pub use client::{Reporter, SendError, Sent, submit};
pub use delivery::{Delivery, DeliveryError, deliver};
pub use sharing::Sharing;
