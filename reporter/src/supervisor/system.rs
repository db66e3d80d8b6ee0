//! The system calls that the standard library has no form for.
#![allow(unsafe_code)]

use std::{
    env,
    ffi::{CString, OsString, c_char, c_int},
    fs::File,
    io::{self, PipeReader, PipeWriter, Read},
    mem::zeroed,
    os::{
        fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
        unix::ffi::OsStringExt,
    },
    ptr::{null, null_mut},
    time::Duration,
};

pub(super) type Pid = libc::pid_t;

pub(super) struct Launch<'a> {
    pub(super) command: &'a [OsString],
    /// Variables to add, as `NAME=value`.
    pub(super) environment: Vec<OsString>,
    /// None leaves a stream as it is.
    pub(super) stdout: Option<BorrowedFd<'a>>,
    pub(super) stderr: Option<BorrowedFd<'a>>,
}

/// A child that waits before it starts the program, so that it can be traced from the first instruction.
pub(super) struct Waiting {
    pub(super) pid: Pid,
    gate: PipeWriter,
    errors: PipeReader,
}

/// Tells why a child could not start its program.
pub(super) struct Started(PipeReader);

impl Launch<'_> {
    pub(super) fn fork(&self) -> io::Result<Waiting> {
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
                return Ok(Waiting { pid, gate, errors });
            }
            // To kill this process is to kill the program.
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

impl Waiting {
    pub(super) fn release(self) -> Started {
        drop(self.gate);
        Started(self.errors)
    }
}

impl Started {
    /// Ask only once the child has ended.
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

/// What a tracer can ask of a thread.
#[derive(Clone, Copy)]
pub(super) enum Request {
    /// Trace it and all that it starts, without stopping it.
    Seize,
    Interrupt,
    /// Let it go on, and take this signal unless it is 0.
    Continue(c_int),
    /// Leave it stopped by job control, and say when that ends.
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

/// The registers of a thread that is stopped.
pub(super) fn registers(thread: Pid, count: usize) -> io::Result<Vec<u64>> {
    let mut registers = vec![0_u64; count];
    let mut room = libc::iovec { iov_base: registers.as_mut_ptr().cast(), iov_len: size_of_val(&*registers) };
    // SAFETY: the kernel writes no more than `room` describes.
    checked(unsafe {
        libc::ptrace(libc::PTRACE_GETREGSET, thread, libc::NT_PRSTATUS as usize, &raw mut room)
    })?;
    if room.iov_len == size_of_val(&*registers) {
        Ok(registers)
    } else {
        Err(io::Error::other("it is a 32-bit program"))
    }
}

/// The code and the address of the signal that a thread is stopped with.
pub(super) fn signal_origin(thread: Pid) -> io::Result<(c_int, u64)> {
    // SAFETY: the structure is plain data that the kernel fills, and the address is only taken as a number.
    unsafe {
        let mut info: libc::siginfo_t = zeroed();
        checked(libc::ptrace(libc::PTRACE_GETSIGINFO, thread, 0_usize, &raw mut info))?;
        Ok((info.si_code, if info.si_code > 0 { info.si_addr().addr() as u64 } else { 0 }))
    }
}

/// A change of state of any child or traced thread, if one has happened.
pub(super) fn changed() -> io::Result<Option<(Pid, c_int)>> {
    let mut status = 0;
    // SAFETY: the pointer is to a local number.
    let thread = checked(unsafe {
        libc::waitpid(-1, &raw mut status, libc::__WALL | libc::WNOHANG | libc::WUNTRACED)
    })?;
    Ok((thread != 0).then_some((thread, status)))
}

/// A process that has ended meanwhile needs no signal.
pub(super) fn kill(process: Pid, signal: c_int) {
    if process > 0 {
        // SAFETY: it takes no pointer.
        unsafe { libc::kill(process, signal) };
    }
}

/// Signals one thread. The kernel gives a signal for the whole process to any thread that is not stopped.
pub(super) fn kill_thread(process: Pid, thread: Pid, signal: c_int) {
    // SAFETY: it takes no pointer.
    unsafe { libc::syscall(libc::SYS_tgkill, process, thread, signal) };
}

/// Waits until a read would not block, for a signal, or for the time to pass. Says whether it was the first.
pub(super) fn wait_readable(file: BorrowedFd, time: Option<Duration>) -> bool {
    let milliseconds =
        time.map_or(-1, |time| c_int::try_from(time.as_micros().div_ceil(1000)).unwrap_or(c_int::MAX));
    let mut entry = libc::pollfd { fd: file.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: the pointer is to one local entry.
    unsafe { libc::poll(&raw mut entry, 1, milliseconds) > 0 }
}

/// The two ends of a new terminal that has the size of `model`, and passes output on unchanged.
pub(super) fn terminal_like(model: BorrowedFd) -> io::Result<(File, OwnedFd)> {
    let (mut master, mut slave) = (0, 0);
    // SAFETY: the structures are plain data, and both descriptors are new, so nothing else owns them.
    unsafe {
        let (mut settings, mut size): (libc::termios, libc::winsize) = (zeroed(), zeroed());
        checked(libc::tcgetattr(model.as_raw_fd(), &raw mut settings))?;
        libc::ioctl(model.as_raw_fd(), libc::TIOCGWINSZ, &raw mut size);
        settings.c_oflag &= !libc::OPOST;
        checked(libc::openpty(
            &raw mut master,
            &raw mut slave,
            null_mut(),
            &raw const settings,
            &raw const size,
        ))?;
        // The copies are closed when a program starts, which the originals are not.
        let (master, slave) = (OwnedFd::from_raw_fd(master), OwnedFd::from_raw_fd(slave));
        Ok((master.try_clone()?.into(), slave.try_clone()?))
    }
}
