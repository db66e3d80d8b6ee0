//! What every service stands on: the bus, the store, blobs, access control, server start-up and
//! telemetry. It knows nothing about debugging. This crate is internal to Inquest.

mod access;
mod api;
mod archive;
mod backoff;
mod blobs;
mod blocking;
mod bus;
mod connection;
mod consume;
mod error;
mod folder;
pub mod ids;
mod nats;
mod outbox;
mod paging;
mod platform;
mod registry;
mod server;
mod store;
mod tasks;
pub mod telemetry;
pub mod testing;
#[cfg(test)]
mod tests;

pub use access::{Access, Caller, Role, TokenRecord};
pub use archive::{Archive, Place};
pub use blobs::{Blobs, MAX_BLOB_BYTES};
pub use blocking::{blocking, lock};
pub use bus::Appended;
pub use connection::{Connection, connect};
pub use consume::{Cause, Group};
pub use error::{Error, RETRY_AFTER, Result, ResultStream, failed_precondition, invalid_field, not_found};
pub use folder::write_atomically;
pub use paging::Page;
pub use platform::Platform;
pub use registry::Registry;
pub use server::{Running, Server, ServerConfig, bearer};
pub use store::{Key, Store, Txn};
pub use tasks::{Backlog, Task, TaskQueue};
pub use tokio_util::sync::CancellationToken;
