//! The groups of options that several commands share, and their conversion to the libraries' settings.

mod bucket_filter;
mod connection;
mod generation;
mod inputs;
mod kubernetes;
mod nats;
mod outbound;
mod process;
mod program;
mod ranking;
mod repository;
mod retention;
mod sandbox;
mod services;
mod sharing;
mod symbols;
mod tls;
mod user_test;
pub(crate) mod values;

pub(crate) use bucket_filter::BucketFilterArgs;
pub(crate) use connection::ServerArgs;
pub(crate) use generation::{EngineArgs, ShapeArgs};
pub(crate) use inputs::InputArgs;
pub(crate) use nats::NatsArgs;
pub(crate) use process::ProcessArgs;
pub(crate) use program::{ProgramArgs, RunArgs};
pub(crate) use ranking::{RankingArgs, SourceArgs};
pub(crate) use repository::RepositoryArgs;
pub(crate) use sandbox::{ReadOnlyArgs, SandboxArgs};
pub(crate) use services::{AllServicesArgs, ServiceArgs};
pub(crate) use sharing::SharingArgs;
pub(crate) use symbols::SymbolArgs;
pub(crate) use user_test::UserTestArgs;
