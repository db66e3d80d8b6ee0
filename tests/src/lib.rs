//! Helpers for end-to-end tests, which run the built `inquest` as a user would. They panic on errors, to fail the test.

mod command;
mod http;
mod repository;
mod server;

pub use command::{Call, CallOutput, faketime_library, files_containing, in_repository, inquest, tool};
pub use http::{HttpResponse, Listener, Received, curl, free_address};
pub use repository::Repo;
pub use server::{NATS_PASSWORD, Process, Server, as_nats_user, eventually};
