//! The broker thread, which handles the system calls that Landlock cannot check: signals, changes to a file's mode,
//! times or length, and a sanitizer's reads of its own `/proc` files.
//!
//! The program can change its memory after the broker has read it. So the broker performs file changes itself. It lets
//! a call continue only if the decision used registers alone, or if Landlock will check the call next.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr};
use std::fs::{self, File, Permissions};
use std::io;
use std::mem::zeroed;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::filter::SIGNAL_CALLS;
use crate::scratch::Pinned;
use crate::session::Session;
use crate::sys::{self, Pid, check};

const OWN_PROC_FILES: &[&str] = &["auxv", "cmdline", "environ", "maps", "stat", "statm", "status"];
const CURRENT_DIRECTORY: u64 = libc::AT_FDCWD as u64;
/// A flag that makes the kernel run the broker on the caller's core, which makes replies several times faster.
const SYNC_WAKE_UP: u64 = 1;

pub(crate) struct Broker {
    pub(crate) listener: OwnedFd,
    pub(crate) session: Session,
    pub(crate) writable: Vec<PathBuf>,
    pub(crate) file_bytes: u64,
}

enum Answer {
    /// The kernel continues with the call.
    Proceed,
    Done,
    Opened(File),
}

impl Broker {
    /// Handles calls until the last process of the sandbox has exited.
    pub(crate) fn run(&self) {
        let listener = self.listener.as_raw_fd();
        // SAFETY: the argument is a number. Kernels before 6.6 refuse it, and are only slower.
        unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
        while sys::poll([listener], None).is_ok_and(|[events]| events & libc::POLLIN != 0) {
            // SAFETY: the kernel wants a zeroed record, and fills it.
            let received = unsafe {
                let mut request: libc::seccomp_notif = zeroed();
                check(libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut request))
                    .map(|_| request)
            };
            // Receiving fails when the caller was killed meanwhile.
            if let Ok(request) = received {
                self.reply(request.id, self.decide(&request));
            }
        }
    }

    fn decide(&self, request: &libc::seccomp_notif) -> io::Result<Answer> {
        let caller = Caller(request.pid as Pid);
        let [first, second, third, fourth, ..] = request.data.args;
        let pin =
            |directory, path, flags| Pinned::open(&caller.resolve(directory, path)?, flags, &self.writable);
        match request.data.nr.into() {
            #[cfg(target_arch = "x86_64")]
            libc::SYS_open => Ok(caller.open_own_proc_file(first)),
            libc::SYS_openat => Ok(caller.open_own_proc_file(second)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chmod => set_mode(&pin(CURRENT_DIRECTORY, first, 0)?, second),
            libc::SYS_fchmod => set_mode(&pin(first, 0, 0)?, second),
            libc::SYS_fchmodat => set_mode(&pin(first, second, 0)?, third),
            libc::SYS_truncate => self.set_length(&pin(CURRENT_DIRECTORY, first, 0)?, second),
            libc::SYS_utimensat => {
                let follows = fourth as i32 & libc::AT_SYMLINK_NOFOLLOW == 0;
                set_times(
                    &pin(first, second, if follows { 0 } else { libc::O_NOFOLLOW })?,
                    caller.times(third)?,
                )
            }
            call if SIGNAL_CALLS.contains(&call) => self.decide_signal(first as Pid),
            _ => Err(io::Error::from_raw_os_error(libc::ENOSYS)),
        }
    }

    /// Allows a signal only within the sandbox. A target outside appears not to exist, as in a PID namespace.
    fn decide_signal(&self, target: Pid) -> io::Result<Answer> {
        let is_own_group = target == 0 || target == -self.session.program;
        if is_own_group || (target > 0 && self.session.contains(target)) {
            Ok(Answer::Proceed)
        } else {
            Err(io::Error::from_raw_os_error(libc::ESRCH))
        }
    }

    fn set_length(&self, file: &Pinned, length: u64) -> io::Result<Answer> {
        if length > self.file_bytes {
            return Err(io::Error::from_raw_os_error(libc::EFBIG));
        }
        let path = sys::c_string(file.path())?;
        // SAFETY: the path is a C string.
        check(unsafe { libc::truncate(path.as_ptr(), length as libc::off_t) }).map(|_| Answer::Done)
    }

    fn reply(&self, id: u64, answer: io::Result<Answer>) {
        let mut response = libc::seccomp_notif_resp { id, val: 0, error: 0, flags: 0 };
        let outcome = answer.and_then(|answer| {
            match answer {
                Answer::Proceed => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
                Answer::Done => {}
                Answer::Opened(file) => response.val = self.add_fd(id, &file)?,
            }
            Ok(())
        });
        if let Err(error) = outcome {
            response.error = -error.raw_os_error().unwrap_or(libc::EINVAL);
        }
        // SAFETY: the kernel reads the record. The call fails only if the caller no longer exists.
        unsafe {
            libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const response)
        };
    }

    /// Adds a file to the caller's descriptors, and returns its number there.
    fn add_fd(&self, id: u64, file: &File) -> io::Result<i64> {
        let addition = libc::seccomp_notif_addfd {
            id,
            flags: 0,
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: 0,
        };
        // SAFETY: the kernel reads the record.
        check(unsafe {
            libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &raw const addition)
        })
    }
}

fn set_mode(file: &Pinned, mode: u64) -> io::Result<Answer> {
    fs::set_permissions(file.path(), Permissions::from_mode(mode as u32 & 0o1777)).map(|()| Answer::Done)
}

fn set_times(file: &Pinned, times: [libc::timespec; 2]) -> io::Result<Answer> {
    let path = sys::c_string(file.path())?;
    // SAFETY: the path is a C string, and the call reads two times.
    check(unsafe { libc::utimensat(libc::AT_FDCWD, path.as_ptr(), times.as_ptr(), 0) }).map(|_| Answer::Done)
}

/// The thread whose call is waiting.
#[derive(Clone, Copy)]
struct Caller(Pid);

impl Caller {
    fn proc_directory(self) -> PathBuf {
        format!("/proc/{}", self.0).into()
    }

    /// Reads as much of `buffer` as is mapped.
    fn read(self, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        File::open(self.proc_directory().join("mem"))?.read_at(buffer, address)
    }

    fn path(self, address: u64) -> io::Result<PathBuf> {
        let mut buffer = [0; libc::PATH_MAX as usize];
        let length = self.read(address, &mut buffer)?;
        let text = CStr::from_bytes_until_nul(&buffer[..length])
            .map_err(|_| io::Error::from_raw_os_error(libc::ENAMETOOLONG))?;
        Ok(OsStr::from_bytes(text.to_bytes()).into())
    }

    /// Converts the caller's directory descriptor and path, which may be null, to a path that the broker can open.
    fn resolve(self, directory: u64, path: u64) -> io::Result<PathBuf> {
        let start = match directory as i32 {
            libc::AT_FDCWD => self.proc_directory().join("cwd"),
            fd => self.proc_directory().join(format!("fd/{fd}")),
        };
        if path == 0 {
            return Ok(start);
        }
        let path = self.path(path)?;
        Ok(path
            .strip_prefix("/proc/self")
            .map_or_else(|_| start.join(&path), |rest| self.proc_directory().join(rest)))
    }

    /// Reads the two times of `utimensat`. A null address means the current time.
    fn times(self, address: u64) -> io::Result<[libc::timespec; 2]> {
        if address == 0 {
            return Ok([libc::timespec { tv_sec: 0, tv_nsec: libc::UTIME_NOW }; 2]);
        }
        let mut words = [[0; 8]; 4];
        self.read(address, words.as_flattened_mut())?;
        let words = words.map(i64::from_ne_bytes);
        Ok([0, 2].map(|at| libc::timespec { tv_sec: words[at], tv_nsec: words[at + 1] }))
    }

    /// Opens one of the caller's own `/proc` files, for which Landlock has no rule. Any other path is left to Landlock.
    fn open_own_proc_file(self, path: u64) -> Answer {
        let path = self.path(path).unwrap_or_default();
        let name = OWN_PROC_FILES.iter().find(|name| path == Path::new("/proc/self").join(name));
        name.and_then(|name| File::open(self.proc_directory().join(name)).ok())
            .map_or(Answer::Proceed, Answer::Opened)
    }
}
