//! The system calls that the standard library does not provide.
//!
//! rustix has no `fork`, `ptrace` or `tgkill`, so these go through libc.
#![allow(unsafe_code, reason = "foreign calls")]

use std::{
    env,
    ffi::{CString, OsString, c_char, c_int},
    fs::File,
    io::{self, PipeReader, PipeWriter, Read},
    mem::zeroed,
    os::{
        fd::{AsRawFd, BorrowedFd, OwnedFd},
        unix::ffi::OsStringExt,
    },
    ptr::null,
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{Mode, OFlags},
    process::{Signal, WaitOptions, kill_process, wait},
    pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt},
    termios::{OptionalActions, OutputModes, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize},
};

/// The id of a process or a thread.
pub(super) type Pid = libc::pid_t;

/// A program to start.
pub(super) struct Launch<'a> {
    pub(super) command: &'a [OsString],
    /// Variables to add, as `NAME=value`.
    pub(super) environment: Vec<OsString>,
    /// Where to redirect each stream. `None` means that the stream is inherited.
    pub(super) stdout: Option<BorrowedFd<'a>>,
    pub(super) stderr: Option<BorrowedFd<'a>>,
}

/// A child that waits before it starts the program, so that it can be traced from the first instruction.
pub(super) struct PausedChild {
    pub(super) pid: Pid,
    gate: PipeWriter,
    errors: PipeReader,
}

/// The pipe through which a child reports that `exec` failed.
pub(super) struct ExecResult(PipeReader);

impl Launch<'_> {
    pub(super) fn fork(&self) -> io::Result<PausedChild> {
        let inherited = env::vars_os().map(|(name, value)| [name, value].join("=".as_ref()));
        let (arguments, variables) =
            (c_strings(self.command.iter().cloned())?, c_strings(inherited.chain(self.environment.clone()))?);
        let (arguments, variables) = (pointers(&arguments), pointers(&variables));
        let ((gate_reader, gate), (errors, error_writer)) = (io::pipe()?, io::pipe()?);
        // SAFETY: the child makes only calls that are safe after a fork, on memory that was prepared before it,
        // and never returns.
        unsafe {
            let pid = checked(libc::fork())?;
            if pid != 0 {
                return Ok(PausedChild { pid, gate, errors });
            }
            // Kill the program if the supervisor is killed.
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            for (stream, number) in [(self.stdout, libc::STDOUT_FILENO), (self.stderr, libc::STDERR_FILENO)] {
                if let Some(stream) = stream {
                    libc::dup2(stream.as_raw_fd(), number);
                }
            }
            libc::close(gate.as_raw_fd());
            while (&gate_reader).read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::Interrupted)
            {
            }
            libc::execvpe(arguments[0], arguments.as_ptr(), variables.as_ptr());
            let error = io::Error::last_os_error().raw_os_error().unwrap_or(0).to_ne_bytes();
            libc::write(error_writer.as_raw_fd(), error.as_ptr().cast(), error.len());
            libc::_exit(127)
        }
    }
}

impl PausedChild {
    /// Lets the child execute the program.
    pub(super) fn release(self) -> ExecResult {
        drop(self.gate);
        ExecResult(self.errors)
    }
}

impl ExecResult {
    /// Returns the error of `exec`, if it failed. Call it only after the child has exited.
    pub(super) fn check(&self) -> io::Result<()> {
        let mut number = [0; 4];
        match (&self.0).read_exact(&mut number) {
            Ok(()) => Err(io::Error::from_raw_os_error(i32::from_ne_bytes(number))),
            Err(_) => Ok(()),
        }
    }
}

fn c_strings(texts: impl Iterator<Item = OsString>) -> io::Result<Vec<CString>> {
    texts.map(|text| Ok(CString::new(text.into_vec())?)).collect()
}

fn pointers(texts: &[CString]) -> Vec<*const c_char> {
    texts.iter().map(|text| text.as_ptr()).chain([null()]).collect()
}

fn checked<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// A ptrace request.
#[derive(Clone, Copy)]
pub(super) enum Request {
    /// Trace the thread and everything that it starts, without stopping it.
    Seize,
    Interrupt,
    /// Resume the thread, and deliver this signal unless it is 0.
    Continue(c_int),
    /// Leave the thread stopped by job control, and report when it is continued.
    Listen,
    Detach,
}

pub(super) fn ptrace(thread: Pid, request: Request) -> io::Result<()> {
    const FOLLOW: c_int = libc::PTRACE_O_TRACECLONE
        | libc::PTRACE_O_TRACEFORK
        | libc::PTRACE_O_TRACEVFORK
        | libc::PTRACE_O_TRACEEXEC;
    let (request, data) = match request {
        Request::Seize => (libc::PTRACE_SEIZE, FOLLOW),
        Request::Interrupt => (libc::PTRACE_INTERRUPT, 0),
        Request::Continue(signal) => (libc::PTRACE_CONT, signal),
        Request::Listen => (libc::PTRACE_LISTEN, 0),
        Request::Detach => (libc::PTRACE_DETACH, 0),
    };
    // SAFETY: none of these requests takes a pointer.
    checked(unsafe { libc::ptrace(request, thread, 0_usize, data as usize) }).map(drop)
}

/// Reads the registers of a stopped thread.
pub(super) fn registers(thread: Pid, count: usize) -> io::Result<Vec<u64>> {
    let mut registers = vec![0_u64; count];
    let mut buffer =
        libc::iovec { iov_base: registers.as_mut_ptr().cast(), iov_len: size_of_val(&*registers) };
    // SAFETY: the kernel writes no more than `buffer` describes.
    checked(unsafe {
        libc::ptrace(libc::PTRACE_GETREGSET, thread, libc::NT_PRSTATUS as usize, &raw mut buffer)
    })?;
    if buffer.iov_len == size_of_val(&*registers) {
        Ok(registers)
    } else {
        Err(io::Error::other("it is a 32-bit program"))
    }
}

/// Returns the code and the fault address of the signal that stopped a thread.
pub(super) fn signal_origin(thread: Pid) -> io::Result<(c_int, u64)> {
    // SAFETY: the structure is plain data that the kernel fills, and the address is only taken as a number.
    unsafe {
        let mut info: libc::siginfo_t = zeroed();
        checked(libc::ptrace(libc::PTRACE_GETSIGINFO, thread, 0_usize, &raw mut info))?;
        Ok((info.si_code, if info.si_code > 0 { info.si_addr().addr() as u64 } else { 0 }))
    }
}

/// Returns the id and the wait status of a child or a traced thread that has changed its state. It does not block.
pub(super) fn next_state_change() -> io::Result<Option<(Pid, c_int)>> {
    let all_threads = WaitOptions::from_bits_retain(libc::__WALL as u32);
    let change = wait(all_threads | WaitOptions::NOHANG | WaitOptions::UNTRACED)?;
    Ok(change.map(|(thread, status)| (thread.as_raw_pid(), status.as_raw())))
}

/// Sends a signal to a process. Errors are ignored, since the process may already have exited.
pub(super) fn kill(process: Pid, signal: Signal) {
    if let Some(process) = rustix::process::Pid::from_raw(process.max(0)) {
        let _ = kill_process(process, signal);
    }
}

/// Sends a signal to one thread. With [`kill`], the kernel would choose any thread that is not stopped.
pub(super) fn kill_thread(process: Pid, thread: Pid, signal: Signal) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::syscall(libc::SYS_tgkill, process, thread, signal.as_raw()) };
}

/// Waits until the file is readable, a signal arrives or the timeout expires. Returns whether the file is readable.
pub(super) fn wait_readable(file: BorrowedFd, timeout: Option<Duration>) -> bool {
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    poll(&mut [PollFd::new(&file, PollFlags::IN)], timeout.as_ref()).is_ok_and(|ready| ready > 0)
}

/// Opens a pseudoterminal with the size and settings of `model`, except that it does not process output. Returns its
/// master and its slave.
pub(super) fn terminal_like(model: BorrowedFd) -> io::Result<(File, OwnedFd)> {
    let mut settings = tcgetattr(model)?;
    settings.output_modes.remove(OutputModes::OPOST);
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    grantpt(&master)?;
    unlockpt(&master)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let slave = rustix::fs::open(ptsname(&master, Vec::new())?, flags, Mode::empty())?;
    tcsetattr(&slave, OptionalActions::Now, &settings)?;
    let _ = tcgetwinsize(model).and_then(|size| tcsetwinsize(&slave, size));
    Ok((master.into(), slave))
}
