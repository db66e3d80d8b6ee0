//! The state of a running supervisor, which the handlers of crashes and of hangs share.

use std::{
    io::{self, Write},
    time::Duration,
};

use inquest_native::Stopped;

use super::{
    config::Config,
    failure::{Capture, Failure, without_stack},
    process,
    stderr::Relay,
    system::Pid,
    tracer::Tracer,
};

pub(super) struct Supervisor<'a> {
    pub(super) config: &'a Config,
    pub(super) tracer: Tracer,
    pub(super) relay: Option<Relay>,
    /// Receives each failure.
    pub(super) report: &'a mut dyn FnMut(Failure),
}

impl Supervisor<'_> {
    /// Returns what the program wrote to standard error since the last call, and no longer ago than `age`.
    pub(super) fn take_stderr(&self, age: Duration) -> String {
        self.relay.as_ref().map(|relay| relay.take_text(age)).unwrap_or_default()
    }

    /// Dumps a stopped process. If it could not be stopped, the failure gets a trace of this `kind` without frames.
    pub(super) fn capture_failure(&self, process: Pid, stopped: io::Result<Stopped>, kind: &str) -> Failure {
        let full_dump = |(stopped, bytes): (&Stopped, u32)| {
            let mut file = tempfile::tempfile().ok()?;
            file.write_all(&stopped.full_minidump(bytes)).ok().map(|()| file)
        };
        Failure {
            full_dump: stopped.as_ref().ok().zip(self.config.full_dump_bytes).and_then(full_dump),
            capture: match stopped {
                Ok(stopped) => Capture::Minidump(stopped.minidump()),
                Err(error) => {
                    Capture::Trace(Box::new(without_stack(kind, &format!("ptrace failed: {error}"))))
                }
            },
            is_hang: false,
            message: String::new(),
            executable: process::executable(process),
        }
    }
}
