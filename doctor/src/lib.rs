//! The checks of `inquest doctor`. This crate is internal to Inquest.
//!
//! Each function examines one part of an installation, and returns a [`Check`] for everything that it looked at.

mod check;
mod machine;
mod project;
mod server;

pub use check::Check;
pub use machine::{data_directory, runtimes, tools};
pub use project::project;
pub use server::{damage, nats, server};
