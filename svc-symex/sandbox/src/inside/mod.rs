//! The supervisor process. It is forked from a multi-threaded process, so it must not allocate or take locks.
#![allow(unsafe_code)]

mod mounts;
mod program;

use std::io;
use std::mem::{size_of, zeroed};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

pub(crate) use mounts::MountTable;

use crate::handshake::{self, Failure, Step};
use crate::identity::Identity;
use crate::network;
use crate::plan::{Confinement, Plan};
use crate::sys::{self, Pid, call, prctl};

/// Starts the supervisor and returns its id, which is also the id of the sandbox's session.
pub(crate) fn start(plan: &Plan) -> io::Result<Pid> {
    let all = libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWNET | libc::CLONE_NEWIPC;
    let namespaces = match (&plan.confinement, plan.identity) {
        (Confinement::Landlock { .. }, _) => 0,
        (Confinement::Namespaces(_), Identity::Other(_)) => all,
        (Confinement::Namespaces(_), Identity::Caller { .. }) => all | libc::CLONE_NEWUSER,
    };
    match fork(namespaces)? {
        0 => finish(plan, supervise(plan)),
        supervisor => Ok(supervisor),
    }
}

/// Forks without the C library's fork handlers, which take locks that another thread may have held during the first
/// fork.
fn fork(namespaces: i32) -> io::Result<Pid> {
    call(libc::SYS_clone, [(namespaces | libc::SIGCHLD).into()]).map(|pid| pid as Pid)
}

fn finish(plan: &Plan, outcome: Result<(), Failure>) -> ! {
    if let Err(failure) = &outcome {
        handshake::send_failure(&plan.handshake, failure);
    }
    // SAFETY: leaving without running the caller's exit handlers is always sound.
    unsafe { libc::_exit(outcome.is_err().into()) }
}

fn supervise(plan: &Plan) -> Result<(), Failure> {
    close_all_but(&plan.kept_fds).step("close inherited descriptors")?;
    let child_signals = block_signals().step("block signals")?;
    call(libc::SYS_setsid, []).step("start a session")?;
    prctl(libc::PR_SET_CHILD_SUBREAPER, 1, 0).step("adopt orphans")?;
    raise_oom_score();
    if let Confinement::Namespaces(mounts) = &plan.confinement {
        mounts.enter()?;
        network::start_loopback().step("start its loopback interface")?;
    }
    // The supervisor's memory is a copy of the caller's, with its secrets.
    prctl(libc::PR_SET_DUMPABLE, 0, 0).step("hide its memory")?;

    let program = match fork(0).step("fork")? {
        0 => finish(plan, Err(program::execute(plan))),
        program => program,
    };
    // The program makes this call too, so the group exists in time whichever process runs first.
    let _ = call(libc::SYS_setpgid, [program.into(), program.into()]);
    let (lifeline, child_signals) = (plan.lifeline.as_raw_fd(), child_signals.as_raw_fd());
    let _ = close_all_but(&[lifeline.min(child_signals), lifeline.max(child_signals)]);

    let status = wait_for_end(program, lifeline, child_signals).unwrap_or(libc::SIGKILL);
    let is_init = matches!(plan.confinement, Confinement::Namespaces(_));
    // For the first process of a PID namespace, -1 means all other processes of that namespace and nothing else.
    sys::kill(if is_init { -1 } else { -program });
    while sys::reap(-1, 0).is_ok() {}
    // SAFETY: the call reads the four bytes of `status`.
    unsafe { libc::send(lifeline, (&raw const status).cast(), size_of::<i32>(), libc::MSG_NOSIGNAL) };
    Ok(())
}

/// Reaps orphans until the program ends, and returns its status. Returns `None` if the lifeline closes first.
fn wait_for_end(program: Pid, lifeline: RawFd, child_signals: RawFd) -> Option<i32> {
    loop {
        match sys::reap(-1, libc::WNOHANG).ok()? {
            (pid, status) if pid == program => return Some(status),
            (0, _) => {}
            _ => continue,
        }
        let [closed, _] = sys::poll([lifeline, child_signals], None).ok()?;
        if closed != 0 {
            return None;
        }
        let mut record = [0u8; size_of::<libc::signalfd_siginfo>()];
        // SAFETY: the call writes no more than the length of `record`.
        unsafe { libc::read(child_signals, record.as_mut_ptr().cast(), record.len()) };
    }
}

/// Blocks all signals, resets the caller's handlers, and returns a descriptor that reports exited children.
fn block_signals() -> io::Result<OwnedFd> {
    // SAFETY: a zeroed set is valid and outlives the calls, and `signalfd` makes a new descriptor.
    unsafe {
        let mut set: libc::sigset_t = zeroed();
        libc::sigfillset(&mut set);
        sys::check(libc::sigprocmask(libc::SIG_SETMASK, &set, std::ptr::null_mut()))?;
        for signal in 1..=libc::SIGRTMAX() {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, libc::SIGCHLD);
        sys::owned(libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))
    }
}

/// Makes the kernel kill the sandbox, and not the caller, if memory runs out before the watchdog notices.
fn raise_oom_score() {
    let _ = mounts::write_file(c"/proc/self/oom_score_adj", b"1000");
}

/// Closes all descriptors except `kept`, which must be in ascending order.
fn close_all_but(kept: &[RawFd]) -> io::Result<()> {
    let mut first = 0;
    for next in kept.iter().map(|&fd| i64::from(fd)).chain([i64::from(u32::MAX)]) {
        if first < next {
            call(libc::SYS_close_range, [first, next - 1])?;
        }
        first = next + 1;
    }
    Ok(())
}
