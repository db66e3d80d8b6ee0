//! Tests of the service on the embedded bus, with real git repositories.

mod api;
mod harness;
mod manifest;
mod stage;
mod symex;
