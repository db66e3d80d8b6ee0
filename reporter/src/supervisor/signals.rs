//! Makes this process stand for the program: it passes signals on, stops when the program does, and ends as it did.
#![allow(unsafe_code)]

use std::{
    ffi::{c_int, c_void},
    io::{self, Read},
    mem::zeroed,
    os::{
        fd::{AsFd, IntoRawFd},
        unix::{net::UnixStream, process::ExitStatusExt},
    },
    process::ExitStatus,
    ptr::{null, null_mut},
    sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst},
    time::Duration,
};

use libc::{SIG_DFL, SIG_IGN, siginfo_t};

use super::system::{self, Pid};

const CRASHES: [(c_int, &str); 7] = [
    (libc::SIGSEGV, "SIGSEGV"),
    (libc::SIGBUS, "SIGBUS"),
    (libc::SIGFPE, "SIGFPE"),
    (libc::SIGILL, "SIGILL"),
    (libc::SIGABRT, "SIGABRT"),
    (libc::SIGTRAP, "SIGTRAP"),
    (libc::SIGSYS, "SIGSYS"),
];
const STOPS: [c_int; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];
const OTHERS: [c_int; 9] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
    libc::SIGWINCH,
    libc::SIGCONT,
];

static PROGRAM: AtomicI32 = AtomicI32::new(0);
/// The descriptor that wakes the tracer.
static BELL: AtomicI32 = AtomicI32::new(-1);
static IS_ASKED_TO_STOP: AtomicBool = AtomicBool::new(false);

/// The name of a signal that means a crash.
pub(super) fn name(signal: c_int) -> Option<&'static str> {
    CRASHES.iter().find(|crash| crash.0 == signal).map(|crash| crash.1)
}

/// Rings when a child changes its state, and when a signal comes.
pub(super) struct Bell(UnixStream);

impl Bell {
    pub(super) fn wait(&self, time: Option<Duration>) {
        if system::wait_readable(self.0.as_fd(), time) {
            let _ = (&self.0).read(&mut [0; 256]);
        }
    }
}

pub(super) fn forward_to(program: Pid) -> io::Result<Bell> {
    let (ringing, heard) = UnixStream::pair()?;
    ringing.set_nonblocking(true)?;
    BELL.store(ringing.into_raw_fd(), SeqCst);
    PROGRAM.store(program, SeqCst);
    let handler = handle as extern "C" fn(_, _, _) as usize;
    set_action(libc::SIGCHLD, handler);
    forwarded().for_each(|signal| set_action(signal, handler));
    Ok(Bell(heard))
}

/// The program's id may be another's once it has ended.
pub(super) fn stop_forwarding() {
    PROGRAM.store(0, SeqCst);
    forwarded().for_each(|signal| set_action(signal, SIG_DFL));
}

/// Call it while the program is stopped. If that was asked of both, a shell waits for this process to stop too.
/// Says whether it did, once it has been continued.
pub(super) fn stop_if_asked() -> bool {
    // SAFETY: it takes no pointer.
    IS_ASKED_TO_STOP.swap(false, SeqCst) && unsafe { libc::raise(libc::SIGSTOP) } == 0
}

pub fn exit_as(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        set_action(signal, SIG_DFL);
        // SAFETY: neither takes a pointer. The first keeps this process's core from replacing the program's.
        unsafe {
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            libc::raise(signal);
        }
    }
    std::process::exit(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1))
}

/// What the caller has set to be ignored, as `nohup` does, stays so.
fn forwarded() -> impl Iterator<Item = c_int> {
    STOPS.into_iter().chain(OTHERS).filter(|signal| {
        // SAFETY: the structure is plain data that the call fills.
        unsafe {
            let mut action: libc::sigaction = zeroed();
            libc::sigaction(*signal, null(), &raw mut action) == 0 && action.sa_sigaction != SIG_IGN
        }
    })
}

fn set_action(signal: c_int, handler: libc::sighandler_t) {
    // SAFETY: the structure is plain data, and the handler is the default or `handle`, which has the right form.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler, libc::SA_SIGINFO | libc::SA_RESTART);
        libc::sigaction(signal, &raw const action, null_mut());
    }
}

extern "C" fn handle(signal: c_int, info: *mut siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid `info`, and each call here is allowed in a handler.
    unsafe {
        let errno = *libc::__errno_location();
        let program = PROGRAM.load(SeqCst);
        if STOPS.contains(&signal) || signal == libc::SIGCONT {
            IS_ASKED_TO_STOP.store(signal != libc::SIGCONT, SeqCst);
        }
        // A terminal signals the program too, except that it hangs up on the session's leader alone.
        let is_from_process = (*info).si_code <= 0 && (*info).si_pid() != program;
        let is_hangup = signal == libc::SIGHUP && libc::getsid(0) == libc::getpid();
        if signal != libc::SIGCHLD && (is_from_process || is_hangup) {
            system::kill(program, signal);
        }
        libc::write(BELL.load(SeqCst), [0_u8].as_ptr().cast(), 1);
        *libc::__errno_location() = errno;
    }
}
