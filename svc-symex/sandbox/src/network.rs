//! The sockets that a program may use. None of them can reach outside the sandbox.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::Backend;
use crate::sys::{call, check, owned};

/// The text of the sandbox's `/etc/nsswitch.conf`. There is no name server to ask.
pub(crate) const NAME_SERVICES: &str = "hosts: files\n";
/// From this version on, Landlock decides which named Unix sockets a program may connect to.
const LANDLOCK_WITH_UNIX_SOCKETS: i64 = 9;
const LANDLOCK_CREATE_RULESET_VERSION: i64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sockets {
    /// Connected pairs only.
    Pairs,
    Unix,
    /// The program has a network namespace of its own, with only a loopback interface.
    UnixAndLoopback,
}

impl Sockets {
    pub(crate) fn of(backend: Backend) -> Self {
        let landlock = || call(libc::SYS_landlock_create_ruleset, [0, 0, LANDLOCK_CREATE_RULESET_VERSION]);
        match backend {
            Backend::Namespaces => Self::UnixAndLoopback,
            Backend::Landlock if landlock().is_ok_and(|it| it >= LANDLOCK_WITH_UNIX_SOCKETS) => Self::Unix,
            Backend::Landlock => Self::Pairs,
        }
    }

    pub(crate) fn families(self) -> &'static [i32] {
        match self {
            Self::Pairs => &[],
            Self::Unix => &[libc::AF_UNIX],
            Self::UnixAndLoopback => &[libc::AF_UNIX, libc::AF_INET, libc::AF_INET6],
        }
    }
}

impl Backend {
    /// Whether a program can listen on Unix sockets in its writable directories.
    pub fn has_unix_sockets(self) -> bool {
        Sockets::of(self) != Sockets::Pairs
    }
}

/// Brings up the loopback interface of a new network namespace. Does not allocate.
pub(crate) fn start_loopback() -> io::Result<()> {
    // SAFETY: `socket` makes a new descriptor, a zeroed request is valid, and the kernel only reads it.
    unsafe {
        let socket = owned(libc::socket(libc::AF_INET, libc::SOCK_DGRAM | libc::SOCK_CLOEXEC, 0))?;
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
        request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as i16;
        match check(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request)) {
            // Root without CAP_NET_ADMIN gets a sandbox whose loopback stays down.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
            result => result.map(drop),
        }
    }
}

/// The text of the sandbox's `/etc/hosts`. Some runtimes look up the machine's own name when they start.
pub(crate) fn hosts_file() -> String {
    let name = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    format!("127.0.0.1 localhost {}\n", name.trim())
}

/// The real paths of the Unix sockets that are bound in the caller's network namespace.
pub(crate) fn bound_sockets() -> BTreeSet<PathBuf> {
    let table = fs::read("/proc/net/unix").unwrap_or_default();
    let paths = table.split(|byte| *byte == b'\n').filter_map(|line| {
        let start = line.windows(2).position(|pair| pair == b" /")?;
        Some(Path::new(OsStr::from_bytes(&line[start + 1..])))
    });
    let is_socket = |path: &PathBuf| path.metadata().is_ok_and(|found| found.file_type().is_socket());
    let paths: BTreeSet<_> = paths.collect();
    paths.into_iter().filter_map(|path| path.canonicalize().ok()).filter(is_socket).collect()
}
