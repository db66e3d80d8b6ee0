//! The gRPC services.

mod access;
mod bucket_details;
mod buckets;
mod investigations;
mod limits;
mod routing;
mod rules;
mod statistics;
mod triage;

pub(crate) use routing::declare_routing;
