//! Follows the program's threads and children with ptrace. Every stop except a crash is resumed immediately.

use std::{
    collections::{BTreeSet, HashSet, VecDeque},
    ffi::c_int,
    io,
    os::unix::process::ExitStatusExt,
    process::ExitStatus,
    time::{Duration, Instant},
};

use inquest_native::{Cpu, Reason, Stopped, Thread};

use super::{
    process::{self, Status},
    signals::{self, Wakeup},
    system::{self, ExecResult, Launch, Pid, Request, ptrace},
};

/// How long to wait for a thread to stop. A thread that is stuck in the kernel is left out of the dump.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);
/// Names that reveal a sanitizer with a leak checker. The leak checker uses ptrace itself, and fails if the process is
/// already traced.
const SANITIZERS: [&[u8]; 4] =
    [b"\0__asan_init\0", b"\0__hwasan_init\0", b"\0__lsan_init\0", b"\0liblsan.so"];

pub(super) enum Event {
    /// A thread is about to receive a fatal signal. The signal is delivered when the next event is requested.
    Crashed {
        process: Pid,
        reason: Reason,
    },
    Ended {
        process: Pid,
        status: ExitStatus,
    },
}

pub(super) struct Tracer {
    main: Pid,
    exec_result: ExecResult,
    wakeup: Wakeup,
    /// Why the program is not traced.
    untraced: Option<String>,
    is_main_stopped: bool,
    /// State changes that have been collected but not handled yet. Each of these threads is stopped or has exited.
    pending: VecDeque<(Pid, c_int)>,
    /// The processes that have been dumped. A crash of a second thread must not cause a second report.
    crashed: HashSet<Pid>,
}

impl Tracer {
    pub(super) fn start(launch: &Launch, uses_ptrace: bool) -> io::Result<Self> {
        let child = launch.fork()?;
        let wakeup = signals::forward_to(child.pid)?;
        let untraced = match () {
            () if !uses_ptrace => Some("tracing is turned off".to_owned()),
            () if process::is_set_id(&launch.command[0]) => Some("a set-id program is not traced".to_owned()),
            () => ptrace(child.pid, Request::Seize).err().map(|error| format!("ptrace was refused: {error}")),
        };
        let (main, exec_result) = (child.pid, child.release());
        let (pending, crashed) = Default::default();
        Ok(Self { main, exec_result, wakeup, untraced, is_main_stopped: false, pending, crashed })
    }

    pub(super) fn main(&self) -> Pid {
        self.main
    }

    pub(super) fn why_untraced(&self) -> String {
        self.untraced.clone().unwrap_or_else(|| "the signal gave no time for a dump".into())
    }

    /// Resumes the processes until the next event. Returns `None` if the deadline passes first.
    pub(super) fn next(&mut self, deadline: Option<Instant>) -> io::Result<Option<Event>> {
        loop {
            match self
                .pending
                .pop_front()
                .map_or_else(system::next_state_change, |change| Ok(Some(change)))?
            {
                Some((thread, status)) if !libc::WIFSTOPPED(status) => {
                    self.crashed.remove(&thread);
                    if thread == self.main {
                        self.exec_result.check()?;
                    }
                    return Ok(Some(Event::Ended { process: thread, status: ExitStatus::from_raw(status) }));
                }
                Some((thread, status)) => match self.detect_crash(thread, status) {
                    Some(crash) => return Ok(Some(crash)),
                    None => self.resume(thread, status),
                },
                None if self.is_main_stopped && signals::stop_if_requested() => self.is_main_stopped = false,
                None => self.wakeup.wait(deadline.map(|it| it.saturating_duration_since(Instant::now()))),
            }
            if self.pending.is_empty() && deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Ok(None);
            }
        }
    }

    /// Stops every thread of a process. The threads stay stopped until the next event is requested.
    pub(super) fn stop(&mut self, process: Pid, reason: Reason) -> io::Result<Stopped> {
        let cpu = Cpu::HOST.ok_or_else(|| io::Error::other("this processor's registers are not known"))?;
        let deadline = Instant::now() + STOP_TIMEOUT;
        let (mut interrupted, mut refusal) = (BTreeSet::new(), None);
        // Repeat, because a thread can start new threads until it is stopped.
        loop {
            let stopped: HashSet<Pid> = self.pending.iter().map(|change| change.0).collect();
            let mut running = process::threads(process);
            running.retain(|thread| !stopped.contains(thread) && Status::of(*thread).is_alive());
            for &thread in running.iter().filter(|thread| interrupted.insert(**thread)) {
                let interrupt = || ptrace(thread, Request::Interrupt);
                refusal =
                    interrupt().or_else(|_| ptrace(thread, Request::Seize).and_then(|()| interrupt())).err();
            }
            let is_refused = refusal.as_ref().is_some_and(|error| error.raw_os_error() != Some(libc::ESRCH));
            if running.is_empty() || is_refused || deadline <= Instant::now() {
                break;
            }
            self.wakeup.wait(Some(Duration::from_millis(10)));
            self.pending.extend(std::iter::from_fn(|| system::next_state_change().ok().flatten()));
        }
        let thread = |id: Pid| {
            let registers = system::registers(id, cpu.register_count())?;
            Ok(Thread { id: id as u32, name: process::read(id, "comm"), registers })
        };
        thread(reason.thread() as Pid).map_err(|error: io::Error| refusal.unwrap_or(error))?;
        Stopped::new(cpu, process::threads(process).into_iter().flat_map(thread).collect(), reason)
    }

    /// Returns an event if this stop is a crash. A signal that the program handles, as a JVM does with faults, is not a
    /// crash unless the program raises it again.
    fn detect_crash(&mut self, thread: Pid, status: c_int) -> Option<Event> {
        let number = libc::WSTOPSIG(status);
        signals::crash_name(number).filter(|_| status >> 16 == 0)?;
        let state = Status::of(thread);
        let process = state.process().filter(|_| !state.catches(number) && !state.ignores(number))?;
        let (code, address) = system::signal_origin(thread).ok()?;
        self.crashed.insert(process).then(|| {
            self.pending.push_front((thread, status));
            Event::Crashed {
                process,
                reason: Reason::Signal { thread: thread as u32, number, code, address },
            }
        })
    }

    fn resume(&mut self, thread: Pid, status: c_int) {
        let signal = libc::WSTOPSIG(status);
        let request = match status >> 16 {
            0 => Request::Continue(signal),
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => Request::Listen,
            libc::PTRACE_EVENT_EXEC if process::executable_contains(thread, &SANITIZERS) => Request::Detach,
            _ => Request::Continue(0),
        };
        // The request fails for a thread that has been killed, and for an untraced thread that job control has stopped.
        let is_resumed = ptrace(thread, request).is_ok() && !matches!(request, Request::Listen);
        if thread == self.main {
            self.is_main_stopped = !is_resumed;
            if matches!(request, Request::Detach) {
                self.untraced = Some("a program with a sanitizer is not traced".into());
            }
        }
    }
}
