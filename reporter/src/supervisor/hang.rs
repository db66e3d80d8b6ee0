//! What happens when the time is up: the process that is stuck gives the stacks of all its threads, and the
//! program is ended.

use std::{
    env,
    ffi::{OsString, c_int},
    io::{Read, Seek},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use inquest_native::Reason;
use inquest_stacktrace::{Trace, parse};

use super::{
    Account, Supervisor,
    process::{self, Status},
    system::{self, Pid},
    tracer::Event,
};

/// How long a runtime may take to print its threads.
const PRINT_PATIENCE: Duration = Duration::from_secs(20);
/// How long the program may take to end by itself.
const GRACE: Duration = Duration::from_secs(2);
/// The kind and the owner of the note that Go's linker writes.
const GO_NOTE: &[u8] = b"\x04\0\0\0Go\0\0";
const FAULT_HANDLER: &str = "PYTHONFAULTHANDLER";

/// Python prints its threads on a signal only if this is set when it starts.
pub(super) fn environment() -> Vec<OsString> {
    Vec::from_iter(env::var_os(FAULT_HANDLER).is_none().then(|| format!("{FAULT_HANDLER}=1").into()))
}

impl Supervisor<'_> {
    pub(super) fn hung(&mut self) {
        let family = family(self.tracer.main());
        let process = stuck_process(self.tracer.main());
        let thread = process::threads(process).into_iter().find(|thread| Status::of(*thread).is_alive());
        let thread = thread.unwrap_or(process);
        let stopped = self.tracer.stop(process, Reason::Hang { thread: thread as u32 });
        let mut failure = self.failure(process, stopped, "");
        failure.is_hang = true;
        let mut ended = Vec::new();
        if let Some(trace) = self.ask_runtime(process, thread, &mut ended) {
            // The kind would be that of the signal which asked.
            failure.account =
                Account::Trace(Box::new(Trace { kind: String::new(), message: String::new(), ..trace }));
        }
        (self.report)(failure);

        for signal in [libc::SIGTERM, libc::SIGKILL] {
            let living = family.iter().filter(|it| !ended.contains(it) && Status::of(**it).is_alive());
            living.for_each(|process| system::kill(*process, signal));
            self.run_until(&family, GRACE, &mut ended);
        }
    }

    /// The stacks in the program's own language, since those of an interpreter are alike for every hang.
    fn ask_runtime(&mut self, process: Pid, thread: Pid, ended: &mut Vec<Pid>) -> Option<Trace> {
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
            if !self.run_until(&[jcmd], PRINT_PATIENCE, ended) {
                system::kill(jcmd, libc::SIGKILL);
            }
            let mut text = Vec::new();
            printed.rewind().and_then(|()| printed.read_to_end(&mut text)).ok()?;
            return parse(&String::from_utf8_lossy(&text)).ok();
        }
        let signal: c_int = match () {
            () if name.starts_with("python") => libc::SIGABRT,
            () if process::executable_holds(process, &[GO_NOTE]) => libc::SIGQUIT,
            () => return None,
        };
        self.relay.as_ref().filter(|_| Status::of(process).catches(signal))?.take_text(Duration::ZERO);
        // The runtime blames the thread that takes the signal.
        system::kill_thread(process, thread, signal);
        self.run_until(&[process], PRINT_PATIENCE, ended);
        parse(&self.relay.as_ref()?.take_text(Duration::MAX)).ok()
    }

    /// Lets everything run until these processes have ended, and says whether they have. A process that
    /// crashes now does so because it was told to, and is killed before it writes a core file.
    fn run_until(&mut self, processes: &[Pid], patience: Duration, ended: &mut Vec<Pid>) -> bool {
        let deadline = Instant::now() + patience;
        while processes.iter().any(|process| !ended.contains(process) && Status::of(*process).is_alive()) {
            // The end of a process that is neither traced nor a child is no event.
            match self.tracer.next(Some(Instant::now() + Duration::from_millis(20))) {
                Ok(Some(Event::Ended { process, .. })) => ended.push(process),
                Ok(Some(Event::Crashed { process, .. })) => system::kill(process, libc::SIGKILL),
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

/// A process and its descendants.
fn family(root: Pid) -> Vec<Pid> {
    let (mut children, mut family, mut next) = (process::children(), vec![root], 0);
    while let Some(&parent) = family.get(next) {
        family.extend(children.remove(&parent).unwrap_or_default());
        next += 1;
    }
    family
}

/// Passes over wrappers, which wait for a child, and over the later commands of a pipeline, which wait for input.
fn stuck_process(mut process: Pid) -> Pid {
    let mut children = process::children();
    let waits_in = |process: Pid, places: &[&str]| {
        let place = process::read(process, "wchan");
        places.iter().any(|known| place.contains(known))
    };
    while let Some(own) =
        children.remove(&process).filter(|_| waits_in(process, &["do_wait", "sigsuspend", "pipe_read"]))
    {
        let youngest = own.iter().rev().find(|child| !waits_in(**child, &["pipe_read"]));
        process = *youngest.unwrap_or(&own[0]);
    }
    process
}
