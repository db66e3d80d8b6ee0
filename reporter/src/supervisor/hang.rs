//! Handles a timeout: captures the stacks of all threads of the stuck process, and then terminates the program.

use std::{
    env,
    ffi::OsString,
    io::{Read, Seek},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use inquest_native::Reason;
use inquest_stacktrace::{Trace, parse};
use rustix::process::Signal;

use super::{
    failure::Capture,
    process::{self, Status},
    state::Supervisor,
    system::{self, Pid},
    tracer::Event,
};

/// How long a runtime may take to print its threads.
const THREAD_DUMP_TIMEOUT: Duration = Duration::from_secs(20);
/// How long the program gets to exit after each termination signal.
const GRACE_PERIOD: Duration = Duration::from_secs(2);
/// The type and the owner of the ELF note that Go's linker writes.
const GO_NOTE: &[u8] = b"\x04\0\0\0Go\0\0";
const FAULT_HANDLER: &str = "PYTHONFAULTHANDLER";

/// Returns the variables to add to the program's environment. Python prints its threads on a signal only if its fault
/// handler is enabled at start-up.
pub(super) fn environment() -> Vec<OsString> {
    Vec::from_iter(env::var_os(FAULT_HANDLER).is_none().then(|| format!("{FAULT_HANDLER}=1").into()))
}

impl Supervisor<'_> {
    pub(super) fn handle_hang(&mut self) {
        let process_tree = process_tree(self.tracer.main());
        let process = stuck_process(self.tracer.main());
        let thread = process::threads(process).into_iter().find(|thread| Status::of(*thread).is_alive());
        let thread = thread.unwrap_or(process);
        let stopped = self.tracer.stop(process, Reason::Hang { thread: thread as u32 });
        let mut failure = self.capture_failure(process, stopped, "");
        failure.is_hang = true;
        let mut ended = Vec::new();
        if let Some(trace) = self.runtime_thread_dump(process, thread, &mut ended) {
            // The parsed kind and message describe the signal that requested the dump, so they are cleared.
            failure.capture =
                Capture::Trace(Box::new(Trace { kind: String::new(), message: String::new(), ..trace }));
        }
        (self.report)(failure);

        for signal in [Signal::TERM, Signal::KILL] {
            let living = process_tree.iter().filter(|it| !ended.contains(it) && Status::of(**it).is_alive());
            living.for_each(|process| system::kill(*process, signal));
            self.run_until(&process_tree, GRACE_PERIOD, &mut ended);
        }
    }

    /// Asks a Java, Python or Go runtime for the stacks in the program's own language. The native stacks of an
    /// interpreter look the same for every hang.
    fn runtime_thread_dump(&mut self, process: Pid, thread: Pid, ended: &mut Vec<Pid>) -> Option<Trace> {
        let executable = process::executable(process)?;
        let name = executable.file_name()?.to_string_lossy();
        if name == "java" {
            let mut printed = tempfile::tempfile().ok()?;
            let mut jcmd = Command::new(executable.with_file_name("jcmd"));
            jcmd.arg(process.to_string())
                .args(["Thread.print", "-l"])
                .stdin(Stdio::null())
                .stderr(Stdio::null());
            let jcmd = jcmd.stdout(printed.try_clone().ok()?).spawn().ok()?.id() as Pid;
            if !self.run_until(&[jcmd], THREAD_DUMP_TIMEOUT, ended) {
                system::kill(jcmd, Signal::KILL);
            }
            let mut text = Vec::new();
            printed.rewind().and_then(|()| printed.read_to_end(&mut text)).ok()?;
            return parse(&String::from_utf8_lossy(&text)).ok();
        }
        let signal = match () {
            () if name.starts_with("python") => Signal::ABORT,
            () if process::executable_contains(process, &[GO_NOTE]) => Signal::QUIT,
            () => return None,
        };
        self.relay
            .as_ref()
            .filter(|_| Status::of(process).catches(signal.as_raw()))?
            .take_text(Duration::ZERO);
        // The runtime reports the thread that receives the signal as the failing thread.
        system::kill_thread(process, thread, signal);
        self.run_until(&[process], THREAD_DUMP_TIMEOUT, ended);
        parse(&self.relay.as_ref()?.take_text(Duration::MAX)).ok()
    }

    /// Resumes all threads until these processes have exited, and returns whether they did so in time. A process that
    /// crashes now is reacting to our signal, so it is killed before it writes a core file.
    fn run_until(&mut self, processes: &[Pid], timeout: Duration, ended: &mut Vec<Pid>) -> bool {
        let deadline = Instant::now() + timeout;
        while processes.iter().any(|process| !ended.contains(process) && Status::of(*process).is_alive()) {
            // Poll, because the tracer gets no event when a process that is neither traced nor a child exits.
            match self.tracer.next(Some(Instant::now() + Duration::from_millis(20))) {
                Ok(Some(Event::Ended { process, .. })) => ended.push(process),
                Ok(Some(Event::Crashed { process, .. })) => system::kill(process, Signal::KILL),
                Ok(None) => {}
                Err(_) => std::thread::sleep(Duration::from_millis(20)),
            }
            if deadline <= Instant::now() {
                return false;
            }
        }
        true
    }
}

/// Returns a process and its descendants.
fn process_tree(root: Pid) -> Vec<Pid> {
    let (mut children, mut process_tree, mut next) = (process::children(), vec![root], 0);
    while let Some(&parent) = process_tree.get(next) {
        process_tree.extend(children.remove(&parent).unwrap_or_default());
        next += 1;
    }
    process_tree
}

/// Finds the process that is stuck. It skips wrappers, which wait for a child, and the later commands of a pipeline,
/// which wait for input.
fn stuck_process(mut process: Pid) -> Pid {
    let mut children = process::children();
    let waits_in = |process: Pid, functions: &[&str]| {
        let wait_channel = process::read(process, "wchan");
        functions.iter().any(|known| wait_channel.contains(known))
    };
    while let Some(own) =
        children.remove(&process).filter(|_| waits_in(process, &["do_wait", "sigsuspend", "pipe_read"]))
    {
        let youngest = own.iter().rev().find(|child| !waits_in(**child, &["pipe_read"]));
        process = *youngest.unwrap_or(&own[0]);
    }
    process
}
