//! Tests the service over gRPC, with the real compiler wrapper, sandbox and engine.

mod api;
mod builds;
mod fixture;
mod runs;
mod stage;
