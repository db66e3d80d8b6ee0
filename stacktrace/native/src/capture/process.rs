//! A captured Linux process: its threads, memory mappings and memory.

use std::{borrow::Cow, ops::Range};

use super::{cpu::Cpu, thread::Thread};
use crate::bytes;

pub(super) const PAGE_BYTES: u64 = 4096;

/// Why a process was captured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Signal {
        thread: u32,
        number: i32,
        code: i32,
        address: u64,
    },
    /// The process made no progress, or a dump was requested.
    Hang {
        thread: u32,
    },
}

impl Reason {
    pub fn thread(self) -> u32 {
        let (Self::Signal { thread, .. } | Self::Hang { thread }) = self;
        thread
    }
}

#[derive(Clone, Debug)]
pub(super) struct Mapping {
    pub(super) range: Range<u64>,
    /// The ELF segment flags: a combination of `READ`, `WRITE` and `EXECUTE`.
    pub(super) flags: u32,
    pub(super) file_offset: u64,
    /// The path of the mapped file. Empty for an anonymous mapping.
    pub(super) path: String,
}

impl Mapping {
    pub(super) const READ: u32 = 4;
    pub(super) const WRITE: u32 = 2;
    pub(super) const EXECUTE: u32 = 1;

    pub(super) fn allows(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }
}

pub(super) trait Memory {
    /// Reads up to `length` bytes at `address`. The result is shorter if the rest is unreadable.
    fn read(&self, address: u64, length: u64) -> Cow<'_, [u8]>;
}

/// A contiguous part of a process's memory.
pub(super) struct MemoryBlock<'a> {
    pub(super) address: u64,
    pub(super) bytes: Cow<'a, [u8]>,
}

pub(crate) struct Process<'a> {
    pub(super) cpu: Cpu,
    /// The executable's name, used if no mapping has its path.
    pub(super) name: String,
    pub(super) threads: Vec<Thread>,
    pub(super) reason: Reason,
    /// The mappings, sorted by address.
    pub(super) mappings: Vec<Mapping>,
    pub(super) auxiliary_vector: Vec<u8>,
    pub(super) memory: Box<dyn Memory + 'a>,
    pub(super) machine: Machine,
}

/// Information about the machine. It is empty for a core file.
#[derive(Default)]
pub(super) struct Machine {
    /// The time of the capture, in seconds since 1970.
    pub(super) time: u32,
    pub(super) kernel: String,
    pub(super) cpu_count: u8,
    /// The first processor's part of `/proc/cpuinfo`.
    pub(super) cpu_info: String,
    pub(super) os_release: String,
}

impl Process<'_> {
    /// Looks up a key in the auxiliary vector.
    pub(super) fn auxiliary(&self, key: u64) -> Option<u64> {
        let mut words = bytes::words(&self.auxiliary_vector).take(256);
        std::iter::from_fn(|| words.next().zip(words.next()))
            .find(|entry| entry.0 == key)
            .map(|entry| entry.1)
    }
}
