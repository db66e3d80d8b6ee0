//! A directory of sources to build, and questions about what was built.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::Arc;
use std::time::Duration;

use inquest_symex_runner::{
    Event, ExecutionTrace, ExprId, Input, Op, Outcome, Program, Record, Runner, RunnerConfig, Stream,
};
use tempfile::TempDir;

pub(crate) const COMPILER: &str = env!("CARGO_BIN_EXE_inquest-cc");
pub(crate) const PLAIN: &[&str] = &["-O0"];
pub(crate) const OPTIMISED: &[&str] = &["-O2"];
pub(crate) const SANITISED: &[&str] = &["-O0", "-fsanitize=address"];
pub(crate) const FORTIFIED: &[&str] = &["-O2", "-g", "-D_FORTIFY_SOURCE=2"];
pub(crate) const SANITISED_OPTIMISED: &[&str] = &["-O2", "-fsanitize=address"];

const HEADERS: &[&str] =
    &["assert", "ctype", "getopt", "math", "signal", "stdint", "stdio", "stdlib", "string", "unistd"];

pub(crate) struct Project {
    directory: TempDir,
}

impl Project {
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        let project = Self { directory: tempfile::tempdir().unwrap() };
        for (name, text) in files {
            std::fs::create_dir_all(project.path(name).parent().unwrap()).unwrap();
            std::fs::write(project.path(name), text).unwrap();
        }
        project
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub(crate) fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.directory.path()).env_remove("INQUEST_OPT").env_remove("INQUEST_SANITIZE");
        command
    }

    pub(crate) fn cc(&self, args: &[&str]) -> Output {
        succeed(self.command(COMPILER).args(args))
    }

    pub(crate) fn runner(self, binary: &str) -> Built {
        let config = RunnerConfig {
            timeout: Duration::from_secs(30),
            readable: vec![self.path("")],
            ..RunnerConfig::default()
        };
        let program = Arc::new(Program::load(&self.path(binary)).unwrap());
        Built { runner: Runner::start(program, config).unwrap(), project: self }
    }
}

pub(crate) fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub(crate) struct Built {
    pub(crate) runner: Runner,
    pub(crate) project: Project,
}

/// Builds `main.c`, which may use the common headers without including them.
pub(crate) fn build(source: &str, flags: &[&str]) -> Built {
    let project = Project::new(&[("main.c", source)]);
    let includes: Vec<_> = HEADERS.iter().map(|name| format!("-include{name}.h")).collect();
    let includes: Vec<_> = includes.iter().map(String::as_str).collect();
    project.cc(&[flags, &includes, &["-D_GNU_SOURCE", "-w", "main.c", "-o", "main", "-lm"]].concat());
    project.runner("main")
}

pub(crate) fn stdin(bytes: impl AsRef<[u8]>) -> Input {
    Input { stdin: bytes.as_ref().to_vec(), ..Input::default() }
}

pub(crate) fn args(words: &[&str]) -> Input {
    Input { args: words.iter().map(|word| word.as_bytes().to_vec()).collect(), ..Input::default() }
}

/// The number of the one line that holds this text.
pub(crate) fn line_of(source: &str, text: &str) -> u32 {
    let lines: Vec<_> = (1..).zip(source.lines()).filter(|(_, line)| line.contains(text)).collect();
    assert_eq!(lines.len(), 1, "{text:?} must be on exactly one line");
    lines[0].0
}

impl Built {
    pub(crate) fn run(&mut self, input: &Input) -> Outcome {
        self.runner.run(input).unwrap()
    }

    pub(crate) fn crash(&mut self, input: &Input) -> inquest_stacktrace::Trace {
        match self.run(input) {
            Outcome::Failed(crash) => *crash,
            other => panic!("{input:?} gave {other:?}"),
        }
    }

    /// Traces a run. Checks that it ends like a fast run, and that evaluating each node gives its recorded concrete
    /// value.
    pub(crate) fn trace(&mut self, input: &Input) -> ExecutionTrace {
        let outcome = self.run(input);
        let hits = self.runner.hits().to_vec();
        let trace = self.runner.trace(input).unwrap();
        assert_eq!((&trace.outcome, self.runner.hits()), (&outcome, &hits[..]));
        for (id, node) in (0..).zip(&trace.nodes) {
            let Some(value) = trace.evaluate(id, |id| trace.node(id).value) else { continue };
            if matches!(node.op, Op::MemCmp | Op::StrCmp | Op::StrCaseCmp) {
                assert_eq!(value as i32, (node.value as i32).signum(), "{node:?}");
            } else {
                assert_eq!(value, node.value, "{node:?}");
            }
        }
        trace
    }

    pub(crate) fn records_on<'t>(&self, trace: &'t ExecutionTrace, line: u32) -> Vec<&'t Record> {
        let line_of =
            |record: &Record| self.runner.program().sites[record.site as usize].line.map(|it| it.line);
        trace.records.iter().filter(|record| line_of(record) == Some(line)).collect()
    }

    /// The condition of the first branch on this line.
    pub(crate) fn condition_on(&self, trace: &ExecutionTrace, line: u32) -> ExprId {
        let condition = self.records_on(trace, line).into_iter().find_map(|record| match record.event {
            Event::Branch { condition, .. } => Some(condition),
            _ => None,
        });
        condition.unwrap_or_else(|| panic!("no branch on line {line} depends on the input"))
    }
}

/// The input bytes that an expression is computed from.
pub(crate) fn sources(trace: &ExecutionTrace, id: ExprId) -> BTreeSet<(Stream, u32)> {
    match trace.node(id) {
        node if node.op == Op::Input => BTreeSet::from([(inquest_symex_runner::stream_of(node.a), node.b)]),
        _ => trace.dependencies(id).flat_map(|id| sources(trace, id)).collect(),
    }
}

/// What the trace predicts for an expression on another input.
pub(crate) fn predict(trace: &ExecutionTrace, id: ExprId, input: &Input) -> u64 {
    let node = trace.node(id);
    let stream = || match inquest_symex_runner::stream_of(node.a) {
        stream @ (Stream::NamedFile(_) | Stream::Variable(_)) => input.bytes(stream),
        Stream::Stdin => &input.stdin,
        Stream::File => input.file.as_ref().unwrap(),
        Stream::Arg(index) => &input.args[index as usize],
    };
    match node.op {
        Op::Input => stream().get(node.b as usize).copied().unwrap_or(0).into(),
        Op::ArgCount => input.args.len() as u64,
        Op::Length => stream().len() as u64,
        _ => trace.evaluate(id, |id| predict(trace, id, input)).expect("no closed box is involved"),
    }
}
