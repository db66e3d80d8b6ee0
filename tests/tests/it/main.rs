//! End-to-end tests of the built binaries.

mod access;
mod alerts;
mod bad_revision;
mod buckets;
mod builds;
mod chain;
mod collect;
mod commits;
mod console;
mod dumps;
mod generation;
mod ingest;
mod investigate;
mod localize;
mod operations;
mod own_test;
mod provenance;
mod release;
mod remotes;
mod reports;
mod run;
mod snapshots;
mod subject;
mod toolchains;
mod triage;
mod verdicts;
