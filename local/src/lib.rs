//! The workflows that run on a developer's machine. This crate is internal to Inquest.
//!
//! Most of them need no server: [`investigate`], [`check_fix`], [`analyze`], [`explore`], [`replay`], [`export`],
//! [`suspects`] and [`init`]. The others move local files to or from a server: [`send`], [`jobs`] and [`inputs`].
//! Nothing here prints. Results are returned, and progress and warnings go to an [`inquest_client::Progress`].

pub mod analyze;
pub mod cache;
pub mod check_fix;
pub mod commit_index;
pub mod dumps;
pub mod explore;
pub mod export;
mod failures;
pub mod files;
pub mod generated_reports;
pub mod init;
pub mod inputs;
pub mod investigate;
pub mod jobs;
mod local_jobs;
pub mod private_server;
pub mod program;
pub mod record;
pub mod replay;
mod report_files;
pub mod repository;
pub mod saved;
mod script_test;
pub mod send;
pub mod supervised;
pub mod suspects;
pub mod symbolizer;
pub mod user_test;
