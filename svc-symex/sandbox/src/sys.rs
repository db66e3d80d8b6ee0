//! Thin wrappers of system calls. None of them allocates, so they may be used between fork and exec.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

pub(crate) type Pid = libc::pid_t;

/// Turns a system call's negative result into its error.
pub(crate) fn check(result: impl Into<i64>) -> io::Result<i64> {
    let result = result.into();
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Makes a system call whose arguments are all plain numbers, never addresses.
///
/// The C library's wrappers for some of these calls take locks or signal other threads, which do not exist in a forked
/// child.
pub(crate) fn call<const N: usize>(number: libc::c_long, given: [i64; N]) -> io::Result<i64> {
    let mut args = [0; 5];
    args[..N].copy_from_slice(&given);
    // SAFETY: callers pass no address, so the kernel touches none of this process's memory.
    check(unsafe { libc::syscall(number, args[0], args[1], args[2], args[3], args[4]) })
}

pub(crate) fn prctl(option: i32, first: i64, second: i64) -> io::Result<i64> {
    call(libc::SYS_prctl, [option.into(), first, second])
}

/// Sends SIGKILL. It is not an error if the target has already exited.
pub(crate) fn kill(target: Pid) {
    let _ = call(libc::SYS_kill, [target.into(), libc::SIGKILL.into()]);
}

pub(crate) fn session_of(pid: Pid) -> Option<Pid> {
    call(libc::SYS_getsid, [pid.into()]).ok().map(|session| session as Pid)
}

/// Reaps a child and returns its id and status. The id is 0 if `WNOHANG` found no child to reap.
pub(crate) fn reap(pid: Pid, flags: i32) -> io::Result<(Pid, i32)> {
    let mut status = 0;
    loop {
        // SAFETY: `status` outlives the call.
        match check(unsafe { libc::waitpid(pid, &mut status, flags | libc::__WALL) }) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result.map(|pid| (pid as Pid, status)),
        }
    }
}

/// Waits until a descriptor is readable or closed, and returns each descriptor's events. Negative descriptors are
/// ignored.
pub(crate) fn poll<const N: usize>(fds: [RawFd; N], timeout: Option<Duration>) -> io::Result<[i16; N]> {
    let mut entries = fds.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
    let timeout = timeout.map_or(-1, |timeout| timeout.as_millis() as i32);
    loop {
        // SAFETY: `entries` holds exactly `N` entries.
        match check(unsafe { libc::poll(entries.as_mut_ptr(), N as libc::nfds_t, timeout) }) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result.map(|_| entries.map(|entry| entry.revents)),
        }
    }
}

/// Takes ownership of the descriptor that a system call has just made.
///
/// # Safety
/// `result` is negative, or a descriptor that nothing else owns.
pub(crate) unsafe fn owned(result: impl Into<i64>) -> io::Result<OwnedFd> {
    // SAFETY: the caller promises that nothing else owns it.
    check(result).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
}

/// Copies a descriptor to the first free number from `lowest`.
pub(crate) fn duplicate_above(fd: &impl AsRawFd, lowest: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the call takes no address and makes a new descriptor.
    unsafe { owned(libc::fcntl(fd.as_raw_fd(), libc::F_DUPFD_CLOEXEC, lowest)) }
}

pub(crate) fn memory_file() -> io::Result<OwnedFd> {
    // SAFETY: the name is a C string, and the call makes a new descriptor.
    unsafe { owned(libc::memfd_create(c"stdin".as_ptr(), libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING)) }
}

/// Converts text to a C string. Unlike the rest of this module, it allocates.
pub(crate) fn c_string(text: impl AsRef<OsStr>) -> io::Result<CString> {
    CString::new(text.as_ref().as_bytes()).map_err(|_| {
        io::Error::new(io::ErrorKind::InvalidInput, "a path, argument or variable holds a NUL byte")
    })
}
