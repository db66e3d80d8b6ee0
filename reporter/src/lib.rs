//! The reporting side of Inquest, which runs on the machine where a program fails. This crate is internal to Inquest.
//!
//! The [`supervisor`] runs a program and captures its crashes and hangs. A [`Reporter`] sends a report in two phases:
//! first its crash key (`Label` in the API), and then whatever the server requests and [`Sharing`] allows. [`deliver`]
//! stores a report on disk before sending it, so that it remains among the [`unsent`] reports if no server accepts it.

mod client;
mod crash_key;
mod delivery;
mod sharing;
pub mod supervisor;
pub mod unsent;

pub use client::{Reporter, SendError, Sent, submit};
pub use delivery::{Delivery, DeliveryError, deliver};
pub use sharing::Sharing;
