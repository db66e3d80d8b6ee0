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
    /// It made no progress, or somebody asked.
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
    /// As ELF has them: 4 to read, 2 to write, 1 to execute.
    pub(super) flags: u32,
    pub(super) file_offset: u64,
    /// Empty unless a file is mapped.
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
    /// The bytes from `address` on, which are fewer than `length` where the rest cannot be read.
    fn read(&self, address: u64, length: u64) -> Cow<'_, [u8]>;
}

/// A part of a process's memory.
pub(super) struct MemoryBlock<'a> {
    pub(super) address: u64,
    pub(super) bytes: Cow<'a, [u8]>,
}

pub(crate) struct Process<'a> {
    pub(super) cpu: Cpu,
    /// The executable's name, for when no mapping gives it.
    pub(super) name: String,
    pub(super) threads: Vec<Thread>,
    pub(super) reason: Reason,
    /// In the order of their addresses.
    pub(super) mappings: Vec<Mapping>,
    pub(super) auxiliary_vector: Vec<u8>,
    pub(super) memory: Box<dyn Memory + 'a>,
    pub(super) machine: Machine,
}

/// What is known of the machine. A core file says nothing of it.
#[derive(Default)]
pub(super) struct Machine {
    /// Seconds since 1970.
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
