//! Reads information about a process from `/proc` and from its executable.

use std::{
    collections::HashMap,
    env,
    ffi::{OsStr, c_int},
    fs::{self, File},
    io::Read,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use memchr::memmem;

use super::system::Pid;

/// How much of an executable is searched. Its notes and imported names are within this prefix.
const HEAD_BYTES: u64 = 2 << 20;
/// The set-user-id and set-group-id bits of a file's mode.
const SET_ID: u32 = 0o6000;

/// Reads `/proc/THREAD/FILE`. The result is empty if the thread is gone.
pub(super) fn read(thread: Pid, file: &str) -> String {
    let bytes = fs::read(format!("/proc/{thread}/{file}")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).trim_end().to_owned()
}

/// The contents of a thread's `status` file.
pub(super) struct Status(String);

impl Status {
    pub(super) fn of(thread: Pid) -> Self {
        Self(read(thread, "status"))
    }

    pub(super) fn process(&self) -> Option<Pid> {
        self.field("Tgid")?.parse().ok()
    }

    pub(super) fn is_alive(&self) -> bool {
        self.field("State").is_some_and(|state| !state.starts_with(['Z', 'X']))
    }

    pub(super) fn catches(&self, signal: c_int) -> bool {
        self.has_signal("SigCgt", signal)
    }

    pub(super) fn ignores(&self, signal: c_int) -> bool {
        self.has_signal("SigIgn", signal)
    }

    fn has_signal(&self, set: &str, signal: c_int) -> bool {
        let bits = self.field(set).and_then(|bits| u64::from_str_radix(bits, 16).ok());
        bits.is_some_and(|bits| bits >> (signal - 1) & 1 == 1)
    }

    fn field(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
    }
}

pub(super) fn threads(process: Pid) -> Vec<Pid> {
    numeric_entries(&format!("/proc/{process}/task"))
}

/// Returns the living children of every process, oldest first.
pub(super) fn children() -> HashMap<Pid, Vec<Pid>> {
    let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
    for process in numeric_entries("/proc") {
        let status = Status::of(process);
        if let Some(parent) =
            status.field("PPid").and_then(|id| id.parse().ok()).filter(|_| status.is_alive())
        {
            children.entry(parent).or_default().push(process);
        }
    }
    children
}

fn numeric_entries(directory: &str) -> Vec<Pid> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut numbers: Vec<Pid> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    numbers.sort_unstable();
    numbers
}

pub(super) fn executable(process: Pid) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{process}/exe")).ok()
}

/// Whether the start of a process's executable contains any of `marks`.
pub(super) fn executable_contains(process: Pid, marks: &[&[u8]]) -> bool {
    let mut head = Vec::new();
    let _ = File::open(format!("/proc/{process}/exe"))
        .and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head));
    marks.iter().any(|mark| memmem::find(&head, mark).is_some())
}

/// Whether a command is a set-user-id or set-group-id program. The kernel ignores these bits for a traced process.
pub(super) fn is_set_id(command: &OsStr) -> bool {
    let path =
        env::var_os("PATH").filter(|_| !command.as_encoded_bytes().contains(&b'/')).unwrap_or_default();
    let mut candidates = env::split_paths(&path).map(|directory| directory.join(Path::new(command)));
    candidates
        .find_map(|path| path.metadata().ok())
        .is_some_and(|file| file.permissions().mode() & SET_ID != 0)
}
