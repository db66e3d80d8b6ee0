//! Makes this process a transparent stand-in for the program: it forwards signals, stops when the program stops, and
//! exits the way the program did.

use std::{
    ffi::c_int,
    io::{self, Read},
    os::{
        fd::AsFd,
        unix::{net::UnixStream, process::ExitStatusExt},
    },
    process::ExitStatus,
    sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst},
    time::Duration,
};

use libc::siginfo_t;
use rustix::process::{DumpableBehavior, Signal, set_dumpable_behavior};
use signal_hook::low_level::{pipe, raise, signal_name};

use super::{
    process::Status,
    system::{self, Pid},
};

const CRASHES: [c_int; 7] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT, libc::SIGTRAP, libc::SIGSYS];
/// The forwarded signals with which job control stops a process.
const STOPS: [c_int; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];
/// All other forwarded signals.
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

/// The process to which signals are forwarded, or 0 once it has exited.
static PROGRAM: AtomicI32 = AtomicI32::new(0);
static IS_STOP_REQUESTED: AtomicBool = AtomicBool::new(false);

/// Returns the name of a signal if the signal indicates a crash.
pub(super) fn crash_name(signal: c_int) -> Option<&'static str> {
    signal_name(signal).filter(|_| CRASHES.contains(&signal))
}

/// A self-pipe that becomes readable when a child changes its state or a forwarded signal arrives.
pub(super) struct Wakeup(UnixStream);

impl Wakeup {
    pub(super) fn wait(&self, timeout: Option<Duration>) {
        if system::wait_readable(self.0.as_fd(), timeout) {
            let _ = (&self.0).read(&mut [0; 256]);
        }
    }
}

/// Starts forwarding signals to the program. A signal that the caller ignores, as `nohup` does, stays ignored.
#[allow(unsafe_code, reason = "a signal handler")]
pub(super) fn forward_to(program: Pid) -> io::Result<Wakeup> {
    let (writer, reader) = UnixStream::pair()?;
    PROGRAM.store(program, SeqCst);
    let own_status = Status::of(std::process::id() as Pid);
    for signal in STOPS.into_iter().chain(OTHERS).filter(|signal| !own_status.ignores(*signal)) {
        // Signals are forwarded inside the handler. An iterator would reorder a stop signal and SIGCONT.
        // SAFETY: `forward` uses only atomics and async-signal-safe calls, and does not panic.
        unsafe { signal_hook_registry::register_sigaction(signal, forward) }?;
        pipe::register(signal, writer.try_clone()?)?;
    }
    pipe::register(libc::SIGCHLD, writer)?;
    Ok(Wakeup(reader))
}

/// Gives signals their default effect again. Call it once the program has exited, since its id may be reused.
pub(super) fn stop_forwarding() {
    PROGRAM.store(0, SeqCst);
}

/// Stops this process too if job control has requested that, because the shell waits for this process. Call it while
/// the program is stopped. It returns whether this process stopped, after it has been continued.
pub(super) fn stop_if_requested() -> bool {
    IS_STOP_REQUESTED.swap(false, SeqCst) && raise(libc::SIGSTOP).is_ok()
}

/// Exits with the program's exit status, or dies of the signal that killed the program.
pub fn exit_as(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // A core file of this process must not overwrite the program's core file.
        let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
        raise_with_default_action(signal);
    }
    std::process::exit(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1))
}

/// Sends a signal to this process with its default effect. As process 1 of a container, this process ignores it.
/// signal-hook's emulation would abort in that case.
#[allow(unsafe_code, reason = "a foreign call")]
fn raise_with_default_action(signal: c_int) {
    // SAFETY: the call takes no pointer to a handler, and is async-signal-safe.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
    let _ = raise(signal);
}

/// The handler of every forwarded signal.
#[allow(unsafe_code, reason = "foreign calls")]
fn forward(info: &siginfo_t) {
    let (signal, program) = (info.si_signo, PROGRAM.load(SeqCst));
    if program == 0 {
        raise_with_default_action(signal);
        return;
    }
    if STOPS.contains(&signal) || signal == libc::SIGCONT {
        IS_STOP_REQUESTED.store(signal != libc::SIGCONT, SeqCst);
    }
    // A terminal sends its signals to the program too, so they are not forwarded. The exception is a hangup, which
    // only the session leader receives.
    // SAFETY: a signal with such a code was sent by a process, so its `si_pid` field is set.
    let is_from_process = info.si_code <= 0 && unsafe { info.si_pid() } != program;
    // SAFETY: neither call takes a pointer. rustix's `getsid` cannot return the 0 that it has in a PID namespace.
    let is_hangup = signal == libc::SIGHUP && unsafe { libc::getsid(0) == libc::getpid() };
    if let Some(signal) = Signal::from_named_raw(signal).filter(|_| is_from_process || is_hangup) {
        system::kill(program, signal);
    }
}
