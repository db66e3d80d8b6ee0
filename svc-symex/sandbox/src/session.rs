//! The processes of one sandbox, seen from outside. They are the members of the supervisor's session.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::scratch::space_taken;
use crate::sys::{self, Pid};

/// How many times to look for processes that were forked while others were being killed.
const MAX_KILL_ROUNDS: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Session {
    pub(crate) supervisor: Pid,
    pub(crate) program: Pid,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub(crate) threads: u64,
    pub(crate) resident_bytes: u64,
}

impl Session {
    pub(crate) fn contains(self, pid: Pid) -> bool {
        pid != self.supervisor && sys::session_of(pid) == Some(self.supervisor)
    }

    /// Lists the session's processes, at a cost that does not depend on the host's other processes. A process that
    /// changes its parent during the call may be missed until the next call.
    pub(crate) fn members(self) -> Vec<Pid> {
        // The supervisor adopts orphans, so all members descend from it. Some kernels do not list children.
        let Ok(list) = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.supervisor)) else {
            return self.scan_all_processes();
        };
        let (mut pending, mut members) = (Vec::from_iter(ids_in(&list)), HashSet::new());
        while let Some(pid) = pending.pop() {
            if self.contains(pid) && members.insert(pid) {
                read_thread_files(pid, "children").for_each(|list| pending.extend(ids_in(&list)));
            }
        }
        members.into_iter().collect()
    }

    fn scan_all_processes(self) -> Vec<Pid> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        pids.filter(|&pid| self.contains(pid)).collect()
    }

    /// Kills every member but the program. Returns false if they multiply faster than they die.
    pub(crate) fn kill_descendants(self) -> bool {
        let mut handled = HashSet::from([self.program]);
        (0..MAX_KILL_ROUNDS).any(|_| {
            let fresh: Vec<_> =
                self.scan_all_processes().into_iter().filter(|&pid| handled.insert(pid)).collect();
            fresh.iter().copied().for_each(sys::kill);
            fresh.is_empty()
        })
    }
}

/// The threads and memory of a process. They are zero if it has exited.
pub(crate) fn usage(pid: Pid) -> Usage {
    let status = read(pid, "status");
    let own = field(&status, "RssAnon:") + field(&status, "RssShmem:") + field(&status, "VmSwap:");
    let mut usage = Usage { threads: field(&status, "Threads:"), resident_bytes: own * 1024 };
    if own == 0 && usage.threads > 1 {
        // The main thread has exited, so only the other threads report the memory.
        let statuses = read_thread_files(pid, "status");
        usage.resident_bytes = statuses.map(|status| field(&status, "RssAnon:") * 1024).max().unwrap_or(0);
    }
    usage
}

/// A process's memory with each shared page divided among its users. This is slower to measure than [`usage`].
pub(crate) fn proportional_bytes(pid: Pid) -> Option<u64> {
    let rollup = read(pid, "smaps_rollup");
    let kibibytes = field(&rollup, "Pss_Anon:") + field(&rollup, "Pss_Shmem:") + field(&rollup, "SwapPss:");
    (kibibytes > 0).then_some(kibibytes * 1024)
}

/// The size of the deleted files that the members still hold open, which a directory walk cannot find.
pub(crate) fn deleted_file_bytes(members: &[Pid], device: u64) -> u64 {
    let mut seen = HashSet::new();
    let fds =
        members.iter().filter_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).ok()).flatten().flatten();
    fds.filter_map(|fd| fs::metadata(fd.path()).ok())
        .filter(|file| file.dev() == device && file.nlink() == 0 && seen.insert(file.ino()))
        .map(|file| space_taken(&file))
        .sum()
}

/// The text of this file for each of a process's threads.
fn read_thread_files(pid: Pid, file: &str) -> impl Iterator<Item = String> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    threads.map(move |thread| read(pid, &format!("task/{}/{file}", thread.file_name().display())))
}

fn ids_in(list: &str) -> impl Iterator<Item = Pid> {
    list.split_whitespace().filter_map(|id| id.parse().ok())
}

/// Reads a file in `/proc/PID`. The decoding is lossy, because a process's name may be any bytes.
fn read(pid: Pid, file: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()).into_owned()
}

fn field(text: &str, name: &str) -> u64 {
    text.lines()
        .find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
        .unwrap_or(0)
}
