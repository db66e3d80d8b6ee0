//! Follows the program's threads and children with ptrace, and lets all but a crash pass at once.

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
    signals::{self, Bell},
    system::{self, Launch, Pid, Request, Started, ptrace},
};

/// How long to wait for a thread to stop. One that is stuck in the kernel is left out of the dump.
const STOP_PATIENCE: Duration = Duration::from_secs(3);
/// The leak checker of these runtimes traces the process itself, and fails it if another does.
const SANITIZERS: [&[u8]; 4] =
    [b"\0__asan_init\0", b"\0__hwasan_init\0", b"\0__lsan_init\0", b"\0liblsan.so"];

pub(super) enum Event {
    /// A thread is about to take a signal that ends its process. It does so when the next event is asked for.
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
    started: Started,
    bell: Bell,
    /// Why the program is not traced.
    untraced: Option<String>,
    is_main_stopped: bool,
    /// Changes of state that have been collected and not yet acted on. Such a thread is stopped or gone.
    waiting: VecDeque<(Pid, c_int)>,
    /// Processes that have been dumped, so that a second thread's crash is no second report.
    crashed: HashSet<Pid>,
}

impl Tracer {
    pub(super) fn start(launch: &Launch, traces: bool) -> io::Result<Self> {
        let child = launch.fork()?;
        let bell = signals::forward_to(child.pid)?;
        let untraced = match () {
            () if !traces => Some("tracing is turned off".to_owned()),
            () if process::changes_id(&launch.command[0]) => {
                Some("a set-id program is not traced".to_owned())
            }
            () => ptrace(child.pid, Request::Seize).err().map(|error| format!("ptrace was refused: {error}")),
        };
        let (main, started) = (child.pid, child.release());
        let (waiting, crashed) = Default::default();
        Ok(Self { main, started, bell, untraced, is_main_stopped: false, waiting, crashed })
    }

    pub(super) fn main(&self) -> Pid {
        self.main
    }

    pub(super) fn why_untraced(&self) -> String {
        self.untraced.clone().unwrap_or_else(|| "the signal gave no time for a dump".into())
    }

    /// Lets the processes run until something happens. None means that the deadline came first.
    pub(super) fn next(&mut self, deadline: Option<Instant>) -> io::Result<Option<Event>> {
        loop {
            match self.waiting.pop_front().map_or_else(system::changed, |change| Ok(Some(change)))? {
                Some((thread, status)) if !libc::WIFSTOPPED(status) => {
                    self.crashed.remove(&thread);
                    if thread == self.main {
                        self.started.check()?;
                    }
                    return Ok(Some(Event::Ended { process: thread, status: ExitStatus::from_raw(status) }));
                }
                Some((thread, status)) => match self.crash(thread, status) {
                    Some(crash) => return Ok(Some(crash)),
                    None => self.resume(thread, status),
                },
                None if self.is_main_stopped && signals::stop_if_asked() => self.is_main_stopped = false,
                None => self.bell.wait(deadline.map(|it| it.saturating_duration_since(Instant::now()))),
            }
            if self.waiting.is_empty() && deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Ok(None);
            }
        }
    }

    /// Stops every thread of a process, until the next event is asked for.
    pub(super) fn stop(&mut self, process: Pid, reason: Reason) -> io::Result<Stopped> {
        let cpu = Cpu::HOST.ok_or_else(|| io::Error::other("this processor's registers are not known"))?;
        let deadline = Instant::now() + STOP_PATIENCE;
        let (mut asked, mut refusal) = (BTreeSet::new(), None);
        // A thread may start another until it is stopped itself.
        loop {
            let stopped: HashSet<Pid> = self.waiting.iter().map(|change| change.0).collect();
            let mut running = process::threads(process);
            running.retain(|thread| !stopped.contains(thread) && Status::of(*thread).is_alive());
            for &thread in running.iter().filter(|thread| asked.insert(**thread)) {
                let interrupt = || ptrace(thread, Request::Interrupt);
                refusal =
                    interrupt().or_else(|_| ptrace(thread, Request::Seize).and_then(|()| interrupt())).err();
            }
            let is_refused = refusal.as_ref().is_some_and(|error| error.raw_os_error() != Some(libc::ESRCH));
            if running.is_empty() || is_refused || deadline <= Instant::now() {
                break;
            }
            self.bell.wait(Some(Duration::from_millis(10)));
            self.waiting.extend(std::iter::from_fn(|| system::changed().ok().flatten()));
        }
        let thread = |id: Pid| {
            let registers = system::registers(id, cpu.register_count())?;
            Ok(Thread { id: id as u32, name: process::read(id, "comm"), registers })
        };
        thread(reason.thread() as Pid).map_err(|error: io::Error| refusal.unwrap_or(error))?;
        Stopped::new(cpu, process::threads(process).into_iter().flat_map(thread).collect(), reason)
    }

    /// A signal that the program handles, as a JVM does with faults, is no crash until it raises it again.
    fn crash(&mut self, thread: Pid, status: c_int) -> Option<Event> {
        let number = libc::WSTOPSIG(status);
        signals::name(number).filter(|_| status >> 16 == 0)?;
        let state = Status::of(thread);
        let process = state.process().filter(|_| !state.catches(number) && !state.ignores(number))?;
        let (code, address) = system::signal_origin(thread).ok()?;
        self.crashed.insert(process).then(|| {
            self.waiting.push_front((thread, status));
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
            libc::PTRACE_EVENT_EXEC if process::executable_holds(thread, &SANITIZERS) => Request::Detach,
            _ => Request::Continue(0),
        };
        // It fails for a thread that was killed meanwhile, and for an untraced one that job control has stopped.
        let is_resumed = ptrace(thread, request).is_ok() && !matches!(request, Request::Listen);
        if thread == self.main {
            self.is_main_stopped = !is_resumed;
            if matches!(request, Request::Detach) {
                self.untraced = Some("a program with a sanitizer is not traced".into());
            }
        }
    }
}
