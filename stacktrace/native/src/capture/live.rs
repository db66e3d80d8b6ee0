//! Captures a process that its tracer has stopped, by reading `/proc`.

use std::{
    borrow::Cow,
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    time::SystemTime,
};

use super::{
    Cpu,
    process::{Machine, Mapping, Memory, Process, Reason},
    thread::Thread,
};
use crate::MAX_THREADS;

/// A process whose threads are all stopped. Reading it requires permission to trace it.
pub struct Stopped(Process<'static>);

impl Stopped {
    /// Opens a stopped process. The caller supplies the threads' registers, which `/proc` does not provide.
    pub fn new(cpu: Cpu, mut threads: Vec<Thread>, reason: Reason) -> io::Result<Self> {
        // Use the reported thread's directory, because the main thread's is empty if that thread has exited.
        let path = |name: &str| format!("/proc/{}/{name}", reason.thread());
        threads.sort_by_key(|thread| (thread.id != reason.thread(), thread.id));
        threads.truncate(MAX_THREADS);
        Ok(Self(Process {
            cpu,
            name: text(&path("comm")).trim_end().to_owned(),
            threads,
            reason,
            mappings: String::from_utf8_lossy(&fs::read(path("maps"))?).lines().filter_map(mapping).collect(),
            auxiliary_vector: fs::read(path("auxv"))?,
            memory: Box::new(File::open(path("mem"))?),
            machine: machine(),
        }))
    }

    /// Writes a minidump with the stacks, but without the heap, the arguments and the environment.
    pub fn minidump(&self) -> Vec<u8> {
        self.0.minidump()
    }

    /// Writes a minidump that also has writable memory, smallest mappings first, up to about `max_bytes`.
    pub fn full_minidump(&self, max_bytes: u32) -> Vec<u8> {
        self.0.full_minidump(max_bytes.into())
    }
}

/// Reads a line such as `7f00-7f10 r-xp 00001000 fe:00 42    /lib/my library.so`.
fn mapping(line: &str) -> Option<Mapping> {
    let [range, access, offset, _, _, rest] = line.splitn(6, ' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let number = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = range.split_once('-')?;
    let flags = [('r', Mapping::READ), ('w', Mapping::WRITE), ('x', Mapping::EXECUTE)];
    Some(Mapping {
        range: number(start)?..number(end)?,
        flags: flags.iter().filter(|(letter, _)| access.contains(*letter)).map(|(_, flag)| flag).sum(),
        file_offset: number(offset)?,
        path: Some(rest.trim_start()).filter(|path| path.starts_with('/')).unwrap_or_default().to_owned(),
    })
}

fn machine() -> Machine {
    let cpu_info = text("/proc/cpuinfo");
    let count = cpu_info.lines().filter(|line| line.starts_with("processor")).count();
    Machine {
        time: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs() as u32),
        kernel: text("/proc/sys/kernel/osrelease").trim_end().to_owned(),
        cpu_count: u8::try_from(count).unwrap_or(u8::MAX),
        cpu_info: cpu_info.split("\n\n").next().unwrap_or_default().to_owned(),
        os_release: text("/etc/os-release"),
    }
}

fn text(path: &str) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

impl Memory for File {
    fn read(&self, address: u64, length: u64) -> Cow<'_, [u8]> {
        let mut bytes = vec![0; length as usize];
        let mut filled = 0;
        while let Ok(count @ 1..) = self.read_at(&mut bytes[filled..], address.saturating_add(filled as u64))
        {
            filled += count;
        }
        bytes.truncate(filled);
        Cow::Owned(bytes)
    }
}
