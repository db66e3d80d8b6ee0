//! Internal to Inquest: the sandbox for builds and runs of users' code.
//!
//! A [`Command`] starts two processes. The *supervisor* leads a new session, starts the *program*, and kills
//! everything inside when the program ends or the caller goes away. Both are prepared by `plan`, because the
//! code in `inside` runs between fork and exec, where it may not allocate.
//!
//! Both [`Backend`]s show the same files (`view`), run under the same user (`identity`) and refuse the same
//! system calls (`filter`). A `watchdog` thread of the caller enforces the caps that the kernel has no
//! unprivileged means for. With Landlock, a `broker` thread answers the few calls that Landlock cannot judge.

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
pub use view::SYSTEM_PATHS;

/// What AddressSanitizer needs in here. The sandbox refuses the tracing that its search for leaks does, and a
/// program may hold a second copy of a library that it also loads.
pub const ASAN_OPTIONS: &str = "detect_leaks=0:detect_odr_violation=0";
