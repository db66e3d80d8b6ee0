//! Builds small programs with the real `inquest-cc` and clang, and runs them through the runner.

mod closed_boxes;
mod coverage;
mod crashes;
mod project;
mod tracing;
