//! Compares Inquest with AFL++ on gates: small programs that abort behind a library call, a checksum or a
//! floating-point condition.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use inquest_sandbox::{Command, Exit};
use inquest_symex_engine::{self as engine, Control, Finding, Limits, Options, Techniques};

use crate::generators::{self, Shape, afl};
use crate::tools;

/// The number of bytes that `gate.h` reads.
const INPUT_BYTES: u16 = 64;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A directory of programs in tests/benchmarks/gates, each with its solution
    set: PathBuf,
    /// Only the programs whose names start with one of these
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    only: Vec<String>,
    /// The time for each tool on each program
    #[arg(long, default_value = "10s", value_parser = humantime::parse_duration, value_name = "TIME")]
    budget: Duration,
    /// The level of optimisation for both tools
    #[arg(long, default_value = "2", value_parser = ["0", "1", "2"])]
    level: String,
    /// Disable parts of the engine, as in `inquest explore`
    #[arg(long, value_delimiter = ',', value_parser = Techniques::NAMES, value_name = "PART")]
    disable: Vec<String>,
    /// Do not run AFL++
    #[arg(long)]
    alone: bool,
    /// The directory for AFL++'s logs
    #[arg(long, default_value = "target/gates", value_name = "DIR")]
    out: PathBuf,
    /// The compiler to measure
    #[arg(long, default_value = "target/release/inquest-cc", value_name = "BINARY")]
    inquest_cc: PathBuf,
}

/// One program, with a directory for its builds.
struct Gate<'a> {
    args: &'a Args,
    directory: tempfile::TempDir,
    /// The directory of the library that has no source.
    vendor: &'a Path,
    /// The compiler's arguments, without `-o`.
    words: Vec<String>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    generators::pin_to_current_core()?;
    let set = args.set.canonicalize().with_context(|| format!("cannot open {}", args.set.display()))?;
    let vendor = build_vendor_library(&set)?;
    let mut sources: Vec<PathBuf> =
        fs::read_dir(&set)?.map(|entry| Ok(entry?.path())).collect::<anyhow::Result<_>>()?;
    let name = |source: &Path| source.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    sources.retain(|source| source.extension().is_some_and(|extension| extension == "c"));
    sources.retain(|source| args.only.is_empty() || args.only.iter().any(|it| name(source).starts_with(it)));
    sources.sort();
    ensure!(!sources.is_empty(), "{} has no such programs", set.display());

    println!("Seconds to the first crash\n{:<22}{:>9}{:>9}", "program", "Inquest", "AFL++");
    let mut solved = [0; 2];
    for source in &sources {
        let race = || {
            let gate = Gate::prepare(args, source, vendor.path())?;
            anyhow::Ok([
                gate.by_inquest()?,
                if args.alone { None } else { gate.by_afl(&args.out.join(name(source)))? },
            ])
        };
        let times = race().with_context(|| format!("cannot measure {}", source.display()))?;
        solved.iter_mut().zip(times).for_each(|(count, time)| *count += usize::from(time.is_some()));
        let [ours, theirs] =
            times.map(|time| time.map_or("-".to_owned(), |it| format!("{:.2}", it.as_secs_f64())));
        println!("{:<22}{ours:>9}{theirs:>9}", name(source));
    }
    println!("{:<22}{:>9}{:>9}", format!("solved of {}", sources.len()), solved[0], solved[1]);
    Ok(())
}

fn build_vendor_library(set: &Path) -> anyhow::Result<tempfile::TempDir> {
    let directory = tempfile::tempdir()?;
    let mut command = tools::command("gcc", directory.path());
    tools::output(
        command.args(["-O2", "-s", "-shared", "-fPIC", "-o", "libvendor.so"]).arg(set.join("../vendor.c")),
    )?;
    Ok(directory)
}

impl<'a> Gate<'a> {
    /// Creates the uninstrumented build that confirms both tools' crashes, and checks that the program's solution
    /// aborts it.
    fn prepare(args: &'a Args, source: &Path, vendor: &'a Path) -> anyhow::Result<Self> {
        let words = vec![
            format!("-O{}", args.level),
            source.display().to_string(),
            format!("-L{}", vendor.display()),
            format!("-Wl,-rpath,{},--as-needed", vendor.display()),
            "-lvendor".to_owned(),
            "-lm".to_owned(),
        ];
        let gate = Self { args, directory: tempfile::tempdir()?, vendor, words };
        gate.compile("gcc", "plain")?;
        let solution = source.with_extension("solution");
        let solution =
            fs::read_to_string(&solution).with_context(|| format!("cannot read {}", solution.display()))?;
        ensure!(gate.aborts_on(&unescape(solution.trim_end())?)?, "its solution does not make it abort");
        ensure!(!gate.aborts_on(&[b'a'; INPUT_BYTES as usize])?, "it aborts on a seed");
        Ok(gate)
    }

    fn compile(&self, compiler: &str, name: &str) -> anyhow::Result<PathBuf> {
        tools::output(tools::command(compiler, self.directory.path()).args(&self.words).args(["-o", name]))?;
        Ok(self.directory.path().join(name))
    }

    fn aborts_on(&self, input: &[u8]) -> anyhow::Result<bool> {
        let scratch = tempfile::tempdir()?;
        let output = Command::new(self.directory.path().join("plain"), scratch.path())
            .read_only(self.vendor)
            .run(input)?;
        Ok(matches!(output.exit, Exit::Signal(libc::SIGABRT)))
    }

    /// Returns `time` if one of a tool's crashes also aborts the uninstrumented build.
    fn confirmed<'i>(
        &self,
        mut crashes: impl Iterator<Item = &'i [u8]>,
        time: Duration,
    ) -> anyhow::Result<Option<Duration>> {
        Ok(crashes.try_fold(false, |any, input| anyhow::Ok(any || self.aborts_on(input)?))?.then_some(time))
    }

    fn by_inquest(&self) -> anyhow::Result<Option<Duration>> {
        let binary =
            self.compile(&std::path::absolute(&self.args.inquest_cc)?.to_string_lossy(), "inquest")?;
        let limits =
            Limits { args: 0, arg_bytes: 0, stdin_bytes: INPUT_BYTES.into(), file_bytes: 0, are_open: false };
        let mut options = Options { limits, readable: vec![self.vendor.to_owned()], ..Options::default() };
        self.args.disable.iter().try_for_each(|name| options.techniques.disable(name))?;
        let cancel = AtomicBool::new(false);
        let found =
            |finding: Finding| _ = cancel.fetch_or(matches!(finding, Finding::Crash(_)), Ordering::Relaxed);
        let started = Instant::now();
        let control = Control { budget: self.args.budget, cancel: &cancel, progress: &|_| {}, found: &found };
        let crashes = engine::explore(&binary, &options, &control)?.crashes;
        self.confirmed(crashes.iter().map(|crash| &crash.input.stdin[..]), started.elapsed())
    }

    fn by_afl(&self, out: &Path) -> anyhow::Result<Option<Duration>> {
        let mut target = afl::Target::compile(self.directory.path(), &self.words)?;
        target.readable.push(self.vendor.to_owned());
        let findings = target.fuzz_until_crash(Shape::stdin_only(INPUT_BYTES), self.args.budget, out)?;
        let time = Duration::try_from_secs_f64(findings.seconds).unwrap_or_default();
        self.confirmed(findings.crashes.iter().map(|crash| &crash.stdin[..]), time)
    }
}

/// Decodes text in which `\x` and two hexadecimal digits stand for a byte.
fn unescape(text: &str) -> anyhow::Result<Vec<u8>> {
    let mut parts = text.split("\\x");
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        let (digits, rest) = part.split_at_checked(2).context("a solution ends within an escape")?;
        bytes.push(u8::from_str_radix(digits, 16).with_context(|| format!("\\x{digits} is not a byte"))?);
        bytes.extend(rest.as_bytes());
    }
    Ok(bytes)
}
