//! Running a program on one input after another.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::mem::offset_of;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use inquest_symex_abi::shared::{
    COUNTER_OFFSET, Ending, MAX_ARGS, MAX_FRAMES, MAX_INPUT_BYTES, MAX_NAME_BYTES, Mode, Report, Request,
    Shared,
};
use tempfile::TempDir;

use crate::memory::SharedMemory;
use crate::server::{End, Lost, Server};
use crate::symbols::Symbolizer;
use crate::{
    Block, Crash, CrashKind, Frame, Input, Line, Outcome, Probe, Program, Replay, RunError, SiteId, Trace,
    arena,
};

/// How many times longer than a fast run one in the traced bodies may take.
const TRACED_TIME_FACTOR: u32 = 10;
const INPUT_FILE: &str = "A";

#[derive(Clone, Debug)]
pub struct RunnerConfig {
    /// Arguments that come before the generated ones.
    pub fixed_args: Vec<Vec<u8>>,
    pub timeout: Duration,
    pub memory_bytes: u64,
    /// What the program may read besides the system's folders, such as its own shared libraries.
    pub readable: Vec<PathBuf>,
}

impl Default for RunnerConfig {
    fn default() -> Self {
        Self {
            fixed_args: Vec::new(),
            timeout: Duration::from_secs(1),
            memory_bytes: 2 << 30,
            readable: Vec::new(),
        }
    }
}

/// Runs a program in a sandbox of its own. A run that breaks the fork server gets a new one started.
pub struct Runner {
    server: Option<Server>,
    pub(crate) program: Arc<Program>,
    pub(crate) config: RunnerConfig,
    pub(crate) memory: SharedMemory,
    scratch: TempDir,
    symbolizer: Symbolizer,
    hits: Vec<u8>,
}

impl Runner {
    pub fn start(program: Arc<Program>, config: RunnerConfig) -> Result<Self, RunError> {
        let mut runner = Self {
            server: None,
            memory: SharedMemory::new(COUNTER_OFFSET + program.counter_bytes)?,
            scratch: tempfile::Builder::new().prefix("inquest-run").tempdir()?,
            symbolizer: Symbolizer::default(),
            hits: vec![0; program.blocks.len()],
            program,
            config,
        };
        runner.server()?;
        Ok(runner)
    }

    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    pub fn set_timeout(&mut self, timeout: Duration) {
        self.config.timeout = timeout;
    }

    pub fn run(&mut self, input: &Input) -> Result<Outcome, RunError> {
        Ok(self.run_in(Mode::Fast, input)?.0)
    }

    /// How often each block ran, up to 255, in the last call of `run`, `replay`, `lines` or `trace`.
    pub fn hits(&self) -> &[u8] {
        &self.hits
    }

    /// As [`Runner::run`], but keeps the end of the output. A sanitizer's report is in it, without lines.
    pub fn replay(&mut self, input: &Input) -> Result<Replay, RunError> {
        self.server()?.clear_output()?;
        let (outcome, _) = self.run_in(Mode::Replay, input)?;
        let (stdout, stderr) = self.server.as_ref().map(Server::output).transpose()?.unwrap_or_default();
        Ok(Replay { outcome, stdout, stderr })
    }

    /// The lines that a run reaches, in order, without those after a crash or a call that never returns.
    pub fn lines(&mut self, input: &Input) -> Result<(Outcome, Vec<Line>), RunError> {
        let (outcome, report) = self.run_in(Mode::Lines, input)?;
        let program = &*self.program;
        let crashed =
            report.crashed_counter.checked_sub(1).and_then(|it| program.block_of_counter(it as usize));
        let mut lines = BTreeSet::new();
        for (id, (block, hits)) in (0..).zip(program.blocks.iter().zip(&self.hits)) {
            lines.extend(match &outcome {
                _ if *hits == 0 => &[],
                // A block that ran more than once ran to its end before.
                Outcome::Crashed(crash) if crashed == Some(id) && *hits == 1 => {
                    lines_until(program, block, &crash.frames)
                }
                _ => &block.lines[..],
            });
        }
        Ok((outcome, lines.into_iter().collect()))
    }

    pub fn trace(&mut self, input: &Input) -> Result<Trace, RunError> {
        let (outcome, report) = self.run_in(Mode::Trace, input)?;
        Ok(arena::read(&self.memory, &report, &self.program, input, outcome))
    }

    /// Runs as far as one execution of a branch or a switch. `None` says that the run did not get there.
    pub fn probe(&mut self, input: &Input, site: SiteId, occurrence: u32) -> Result<Option<Probe>, RunError> {
        let Some(probe_site) = self.program.site_number(site) else { return Ok(None) };
        let request =
            Request { probe_site, probe_occurrence: occurrence, ..self.prepare(Mode::Probe, input)? };
        let (_, report) = self.execute(request, self.config.timeout.saturating_mul(TRACED_TIME_FACTOR))?;
        let probe =
            Probe { taken: report.probe_taken != 0, left: report.probe_left, right: report.probe_right };
        Ok((report.ending == Ending::Probed as u32).then_some(probe))
    }

    fn run_in(&mut self, mode: Mode, input: &Input) -> Result<(Outcome, Report), RunError> {
        let request = self.prepare(mode, input)?;
        let factor = if matches!(mode, Mode::Fast | Mode::Replay) { 1 } else { TRACED_TIME_FACTOR };
        self.memory.clear(COUNTER_OFFSET, self.program.counter_bytes);
        let (end, report) = self.execute(request, self.config.timeout.saturating_mul(factor))?;
        for unit in &self.program.units {
            let hits = &mut self.hits[unit.first_block as usize..][..unit.counters.len()];
            self.memory.read_into(COUNTER_OFFSET + unit.counters.start, hits);
        }
        Ok((self.outcome(end, &report), report))
    }

    /// Puts the input where the program will find it.
    fn prepare(&mut self, mode: Mode, input: &Input) -> Result<Request, RunError> {
        let file = input.file.as_deref().unwrap_or_default();
        let sizes = [
            ("arguments", input.args.len(), MAX_ARGS),
            ("bytes of arguments", input.args.iter().map(Vec::len).sum(), MAX_INPUT_BYTES),
            ("bytes of standard input", input.stdin.len(), MAX_INPUT_BYTES),
            ("bytes in its file", file.len(), MAX_INPUT_BYTES),
        ];
        if let Some(&(what, _, limit)) = sizes.iter().find(|(_, size, limit)| size > limit) {
            return Err(RunError::InputTooLarge { what, limit });
        }
        self.server()?.set_stdin(&input.stdin)?;
        inquest_sandbox::empty_folder(self.scratch.path())?;
        if input.file.is_some() {
            File::create_new(self.scratch.path().join(INPUT_FILE))?.write_all(file)?;
        }
        let mut offset = offset_of!(Shared, args);
        for arg in input.args.iter().map(|arg| until_nul(arg)) {
            self.memory.write(offset, arg);
            self.memory.write(offset + arg.len(), &[0_u8]);
            offset += arg.len() + 1;
        }
        Ok(Request {
            mode: mode as u32,
            arg_count: input.args.len() as u32,
            stdin_bytes: input.stdin.len() as u32,
            file_bytes: file.len() as u32,
            ..Request::default()
        })
    }

    pub(crate) fn execute(&mut self, request: Request, timeout: Duration) -> Result<(End, Report), RunError> {
        self.memory.write(offset_of!(Shared, request), &[request]);
        self.memory.write(offset_of!(Shared, report), &[Report::default()]);
        let end = self.server()?.run(timeout).unwrap_or_else(|Lost(end)| {
            self.server = None;
            end
        });
        Ok((end, self.memory.read(offset_of!(Shared, report))))
    }

    fn server(&mut self) -> Result<&mut Server, RunError> {
        Ok(match &mut self.server {
            Some(server) => server,
            slot => {
                slot.insert(Server::start(&self.program, &self.config, &self.memory, self.scratch.path())?)
            }
        })
    }

    fn outcome(&mut self, end: End, report: &Report) -> Outcome {
        let kind = match (Ending::ALL.get(report.ending as usize), end) {
            (Some(Ending::StackOverflow), _) => Ok(CrashKind::StackOverflow),
            (Some(Ending::Sanitizer), _) => Ok(CrashKind::Sanitizer(self.sanitizer_error())),
            (Some(Ending::Signal), _) => crash_kind(report.signal as i32),
            (_, End::TimedOut) => Err(Outcome::TimedOut),
            (_, End::Status(status)) if libc::WIFEXITED(status) => {
                Err(Outcome::Exited(libc::WEXITSTATUS(status)))
            }
            (_, End::Status(status)) => crash_kind(libc::WTERMSIG(status)),
        };
        kind.map_or_else(std::convert::identity, |kind| {
            let count = MAX_FRAMES.min(report.frame_count as usize);
            let addresses: Vec<u64> = self.memory.read_each(offset_of!(Shared, frames), count).collect();
            Outcome::Crashed(Crash { kind, frames: self.symbolizer.frames(&self.program, &addresses) })
        })
    }

    fn sanitizer_error(&self) -> String {
        let bytes = self.memory.read_each::<u8>(offset_of!(Shared, name), MAX_NAME_BYTES);
        bytes.take_while(u8::is_ascii_graphic).map(char::from).collect()
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.server = None;
        // The program may have left folders that a plain removal cannot enter. A failure only leaves litter.
        let _ = inquest_sandbox::empty_folder(self.scratch.path());
    }
}

pub(crate) fn until_nul(arg: &[u8]) -> &[u8] {
    arg.split(|byte| *byte == 0).next().unwrap_or_default()
}

/// The crash that a signal stands for, or else the outcome.
fn crash_kind(signal: i32) -> Result<CrashKind, Outcome> {
    match signal {
        libc::SIGSEGV => Ok(CrashKind::Segv),
        libc::SIGFPE => Ok(CrashKind::Fpe),
        libc::SIGABRT => Ok(CrashKind::Abort),
        libc::SIGBUS => Ok(CrashKind::Bus),
        libc::SIGILL | libc::SIGTRAP => Ok(CrashKind::Ill),
        _ => Err(Outcome::Killed(signal)),
    }
}

/// A block's lines up to that of the crash, or all if the crash is on none of them.
fn lines_until<'a>(program: &Program, block: &'a Block, frames: &[Frame]) -> &'a [Line] {
    let is_crash = |line: &Line| {
        frames.first().is_some_and(|top| top.line == line.line && top.file == program.file_path(line.file))
    };
    &block.lines[..block.lines.iter().rposition(is_crash).map_or(block.lines.len(), |last| last + 1)]
}
