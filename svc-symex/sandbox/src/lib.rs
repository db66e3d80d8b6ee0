//! The sandbox for builds and runs of users' code. This crate is internal to Inquest.
//!
//! A [`Command`] starts two processes. The *supervisor* leads a new session, starts the *program*, and kills everything
//! inside when the program ends or the caller exits. `plan` prepares the data for both processes, because the code in
//! `inside` runs between fork and exec, where it must not allocate.
//!
//! Both [`Backend`]s show the same files (`view`), run as the same user (`identity`) and refuse the same system calls
//! (`filter`). A `watchdog` thread in the caller enforces the limits that the kernel cannot enforce without privileges.
//! With Landlock, a `broker` thread handles the few calls that Landlock cannot check.

mod backend;
mod broker;
mod capture;
mod child;
mod command;
mod control;
mod detect;
mod error;
mod filter;
mod handshake;
mod identity;
mod inside;
mod limits;
mod network;
mod plan;
mod run;
mod scratch;
mod session;
mod sys;
mod view;
mod watchdog;

pub use backend::Backend;
pub use capture::Output;
pub use child::Child;
pub use command::Command;
pub use error::Error;
pub use limits::{Exit, Limit, Limits};
pub use scratch::empty_directory;
pub use view::{SYSTEM_PATHS, entries_except};

/// The options that AddressSanitizer needs in the sandbox. Leak detection needs `ptrace`, which the sandbox refuses.
/// The ODR check is off because a program may contain a second copy of a library that it also loads.
pub const ASAN_OPTIONS: &str = "detect_leaks=0:detect_odr_violation=0";
