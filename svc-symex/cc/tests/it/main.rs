//! Builds small programs with the real `inquest-cc` and clang, and runs them through the runner.

mod build_systems;
mod builds;
mod closed_boxes;
mod coverage;
mod crashes;
mod fuzz_targets;
mod layout;
mod libraries;
mod project;
mod rewinding;
mod tracing;
