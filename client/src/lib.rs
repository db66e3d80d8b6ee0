//! The client of an Inquest server. This crate is internal to Inquest.
//!
//! A [`Client`] holds a connection and a project. The modules implement the operations that take more than one call,
//! such as following an investigation or restoring a backup. Nothing here prints: long operations report to a
//! [`Progress`].

pub mod backup;
pub mod builds;
mod client;
mod credentials;
pub mod erasure;
mod error;
pub mod investigations;
pub mod json;
mod progress;
pub mod services;
pub mod setup;
pub mod symbols;
mod toml_text;

pub use client::{Client, DEFAULT_PROJECT, all_pages};
pub use credentials::{Credentials, DEFAULT_GRPC, address_and_token, data_directory};
pub use error::{UsageError, explain};
pub use progress::Progress;
pub use toml_text::parse_toml;
