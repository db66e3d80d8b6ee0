//! Combines the five services and the console into a server process. This crate is internal to Inquest.
//!
//! - [`start`] runs any set of services, as `inquest serve` does.
//! - [`standalone`] runs all of them and saves the credentials, as `inquest up` does.
//! - [`with_private_server`] runs them for the duration of one command, as `inquest investigate` does.
//! - [`process`] handles signals and restarts.

mod config;
mod private;
pub mod process;
mod sandbox_access;
pub mod standalone;
mod start;

pub use config::{AllServices, Service, SymexConfig};
pub use private::with_private_server;
pub use sandbox_access::SandboxAccess;
pub use start::{default_project, start};
