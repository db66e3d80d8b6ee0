//! Runs a built tree's launch command, in any language.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::AtomicBool;

use inquest_runtimes::{Artifact, in_repository, log_of};
use inquest_sandbox::Exit;
use inquest_stacktrace::Trace;
use inquest_symex_search::{Executor, ExecutorError, Input, Run};

use super::native_stacks::{CrashHandler, name_frames};
use super::outcome_of;

const MAX_TRACES: usize = inquest_proto::v1::CheckResult::MAX_TRACES;

/// Runs an artifact. Standard error is merged into standard output, and an input's files are ignored.
pub(crate) struct ArtifactExecutor<'a> {
    artifact: &'a Artifact,
    handler: Option<CrashHandler>,
    cancel: &'a AtomicBool,
    pub(crate) last: Details,
}

/// Details of the last run, beyond its outcome.
pub(crate) struct Details {
    pub(crate) exit: Exit,
    /// The traces in the output. A test suite may print several.
    pub(crate) traces: Vec<Trace>,
    pub(crate) log: String,
}

impl<'a> ArtifactExecutor<'a> {
    /// With `is_native`, a crash handler is preloaded to record the traces of processes that print none.
    pub(crate) fn new(artifact: &'a Artifact, is_native: bool, cancel: &'a AtomicBool) -> io::Result<Self> {
        let handler = is_native.then(|| CrashHandler::new(artifact.scratch())).transpose()?;
        Ok(Self {
            artifact,
            handler,
            cancel,
            last: Details { exit: Exit::Cancelled, traces: Vec::new(), log: String::new() },
        })
    }

    fn traces_in(&self, output: &[u8]) -> Vec<Trace> {
        let mut traces = inquest_stacktrace::parse_all(&String::from_utf8_lossy(output)).unwrap_or_default();
        traces.dedup();
        // Keep the last traces: a test's own failure follows any traces that the program logged earlier.
        traces.drain(..traces.len().saturating_sub(MAX_TRACES));
        for trace in &mut traces {
            name_frames(trace, self.artifact.scratch());
            let related = trace.related.iter_mut().flat_map(|stack| &mut stack.frames);
            for frame in trace.frames.iter_mut().chain(related) {
                if let Some(path) = in_repository(&frame.file) {
                    (frame.file, frame.in_app) = (path.to_owned(), Some(true));
                }
            }
        }
        traces
    }
}

impl Executor for ArtifactExecutor<'_> {
    fn execute(&mut self, input: &Input) -> Result<Run, ExecutorError> {
        let mut command = self.artifact.command();
        command.args(input.args.iter().map(|arg| OsStr::from_bytes(arg)));
        self.handler.iter().for_each(|handler| handler.preload(&mut command));
        let output = command.run_cancellable(&input.stdin, self.cancel)?;
        let recorded = self.handler.as_ref().map(CrashHandler::take_stacks).unwrap_or_default();
        let texts = [&output.stdout, &recorded].into_iter();
        let traces: Vec<Trace> = texts.flat_map(|text| self.traces_in(text)).take(MAX_TRACES).collect();
        let outcome = outcome_of(output.exit, traces.last().cloned())?;
        self.last = Details { exit: output.exit, traces, log: log_of(&output) };
        Ok(Run { outcome, stdout: output.stdout, stderr: output.stderr, is_truncated: output.truncated })
    }
}
