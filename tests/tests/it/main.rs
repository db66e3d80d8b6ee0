//! End-to-end tests of the built binaries.

mod localize;
mod generation;
mod buckets;
mod commits;
mod access;
mod chain;
mod investigate;
mod reports;
mod subject;
