//! The infrastructure that all services share: the bus, the store, blobs, access control, replicas, backups, server
//! startup and telemetry. It knows nothing about debugging. This crate is internal to Inquest.

mod access;
mod api;
mod archive;
mod backoff;
mod backup;
mod blobs;
mod blocking;
mod bus;
mod connection;
mod consume;
mod damage;
mod directory;
mod erasure;
mod error;
mod frame;
mod hosting;
pub mod ids;
mod installation;
mod memos;
pub mod metrics;
mod nats;
pub mod outbound;
mod outbox;
mod paging;
mod peers;
mod platform;
mod projects;
mod rate_limiter;
mod recent_ids;
mod registry;
mod replica;
mod secret_cipher;
mod server;
mod shared;
mod store;
mod tasks;
pub mod telemetry;
pub mod testing;
#[cfg(test)]
mod tests;
mod tls;
mod value_file;

pub use access::{Access, Caller, Role, TokenRecord, WRONG_PROJECT};
pub use archive::{Archive, ArchivePosition};
pub use backup::{BackupSummary, check_backup};
pub use blobs::{Blobs, MAX_BLOB_BYTES};
pub use blocking::{blocking, lock};
pub use bus::Appended;
pub use connection::{Connection, connect, connect_with};
pub use consume::{Group, TracingContext};
pub use damage::DamageLog;
pub use directory::{free_bytes, write_atomically};
pub use erasure::{Eraser, ErasureTxn, Erasures, blob_names};
pub use error::{Error, RETRY_AFTER, Result, ResultStream, failed_precondition, invalid_field, not_found};
pub use memos::Memos;
pub use nats::NatsConfig;
pub use paging::{Page, newest_first};
pub use platform::Platform;
pub use projects::{Projects, USER_KEYS};
pub use rate_limiter::{Rate, RateLimiter};
pub use recent_ids::RecentIds;
pub use registry::Registry;
pub use replica::Replica;
pub use secret_cipher::SecretCipher;
pub use server::{
    CallGuard, ClientAddress, ConnectionLimits, FanOut, Listing, Routing, Running, Server, ServerConfig,
    ShutdownReason, SlowBody, bearer,
};
pub use store::{Engine, Key, Store, Txn};
pub use tasks::{Backlog, Task, TaskQueue};
pub use tls::Tls;
pub use tokio_util::sync::CancellationToken;
