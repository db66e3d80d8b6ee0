//! Builds programs for AFL++, and runs `afl-fuzz` on them in the sandbox.

mod files;
mod split;
#[cfg(test)]
mod tests;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use inquest_sandbox::{Command, Limits};
use inquest_symex_runner::Input;
use tempfile::TempDir;

use self::files::memory_file;
pub(crate) use self::files::set_up_working_directory;
use super::{Findings, Shape};
use crate::tools::{self, Shim};

pub(crate) const COMPILER: &str = "afl-clang-fast";
/// The environment variable that makes the compiler create a CmpLog build, which records the operands of comparisons.
pub(crate) const CMPLOG_VARIABLE: &str = "AFL_LLVM_CMPLOG";

pub(crate) const SEGMENTS: Shim = ("afl-segments.c", include_str!("segments.c"));
const SPLIT: Shim = ("afl-split.c", include_str!("split.c"));
const FINDINGS: &str = "findings/default";
const SEGMENTS_FD: i32 = 100;
/// The total size of the segments in `segments.c`. Only the pages that are touched use memory.
const SEGMENTS_BYTES: u64 = 4 << 30;
/// The extra time that `afl-fuzz` gets to start and to stop.
const GRACE: Duration = Duration::from_secs(20);
const MAX_FILE_BYTES: u64 = 16 << 20;
/// The variables that are always set for AFL++. The sandbox hides the kernel settings that AFL++ would check, and the
/// caller chooses the core.
const SETTINGS: [&str; 4] =
    ["AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES", "AFL_NO_AFFINITY", "AFL_NO_UI", "AFL_SKIP_CPUFREQ"];

/// A program that [`COMPILER`] has built and linked with [`link_args`].
pub(crate) struct Target {
    pub(crate) binary: PathBuf,
    /// The same program built with [`CMPLOG_VARIABLE`].
    pub(crate) cmplog: Option<PathBuf>,
    /// The paths that the program may read besides the system directories, such as its shared libraries.
    pub(crate) readable: Vec<PathBuf>,
}

impl Target {
    /// Creates both builds in `directory`. `words` are the compiler's arguments: sources, options and libraries.
    pub(crate) fn compile(directory: &Path, words: &[impl AsRef<OsStr>]) -> anyhow::Result<Self> {
        let link_args = link_args(directory)?;
        let compile = |name: &str, variable: Option<&str>| {
            let binary = std::path::absolute(directory.join(name))?;
            let mut command = tools::command(COMPILER, directory);
            command.envs(variable.map(|name| (name, "1"))).args(words).args(&link_args);
            tools::output(command.arg("-o").arg(&binary)).map(|_| binary)
        };
        let (binary, cmplog) = (compile("afl", None)?, compile("afl-cmplog", Some(CMPLOG_VARIABLE))?);
        Ok(Self { binary, cmplog: Some(cmplog), readable: Vec::new() })
    }

    /// Fuzzes for `budget`, and writes AFL++'s output to `out/afl.log`.
    pub(crate) fn fuzz(&self, shape: Shape, budget: Duration, out: &Path) -> anyhow::Result<Findings> {
        self.fuzz_with(&[], shape, budget, out)
    }

    /// Like [`Self::fuzz`], but stops soon after the first crash.
    pub(crate) fn fuzz_until_crash(
        &self,
        shape: Shape,
        budget: Duration,
        out: &Path,
    ) -> anyhow::Result<Findings> {
        self.fuzz_with(&["AFL_BENCH_UNTIL_CRASH"], shape, budget, out)
    }

    fn fuzz_with(
        &self,
        settings: &[&str],
        shape: Shape,
        budget: Duration,
        out: &Path,
    ) -> anyhow::Result<Findings> {
        let session = Session::new(self, seeds(shape), split::max_bytes(shape), budget)?;
        let mut command = session.command(settings)?;
        split::enable(&mut command, shape, session.scratch())?;
        let output = command.run(&[])?;

        let log = out.join("afl.log");
        fs::create_dir_all(out).with_context(|| format!("cannot create {}", out.display()))?;
        fs::write(&log, &output.stdout)?;
        ensure!(output.exit.success(), "afl-fuzz {}: see {}", output.exit, log.display());
        read_findings(&session, shape)
            .with_context(|| format!("cannot read what afl-fuzz found: see {}", log.display()))
    }
}

/// One run of `afl-fuzz`, with its directories.
pub(crate) struct Session<'a> {
    target: &'a Target,
    /// The command-line options of `afl-fuzz`.
    pub(crate) options: Vec<String>,
    budget: Duration,
    library_directory: TempDir,
    scratch: TempDir,
}

impl<'a> Session<'a> {
    pub(crate) fn new(
        target: &'a Target,
        seeds: impl IntoIterator<Item = Vec<u8>>,
        max_bytes: usize,
        budget: Duration,
    ) -> anyhow::Result<Self> {
        let (library_directory, scratch) = (tempfile::tempdir()?, tempfile::tempdir()?);
        fs::create_dir(scratch.path().join("seeds"))?;
        for (number, seed) in seeds.into_iter().enumerate() {
            fs::write(scratch.path().join(format!("seeds/{number}")), seed)?;
        }
        let options = [
            "-i",
            "seeds",
            "-o",
            "findings",
            "-G",
            &max_bytes.to_string(),
            "-V",
            &budget.as_secs().max(1).to_string(),
        ];
        Ok(Self { target, options: options.map(String::from).into(), budget, library_directory, scratch })
    }

    pub(crate) fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Creates the `afl-fuzz` command. Each of `settings` is an environment variable that is set to 1.
    pub(crate) fn command(&self, settings: &[&str]) -> anyhow::Result<Command> {
        let Target { binary, cmplog, readable } = self.target;
        let library = tools::compile_shim(self.library_directory.path(), SEGMENTS, "-shared")?;
        let segments = memory_file()?;
        segments.set_len(SEGMENTS_BYTES)?;
        let mut command = Command::new("afl-fuzz", self.scratch());
        command.args(&self.options);
        if let Some(cmplog) = cmplog {
            command.arg("-c").arg(std::path::absolute(cmplog)?);
        }
        command.arg("--").arg(std::path::absolute(binary)?);
        for path in [binary, &library].into_iter().chain(cmplog).chain(readable) {
            command.read_only(path);
        }
        for name in SETTINGS.iter().chain(settings) {
            command.env(name, "1");
        }
        command.env("LD_PRELOAD", &library).pass_fd(segments, SEGMENTS_FD);
        let limits =
            Limits { wall_time: Some(self.budget + GRACE), file_bytes: MAX_FILE_BYTES, ..Limits::default() };
        command.limits(limits).fork_server().merge_output();
        Ok(command)
    }

    /// Returns the files that `afl-fuzz` has saved so far. `kind` is `queue` or `crashes`.
    pub(crate) fn findings(&self, kind: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.scratch().join(FINDINGS).join(kind)).into_iter().flatten().flatten();
        let is_input = |entry: &fs::DirEntry| {
            entry.file_type().is_ok_and(|kind| kind.is_file())
                && entry.file_name().as_encoded_bytes().starts_with(b"id:")
        };
        entries.filter(is_input).map(|entry| entry.path()).collect()
    }

    pub(crate) fn figure(&self, name: &str) -> anyhow::Result<f64> {
        let statistics = fs::read_to_string(self.scratch().join(FINDINGS).join("fuzzer_stats"))?;
        let value = statistics.lines().find_map(|line| line.strip_prefix(name)?.split_once(':'));
        value.and_then(|(_, value)| value.trim().parse().ok()).with_context(|| format!("no {name}"))
    }
}

/// Compiles the shims in `directory`, and returns the extra arguments for linking a target.
pub(crate) fn link_args(directory: &Path) -> anyhow::Result<Vec<String>> {
    tools::wrap_main(directory, &[SEGMENTS, SPLIT])
}

/// Returns AFL++'s seed corpus: inputs like Inquest's initial inputs, and one of the maximum length, so that CmpLog has
/// room to write.
fn seeds(shape: Shape) -> Vec<Vec<u8>> {
    const TEXT: &[u8] = b"abcdefgh 12345678\n";
    let mut argument_lists: Vec<Vec<&[u8]>> = vec![Vec::new()];
    for count in 1..=usize::from(shape.args) {
        argument_lists.extend([&b"abcd"[..], b"12", b"A"].map(|arg| vec![arg; count]));
    }
    let short = argument_lists.iter().map(|args| split::join(args, TEXT, shape));
    short.chain([vec![b'a'; split::max_bytes(shape)]]).collect()
}

fn read_findings(session: &Session, shape: Shape) -> anyhow::Result<Findings> {
    let inputs = |kind: &str| -> anyhow::Result<Vec<Input>> {
        session.findings(kind).iter().map(|path| Ok(split::split(&fs::read(path)?, shape))).collect()
    };
    let runs = session.figure("execs_done")?;
    // The run time that AFL++ reports is truncated to whole seconds.
    let seconds = runs / session.figure("execs_per_sec")?;
    Ok(Findings { tests: inputs("queue")?, crashes: inputs("crashes")?, runs: runs as u64, seconds })
}
