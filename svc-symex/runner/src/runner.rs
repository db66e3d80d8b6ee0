//! Running a program on one input after another.

use std::collections::BTreeSet;
use std::mem::offset_of;
use std::sync::Arc;
use std::time::Duration;

use inquest_stacktrace::Frame;
use inquest_symex_abi::shared::{
    COUNTER_OFFSET, Ending, MAX_ARGS, MAX_FILES, MAX_FRAMES, MAX_INPUT_BYTES, MAX_NAME_BYTES, MAX_VARIABLES,
    Mode, Order, Report, Request, Shared,
};
use inquest_symex_search::{Run, clock};

use crate::affinity::CoreBinding;
use crate::external_accesses::ExternalAccesses;
use crate::memory::{SharedMemory, until_nul};
use crate::process_reuse::ProcessReuse;
use crate::server::{OUTPUT_TAIL_BYTES, RunStatus, Server, ServerLost};
use crate::symbols::Symbolizer;
use crate::workspace::Workspace;
use crate::{
    Block, ExecutionTrace, Input, Line, Outcome, Probe, Program, RunError, RunnerConfig, SiteId, arena,
};

/// The factor by which the timeout is extended for runs that use the traced function bodies.
const TRACED_TIME_FACTOR: u32 = 10;
/// The cost of a run on a simulated clock: in a reused process, and in a new process.
const SIMULATED_COSTS: (Duration, Duration) = (Duration::from_micros(100), Duration::from_micros(600));

/// Runs a program in its own sandbox. If a run breaks the fork server, the runner starts a new server.
pub struct Runner {
    /// One sandbox for each [`Order`]. Its server starts when it is first needed.
    sandboxes: [Sandbox; 2],
    reuse: ProcessReuse,
    core: CoreBinding,
    processor_time: Option<Duration>,
    /// The initial timeout. Skipped sleeps cost no time, so they keep this limit when the timeout is shortened.
    first_timeout: Duration,
    pub(crate) program: Arc<Program>,
    pub(crate) config: RunnerConfig,
    pub(crate) memory: SharedMemory,
    symbolizer: Symbolizer,
    hits: Vec<u8>,
    /// The sandbox of the last traced run.
    last_traced: Order,
    /// The limit that ended the last run, if the run's server died too.
    exceeded_limit: Option<inquest_sandbox::Limit>,
}

/// A fork server and its working directory. The server is dropped first, so that nothing runs in the directory when it
/// is removed.
struct Sandbox {
    server: Option<Server>,
    workspace: Workspace,
}

impl Runner {
    pub fn start(program: Arc<Program>, config: RunnerConfig) -> Result<Self, RunError> {
        let sandbox = || Workspace::new().map(|workspace| Sandbox { server: None, workspace });
        let mut runner = Self {
            sandboxes: [sandbox()?, sandbox()?],
            reuse: ProcessReuse::default(),
            core: CoreBinding::default(),
            processor_time: None,
            first_timeout: config.timeout,
            memory: SharedMemory::new(COUNTER_OFFSET + program.counter_bytes)?,
            symbolizer: Symbolizer::default(),
            exceeded_limit: None,
            last_traced: Order::Fork,
            hits: vec![0; program.blocks.len()],
            program,
            config,
        };
        runner.server(Order::Fork)?;
        Ok(runner)
    }

    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    pub fn set_timeout(&mut self, timeout: Duration) {
        self.config.timeout = timeout;
    }

    /// Sets a tighter limit for runs in a reused process. It counts processor time, so other load on the machine has no
    /// effect.
    pub fn set_processor_time(&mut self, limit: Duration) {
        self.processor_time = Some(limit);
    }

    /// Runs in a new process.
    pub fn run(&mut self, input: &Input) -> Result<Outcome, RunError> {
        Ok(self.run_in(Order::Fork, Mode::Fast, input)?.0)
    }

    /// Runs in a process that earlier runs have used, if the program allows that.
    ///
    /// Such a run skips its sleeps, and sees the data that earlier runs left below its stack pointer. Confirm any
    /// result with [`Runner::run`] before reporting it.
    pub fn run_reusing_process(&mut self, input: &Input) -> Result<Outcome, RunError> {
        let order = self.reuse.next_order(&self.config);
        Ok(self.run_in(order, Mode::Fast, input)?.0)
    }

    /// The number of runs so far whose process was restored for reuse.
    pub fn restored_runs(&self) -> u64 {
        self.reuse.successes
    }

    /// Like [`Runner::run`]. If the run times out, also returns the stack of the function in which it was stuck.
    pub fn run_locating_hang(&mut self, input: &Input) -> Result<(Outcome, Vec<Frame>), RunError> {
        let request = Request { samples_hang: 1, ..self.prepare(Order::Fork, Mode::Fast, input)? };
        let (outcome, report) = self.count_blocks(Order::Fork, request)?;
        let frames = if outcome == Outcome::TimedOut { self.frames(&report) } else { Vec::new() };
        Ok((outcome, frames))
    }

    /// How often each block ran, up to 255, in the last run that was not a probe.
    pub fn hits(&self) -> &[u8] {
        &self.hits
    }

    /// The sorted lines of the blocks that the last run entered.
    pub fn entered_lines(&self) -> Vec<Line> {
        let entered = self.program.blocks.iter().zip(&self.hits).filter(|(_, hits)| **hits > 0);
        entered
            .flat_map(|(block, _)| block.lines.iter().copied())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    /// Like [`Runner::run`], but also returns the end of the output, which includes any sanitizer report.
    pub fn replay(&mut self, input: &Input) -> Result<Run, RunError> {
        self.server(Order::Fork)?.clear_output()?;
        let (outcome, _) = self.run_in(Order::Fork, Mode::Replay, input)?;
        let server = &self.sandboxes[Order::Fork as usize].server;
        let (stdout, stderr) = server.as_ref().map(Server::output).transpose()?.unwrap_or_default();
        let is_truncated = stdout.len().max(stderr.len()) as u64 == OUTPUT_TAIL_BYTES;
        Ok(Run { outcome, stdout, stderr: self.symbolizer.name_frames(&self.program, &stderr), is_truncated })
    }

    /// Runs an input and returns the sorted lines that it reached. Lines after a crash, or after a call that never
    /// returns, are left out.
    pub fn lines(&mut self, input: &Input) -> Result<(Outcome, Vec<Line>), RunError> {
        let (outcome, report) = self.run_in(Order::Fork, Mode::Lines, input)?;
        let program = &*self.program;
        let crashed =
            report.crashed_counter.checked_sub(1).and_then(|it| program.block_of_counter(it as usize));
        let mut lines = BTreeSet::new();
        for (id, (block, hits)) in (0..).zip(program.blocks.iter().zip(&self.hits)) {
            lines.extend(match &outcome {
                _ if *hits == 0 => &[],
                // A block that ran more than once has already run to its end.
                Outcome::Failed(crash) if crashed == Some(id) && *hits == 1 => {
                    lines_until(program, block, &crash.frames)
                }
                _ => &block.lines[..],
            });
        }
        Ok((outcome, lines.into_iter().collect()))
    }

    pub fn trace(&mut self, input: &Input) -> Result<ExecutionTrace, RunError> {
        let order = self.reuse.next_order(&self.config);
        self.last_traced = order;
        let paths = input.named_files.iter().take(MAX_FILES).map(|(path, _)| path.as_bytes());
        let count = self.write_strings(offset_of!(Shared, file_paths), paths);
        self.memory.write(offset_of!(Shared, file_count), &[count]);
        self.memory.write(offset_of!(Shared, lookup_bytes), &[0_u32]);
        let (outcome, report) = self.run_in(order, Mode::Trace, input)?;
        Ok(arena::read(&self.memory, &report, &self.program, input, outcome))
    }

    /// Returns the files and variables that the last run looked up, and the files that it left. That run must have been
    /// traced.
    pub fn external_accesses(&self) -> ExternalAccesses {
        ExternalAccesses::read(&self.memory, &self.sandboxes[self.last_traced as usize].workspace)
    }

    /// Runs until a given execution of a branch or a switch. Returns `None` if the run does not get there.
    pub fn probe(&mut self, input: &Input, site: SiteId, occurrence: u32) -> Result<Option<Probe>, RunError> {
        let Some(probe_site) = self.program.site_number(site) else { return Ok(None) };
        let order = self.reuse.next_order(&self.config);
        let request =
            Request { probe_site, probe_occurrence: occurrence, ..self.prepare(order, Mode::Probe, input)? };
        let (_, report) = self.send(order, request)?;
        let probe =
            Probe { taken: report.probe_taken != 0, left: report.probe_left, right: report.probe_right };
        Ok((report.ending == Ending::Probed as u32).then_some(probe))
    }

    fn run_in(&mut self, order: Order, mode: Mode, input: &Input) -> Result<(Outcome, Report), RunError> {
        let request = self.prepare(order, mode, input)?;
        self.count_blocks(order, request)
    }

    fn count_blocks(&mut self, order: Order, request: Request) -> Result<(Outcome, Report), RunError> {
        self.memory.clear(COUNTER_OFFSET, self.program.counter_bytes);
        let (end, report) = self.send(order, request)?;
        for unit in &self.program.units {
            let hits = &mut self.hits[unit.first_block as usize..][..unit.counters.len()];
            self.memory.read_into(COUNTER_OFFSET + unit.counters.start, hits);
        }
        Ok((self.outcome(order, end, &report), report))
    }

    /// Writes the input to where the program will read it.
    fn prepare(&mut self, order: Order, mode: Mode, input: &Input) -> Result<Request, RunError> {
        let file = input.file.as_deref().unwrap_or_default();
        let variable_bytes = input.env.iter().map(|(name, value)| name.len() + value.len()).sum();
        let sizes = [
            ("environment variables", input.env.len(), MAX_VARIABLES),
            ("bytes of environment variables", variable_bytes, MAX_INPUT_BYTES),
            ("arguments", input.args.len(), MAX_ARGS),
            ("bytes of arguments", input.args.iter().map(Vec::len).sum(), MAX_INPUT_BYTES),
            ("bytes of standard input", input.stdin.len(), MAX_INPUT_BYTES),
            ("bytes in its file", file.len(), MAX_INPUT_BYTES),
        ];
        if let Some(&(what, _, limit)) = sizes.iter().find(|(_, size, limit)| size > limit) {
            return Err(RunError::InputTooLarge { what, limit });
        }
        self.server(order)?.set_stdin(&input.stdin)?;
        self.sandboxes[order as usize].workspace.prepare(input)?;
        self.write_strings(offset_of!(Shared, args), &input.args);
        let assignments = input.env.iter().map(|(name, value)| [name.as_bytes(), b"=", value].concat());
        let count = self.write_strings(offset_of!(Shared, variables), assignments);
        self.memory.write(offset_of!(Shared, variable_count), &[count]);
        Ok(Request {
            mode: mode as u32,
            arg_count: input.args.len() as u32,
            stdin_bytes: input.stdin.len() as u32,
            file_bytes: file.len() as u32,
            ..Request::default()
        })
    }

    /// Writes consecutive NUL-terminated strings to shared memory, and returns their number.
    fn write_strings(&mut self, mut offset: usize, strings: impl IntoIterator<Item: AsRef<[u8]>>) -> u32 {
        let mut count = 0;
        for string in strings {
            let string = until_nul(string.as_ref());
            self.memory.write(offset, string);
            self.memory.write(offset + string.len(), &[0_u8]);
            (offset, count) = (offset + string.len() + 1, count + 1);
        }
        count
    }

    /// Executes a request that needs no input.
    pub(crate) fn execute(&mut self, request: Request) -> Result<(RunStatus, Report), RunError> {
        let order = self.reuse.next_order(&self.config);
        self.send(order, request)
    }

    fn send(&mut self, order: Order, request: Request) -> Result<(RunStatus, Report), RunError> {
        let factor = match Mode::ALL[request.mode as usize] {
            Mode::Fast | Mode::Replay => 1,
            Mode::Lines | Mode::Probe | Mode::Trace | Mode::Call => TRACED_TIME_FACTOR,
        };
        let timeout = self.config.timeout.saturating_mul(factor);
        let processor_time = self.processor_time.filter(|_| order == Order::Rewind);
        let limit = processor_time.map_or(timeout, |time| time.saturating_mul(factor));
        // Start the server before pinning, because starting it unpins this thread.
        self.server(order)?;
        let core = if self.config.is_for_many_runs { self.core.renew() } else { None };
        let microseconds = |time: Duration| time.as_micros().try_into().unwrap_or(u64::MAX);
        let request = Request {
            core: core.map_or(0, |core| core + 1),
            limit_microseconds: microseconds(limit),
            sleep_microseconds: microseconds(self.first_timeout),
            ..request
        };
        self.memory.write(offset_of!(Shared, request), &[request]);
        self.memory.write(offset_of!(Shared, report), &[Report::default()]);
        let end = self.server(order)?.run(order, timeout).unwrap_or_else(|ServerLost(end)| {
            self.exceeded_limit =
                self.sandboxes[order as usize].server.take().and_then(|mut it| it.take_exceeded_limit());
            end
        });
        let report: Report = self.memory.read(offset_of!(Shared, report));
        let is_rewound = matches!(end, RunStatus::Restored(_));
        if order == Order::Rewind {
            self.reuse.record(is_rewound);
        }
        let is_overdue = report.ending == Ending::Overdue as u32 || matches!(end, RunStatus::TimedOut);
        clock::charge(|| match order {
            _ if is_overdue => limit,
            Order::Rewind => SIMULATED_COSTS.0 * factor,
            Order::Fork => SIMULATED_COSTS.1 * factor,
        });
        if !is_rewound || report.left_files_alone == 0 {
            self.sandboxes[order as usize].workspace.mark_changed();
        }
        Ok((if is_overdue { RunStatus::TimedOut } else { end }, report))
    }

    fn server(&mut self, order: Order) -> Result<&mut Server, RunError> {
        let Sandbox { server, workspace } = &mut self.sandboxes[order as usize];
        Ok(match server {
            Some(server) => server,
            slot => {
                self.core.release();
                slot.insert(Server::start(&self.program, &self.config, &self.memory, workspace.path())?)
            }
        })
    }

    fn outcome(&mut self, order: Order, end: RunStatus, report: &Report) -> Outcome {
        let signal = match (Ending::ALL.get(report.ending as usize), end) {
            (Some(Ending::StackOverflow), _) => return self.crash("stack-overflow".to_owned(), report),
            (Some(Ending::Sanitizer), _) => return self.crash(self.sanitizer_error(), report),
            (Some(Ending::Signal), _) => report.signal as i32,
            (_, RunStatus::TimedOut) => return Outcome::TimedOut,
            (_, RunStatus::Status(status) | RunStatus::Restored(status)) if libc::WIFEXITED(status) => {
                return Outcome::Exited(libc::WEXITSTATUS(status));
            }
            (_, RunStatus::Status(status) | RunStatus::Restored(status)) => libc::WTERMSIG(status),
        };
        if let Some(kind) = crash_kind(signal) {
            return self.crash(kind.to_owned(), report);
        }
        let exceeded_limit =
            self.sandboxes[order as usize].server.as_mut().and_then(Server::take_exceeded_limit);
        self.exceeded_limit.take().or(exceeded_limit).map_or(Outcome::Killed(signal), Outcome::of_limit)
    }

    fn crash(&mut self, kind: String, report: &Report) -> Outcome {
        let frames = self.frames(report);
        Outcome::Failed(Box::new(inquest_stacktrace::Trace { kind, frames, ..Default::default() }))
    }

    fn frames(&mut self, report: &Report) -> Vec<Frame> {
        let count = MAX_FRAMES.min(report.frame_count as usize);
        let addresses: Vec<u64> = self.memory.read_each(offset_of!(Shared, frames), count).collect();
        self.symbolizer.frames(&self.program, &addresses)
    }

    fn sanitizer_error(&self) -> String {
        let bytes = self.memory.read_each::<u8>(offset_of!(Shared, name), MAX_NAME_BYTES);
        bytes.take_while(u8::is_ascii_graphic).map(char::from).collect()
    }
}

/// Returns the kind of crash that a signal indicates, or `None` if the signal does not indicate a bug in the program.
pub fn crash_kind(signal: i32) -> Option<&'static str> {
    Some(match signal {
        libc::SIGSEGV => "SIGSEGV",
        libc::SIGFPE => "SIGFPE",
        libc::SIGABRT => "SIGABRT",
        libc::SIGBUS => "SIGBUS",
        libc::SIGILL | libc::SIGTRAP => "SIGILL",
        _ => return None,
    })
}

/// Returns a block's lines up to the crash's line, or all its lines if the crash is on none of them.
fn lines_until<'a>(program: &Program, block: &'a Block, frames: &[Frame]) -> &'a [Line] {
    let is_crash = |line: &Line| {
        frames
            .first()
            .is_some_and(|top| top.line == Some(line.line) && top.file == program.file_path(line.file))
    };
    &block.lines[..block.lines.iter().rposition(is_crash).map_or(block.lines.len(), |last| last + 1)]
}
