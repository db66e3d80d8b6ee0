//! A Linux process, from a core file or stopped under a tracer, written as a minidump. So one unwinder
//! serves them all, and a core of gigabytes travels as kilobytes.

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
