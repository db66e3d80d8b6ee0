//! Inquest's public contract: the messages and gRPC clients of package `inquest.v1`, resource
//! names, and the form that events take on NATS.

pub mod events;
#[cfg(feature = "internal")]
#[doc(hidden)]
pub mod internal;
pub mod names;
mod notifications;
pub mod stages;
mod test_command;
pub mod time;

pub use pbjson_types::{Duration, Empty, FieldMask, Timestamp};

/// Package `inquest.v1`. Its messages serialize to protobuf's JSON form.
#[allow(clippy::all, unreachable_pub)]
pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/inquest.v1.rs"));
    include!(concat!(env!("OUT_DIR"), "/inquest.v1.serde.rs"));
}

/// The encoded `FileDescriptorSet` of all packages, with comments.
pub const FILE_DESCRIPTOR_SET: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
