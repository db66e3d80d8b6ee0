//! Builds programs for AFL++, and runs `afl-fuzz` on them in the sandbox.

mod split;
#[cfg(test)]
mod tests;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use inquest_sandbox::{Command, Limits};
use inquest_symex_runner::Input;

use super::{Findings, Shape};
use crate::tools::{self, Shim};

pub(crate) const COMPILER: &str = "afl-clang-fast";
/// Set while compiling, this makes the build that records the operands of comparisons.
pub(crate) const CMPLOG_VARIABLE: &str = "AFL_LLVM_CMPLOG";

const SEGMENTS: Shim = ("afl-segments.c", include_str!("segments.c"));
const SPLIT: Shim = ("afl-split.c", include_str!("split.c"));
const SEGMENTS_FD: i32 = 100;
/// Room for all of `segments.c`'s segments. Only the pages that are touched take memory.
const SEGMENTS_BYTES: u64 = 4 << 30;
/// How long `afl-fuzz` may take to start and to notice that its time is up.
const GRACE: Duration = Duration::from_secs(20);
const MAX_FILE_BYTES: u64 = 16 << 20;
/// The sandbox hides the kernel's settings that AFL++ would check, and the caller chooses the core.
const SETTINGS: [&str; 4] =
    ["AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES", "AFL_NO_AFFINITY", "AFL_NO_UI", "AFL_SKIP_CPUFREQ"];

/// A program that [`COMPILER`] has built and linked with [`link_words`].
pub(crate) struct Target {
    pub(crate) binary: PathBuf,
    /// The same program built with [`CMPLOG_VARIABLE`].
    pub(crate) cmplog: Option<PathBuf>,
    /// What it may read besides the system's folders, such as its shared libraries.
    pub(crate) readable: Vec<PathBuf>,
}

impl Target {
    /// Makes both builds in `folder`. `words` are the compiler's sources, options and libraries.
    pub(crate) fn compile(folder: &Path, words: &[impl AsRef<OsStr>]) -> anyhow::Result<Self> {
        let link_words = link_words(folder)?;
        let compile = |name: &str, variable: Option<&str>| {
            let binary = std::path::absolute(folder.join(name))?;
            let mut command = tools::command(COMPILER, folder);
            command.envs(variable.map(|name| (name, "1"))).args(words).args(&link_words);
            tools::output(command.arg("-o").arg(&binary)).map(|_| binary)
        };
        let (binary, cmplog) = (compile("afl", None)?, compile("afl-cmplog", Some(CMPLOG_VARIABLE))?);
        Ok(Self { binary, cmplog: Some(cmplog), readable: Vec::new() })
    }

    /// Fuzzes for `budget`, and leaves AFL++'s output in `out/afl.log`.
    pub(crate) fn fuzz(&self, shape: Shape, budget: Duration, out: &Path) -> anyhow::Result<Findings> {
        self.fuzz_with(&[], shape, budget, out)
    }

    /// As [`Self::fuzz`], but ends soon after the first crash.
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
        let (library_folder, scratch) = (tempfile::tempdir()?, tempfile::tempdir()?);
        let library = tools::compile_shim(library_folder.path(), SEGMENTS, "-shared")?;
        let segments = memory_file()?;
        segments.set_len(SEGMENTS_BYTES)?;
        let max_bytes = split::max_bytes(shape);
        write_seeds(&scratch.path().join("seeds"), shape)?;

        let mut command = Command::new("afl-fuzz", scratch.path());
        command.args(["-i", "seeds", "-o", "findings"]);
        command.args(["-G", &max_bytes.to_string(), "-V", &budget.as_secs().max(1).to_string()]);
        if let Some(cmplog) = &self.cmplog {
            command.arg("-c").arg(std::path::absolute(cmplog)?);
        }
        command.arg("--").arg(std::path::absolute(&self.binary)?);
        for path in [&self.binary, &library].into_iter().chain(&self.cmplog).chain(&self.readable) {
            command.read_only(path);
        }
        for name in SETTINGS.iter().chain(settings) {
            command.env(name, "1");
        }
        command.env("LD_PRELOAD", &library).pass_fd(segments, SEGMENTS_FD);
        split::enable(&mut command, shape, scratch.path())?;
        let limits =
            Limits { wall_time: Some(budget + GRACE), file_bytes: MAX_FILE_BYTES, ..Limits::default() };
        let output = command.limits(limits).fork_server().merge_output().run(&[])?;

        let log = out.join("afl.log");
        fs::create_dir_all(out).with_context(|| format!("cannot make {}", out.display()))?;
        fs::write(&log, &output.stdout)?;
        ensure!(output.exit.success(), "afl-fuzz {}: see {}", output.exit, log.display());
        read_findings(&scratch.path().join("findings/default"), shape)
            .with_context(|| format!("cannot read what afl-fuzz found: see {}", log.display()))
    }
}

/// Compiles the shims in `folder`, and gives what must be added to the command that links a target.
pub(crate) fn link_words(folder: &Path) -> anyhow::Result<Vec<String>> {
    tools::wrap_main(folder, &[SEGMENTS, SPLIT])
}

fn memory_file() -> anyhow::Result<File> {
    tempfile::tempfile_in("/dev/shm").context("cannot make a file in /dev/shm")
}

/// AFL++ starts from inputs like Inquest's first ones, and from the longest, in which CmpLog has room to write.
fn write_seeds(folder: &Path, shape: Shape) -> std::io::Result<()> {
    const TEXT: &[u8] = b"abcdefgh 12345678\n";
    let mut argument_lists: Vec<Vec<&[u8]>> = vec![Vec::new()];
    for count in 1..=usize::from(shape.args) {
        argument_lists.extend([&b"abcd"[..], b"12", b"A"].map(|arg| vec![arg; count]));
    }
    fs::create_dir(folder)?;
    for (number, args) in argument_lists.iter().enumerate() {
        fs::write(folder.join(format!("short-{number}")), split::join(args, TEXT, shape))?;
    }
    fs::write(folder.join("longest"), vec![b'a'; split::max_bytes(shape)])
}

fn read_findings(folder: &Path, shape: Shape) -> anyhow::Result<Findings> {
    let inputs = |kind: &str| -> anyhow::Result<Vec<Input>> {
        let mut inputs = Vec::new();
        for entry in fs::read_dir(folder.join(kind))? {
            let entry = entry?;
            if entry.file_type()?.is_file() && entry.file_name().as_encoded_bytes().starts_with(b"id:") {
                inputs.push(split::split(&fs::read(entry.path())?, shape));
            }
        }
        Ok(inputs)
    };
    let statistics = fs::read_to_string(folder.join("fuzzer_stats"))?;
    let figure = |name: &str| {
        let value = statistics.lines().find_map(|line| line.strip_prefix(name)?.split_once(':'));
        value.and_then(|(_, value)| value.trim().parse::<f64>().ok()).with_context(|| format!("no {name}"))
    };
    let runs = figure("execs_done")?;
    // Its own figure for the time is cut to whole seconds.
    let seconds = runs / figure("execs_per_sec")?;
    Ok(Findings { tests: inputs("queue")?, crashes: inputs("crashes")?, runs: runs as u64, seconds })
}
