//! Builds small programs with the real `inquest-cc` and clang, and runs them through the runner.

mod builds;
mod closed_boxes;
mod coverage;
mod crashes;
mod layout;
mod project;
mod rewinding;
mod tracing;
