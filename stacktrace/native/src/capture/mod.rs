//! Converts a Linux core file or a stopped process to a minidump. This lets one unwinder handle all of them, and
//! shrinks a core file of gigabytes to kilobytes.

pub(crate) mod core;
mod cpu;
mod live;
mod memory;
mod modules;
mod process;
mod thread;
mod write;

pub use cpu::Cpu;
pub use live::Stopped;
pub use process::Reason;
pub use thread::Thread;
pub(crate) use write::{HANG_CODE, append_stream};
