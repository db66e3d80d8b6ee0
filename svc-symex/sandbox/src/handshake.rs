//! The protocol with which the forked processes report that the program is running, or which step failed.
//!
//! A message is an error number (0 for success) and then the step's name. The kernel adds the sender's process id as
//! the caller sees it. The socket closes when the program is executed.
#![allow(unsafe_code)]

use std::io;
use std::mem::{size_of, zeroed};
use std::os::fd::{AsRawFd, OwnedFd};

use crate::sys::{Pid, check, owned};

/// The name of the last step. Its failure is an error of the program and not of the sandbox.
pub(crate) const EXECUTE: &str = "execute the program";

const MAX_MESSAGE: usize = 128;
/// An aligned buffer for one descriptor and one set of credentials.
type Ancillary = [u64; 8];

pub(crate) struct Failure {
    pub(crate) step: &'static str,
    pub(crate) cause: io::Error,
}

/// Adds the name of the failed step to an error.
pub(crate) trait Step<T> {
    fn step(self, step: &'static str) -> Result<T, Failure>;
}

impl<T> Step<T> for io::Result<T> {
    fn step(self, step: &'static str) -> Result<T, Failure> {
        self.map_err(|cause| Failure { step, cause })
    }
}

pub(crate) enum Message {
    Confined { program: Pid, listener: Option<OwnedFd> },
    Failed { step: String, cause: io::Error },
    Closed,
}

/// Creates the socket pair, and returns the caller's end and the sandbox's end.
pub(crate) fn pair() -> io::Result<(OwnedFd, OwnedFd)> {
    let mut fds = [0; 2];
    let on = 1i32;
    // SAFETY: the first call fills `fds` with two new descriptors, and the last reads one `i32`.
    unsafe {
        check(libc::socketpair(
            libc::AF_UNIX,
            libc::SOCK_SEQPACKET | libc::SOCK_CLOEXEC,
            0,
            fds.as_mut_ptr(),
        ))?;
        let ends = (owned(fds[0])?, owned(fds[1])?);
        let size = size_of::<i32>() as libc::socklen_t;
        check(libc::setsockopt(fds[0], libc::SOL_SOCKET, libc::SO_PASSCRED, (&raw const on).cast(), size))?;
        Ok(ends)
    }
}

/// Reports that the program is confined. Does not allocate.
pub(crate) fn send_confined(socket: &OwnedFd, listener: Option<&OwnedFd>) -> io::Result<()> {
    send(socket, 0, "", listener)
}

/// Reports a failed step. Does not allocate. If sending fails, the caller sees the socket close early.
pub(crate) fn send_failure(socket: &OwnedFd, failure: &Failure) {
    let _ = send(socket, failure.cause.raw_os_error().unwrap_or(libc::EIO), failure.step, None);
}

fn send(socket: &OwnedFd, errno: i32, step: &str, fd: Option<&OwnedFd>) -> io::Result<()> {
    let errno = errno.to_ne_bytes();
    let mut parts = [&errno[..], step.as_bytes()]
        .map(|part| libc::iovec { iov_base: part.as_ptr().cast_mut().cast(), iov_len: part.len() });
    let mut ancillary = Ancillary::default();
    // SAFETY: a zeroed header is valid, its buffers outlive the call, and `ancillary` has room for a descriptor.
    unsafe {
        let mut header: libc::msghdr = zeroed();
        header.msg_iov = parts.as_mut_ptr();
        header.msg_iovlen = parts.len() as _;
        if let Some(fd) = fd {
            header.msg_control = ancillary.as_mut_ptr().cast();
            header.msg_controllen = libc::CMSG_SPACE(size_of::<i32>() as u32) as _;
            let item = libc::CMSG_FIRSTHDR(&header);
            (*item).cmsg_level = libc::SOL_SOCKET;
            (*item).cmsg_type = libc::SCM_RIGHTS;
            (*item).cmsg_len = libc::CMSG_LEN(size_of::<i32>() as u32) as _;
            libc::CMSG_DATA(item).cast::<i32>().write_unaligned(fd.as_raw_fd());
        }
        check(libc::sendmsg(socket.as_raw_fd(), &header, libc::MSG_NOSIGNAL) as i64).map(drop)
    }
}

pub(crate) fn receive(socket: &OwnedFd) -> io::Result<Message> {
    let mut bytes = [0u8; MAX_MESSAGE];
    let mut part = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let mut ancillary = Ancillary::default();
    let (mut program, mut listener) = (0, None);
    // SAFETY: a zeroed header is valid and its buffers outlive it. The kernel writes well-formed items, and
    // the descriptor in one is new.
    let length = unsafe {
        let mut header: libc::msghdr = zeroed();
        header.msg_iov = &mut part;
        header.msg_iovlen = 1;
        header.msg_control = ancillary.as_mut_ptr().cast();
        header.msg_controllen = size_of::<Ancillary>() as _;
        let length = loop {
            match check(libc::recvmsg(socket.as_raw_fd(), &mut header, libc::MSG_CMSG_CLOEXEC) as i64) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => break result? as usize,
            }
        };
        let mut item = libc::CMSG_FIRSTHDR(&header);
        while !item.is_null() {
            let first_number = libc::CMSG_DATA(item).cast::<i32>().read_unaligned();
            match (*item).cmsg_type {
                libc::SCM_CREDENTIALS => program = first_number,
                libc::SCM_RIGHTS => listener = Some(owned(first_number)?),
                _ => {}
            }
            item = libc::CMSG_NXTHDR(&header, item);
        }
        length
    };
    let Some((&errno, step)) = bytes[..length].split_first_chunk() else { return Ok(Message::Closed) };
    Ok(match i32::from_ne_bytes(errno) {
        0 => Message::Confined { program, listener },
        errno => Message::Failed {
            step: String::from_utf8_lossy(step).into_owned(),
            cause: io::Error::from_raw_os_error(errno),
        },
    })
}
