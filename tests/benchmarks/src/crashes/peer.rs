//! Runs AFL++ with CmpLog on a case, from the same seed corpus as Inquest's search.
//!
//! AFL++ mutates a single byte string, so an input is encoded as records with a separator byte between them. The first
//! letter of a record says whether it is an argument, standard input, a file or an environment variable. `records.c`
//! decodes the records in the target.

use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fmt, fs, thread};

use anyhow::{Result, ensure};
use inquest_sandbox::Exit;
use inquest_stacktrace::Match;
use inquest_symex::{Builder, Executable, Host};
use inquest_symex_engine::{Control, Finding, Input, Phase, Progress, reproduce};

use super::args::Args;
use super::subject::Subject;
use crate::generators::afl::{self, Session, Target};
use crate::tools::{self, Shim};

const RECORDS: Shim = ("afl-records.c", include_str!("records.c"));
const RECORD_MARK: u8 = 0x1e;
const NAME_END: u8 = 0x1f;
/// The size limit for an input, which is the same as Inquest's.
const MAX_BYTES: usize = 100 << 10;
const POLL: Duration = Duration::from_secs(1);

pub(super) enum PeerOutcome {
    /// One of the seeds that both tools share already crashes as reported.
    BySeeds,
    Reproduced(Duration),
    NotFixed,
    Missed {
        runs: u64,
    },
    Failed(String),
}

pub(super) fn race(subject: &Subject, args: &Args, out: &Path) -> Result<PeerOutcome> {
    let (seeds, crashing) = seeds(subject, args.budget)?;
    if let Some(input) = crashing {
        return Ok(if subject.is_fixed(&input)? { PeerOutcome::BySeeds } else { PeerOutcome::NotFixed });
    }
    let directory = tempfile::tempdir()?;
    let (plain, cmplog) = (
        build(subject, directory.path(), None)?,
        build(subject, directory.path(), Some(afl::CMPLOG_VARIABLE))?,
    );
    let target =
        Target { binary: plain.path().into(), cmplog: Some(cmplog.path().into()), readable: Vec::new() };
    let mut session = Session::new(&target, seeds.iter().map(join), MAX_BYTES, args.budget)?;
    // An interpreter may be slow on some seeds, and with its default timeout AFL++ would abort.
    session.options.extend(["-t", "1000+"].map(String::from));
    let mut command = session.command(&["AFL_FAST_CAL", "SPLIT_RECORDS"])?;
    afl::set_up_working_directory(&mut command, session.scratch())?;
    command.env(
        "ASAN_OPTIONS",
        "abort_on_error=1:symbolize=0:detect_leaks=0:detect_odr_violation=0:malloc_context_size=0",
    );

    let (started, stop) = (Instant::now(), AtomicBool::new(false));
    let (found, output) = thread::scope(|scope| {
        let fuzzing = scope.spawn(|| command.run_cancellable(&[], &stop));
        let found = watch(subject, &session, || fuzzing.is_finished());
        stop.store(true, Relaxed);
        (found, fuzzing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let (found, output, time) = (found?, output?, started.elapsed());
    fs::write(out.join("afl.log"), &output.stdout)?;
    ensure!(
        output.exit.success() || matches!(output.exit, Exit::Cancelled | Exit::Exceeded(_)),
        "afl-fuzz {}",
        output.exit
    );
    Ok(match found {
        Some(input) if subject.is_fixed(&input)? => PeerOutcome::Reproduced(time),
        Some(_) => PeerOutcome::NotFixed,
        None => PeerOutcome::Missed { runs: session.figure("execs_done")? as u64 },
    })
}

/// Returns Inquest's seed corpus, which is the example inputs that add coverage. Also returns a seed that crashes as
/// reported, if there is one.
fn seeds(subject: &Subject, budget: Duration) -> Result<(Vec<Input>, Option<Input>)> {
    let (seeds, has_begun, cancel) = (Mutex::new(Vec::new()), AtomicBool::new(false), AtomicBool::new(false));
    let progress = |now: &Progress| {
        has_begun.fetch_or(now.phase == Phase::TryingExamples, Relaxed);
        cancel.fetch_or(has_begun.load(Relaxed) && now.phase == Phase::Searching, Relaxed);
    };
    let found = |finding| {
        if let (Finding::Test(input), Ok(mut seeds)) = (finding, seeds.lock()) {
            seeds.push(input);
        }
    };
    let control = Control { budget, cancel: &cancel, progress: &progress, found: &found };
    let result =
        reproduce(subject.executable.path(), &subject.case.trace, &subject.options, &control)?.result;
    let crashing = result.ok().filter(|it| it.comparison.level == Match::Same).map(|it| it.unshrunk.input);
    Ok((seeds.into_inner()?, crashing))
}

/// Builds the program with the project's build system and AFL++'s compiler. `variable` is set during compilation.
fn build(subject: &Subject, directory: &Path, variable: Option<&str>) -> Result<Executable> {
    let words = tools::wrap_main(directory, &[afl::SEGMENTS, RECORDS])?.join(" ");
    let script = format!(
        "#!/bin/sh
         export AFL_QUIET=1 {} ${{INQUEST_SANITIZE:+AFL_USE_ASAN=1}}
         compiler={}
         case \"$0 $*\" in *++\\ * | *.cc\\ * | *.cpp\\ *) compiler=$compiler++ ;; esac
         case \" $* \" in *\\ -c\\ * | *\\ -E\\ * | *\\ -shared\\ * | *\\ --version\\ * | *\\ -print*)
             exec $compiler \"$@\" -Wno-error ${{INQUEST_COMMON:+-fcommon}} ;;
         esac
         exec $compiler \"$@\" -Wno-error {words} -Wl,--as-needed -lstdc++\n",
        variable.map(|name| format!("{name}=1")).unwrap_or_default(),
        afl::COMPILER,
    );
    let compiler: PathBuf = directory.join(variable.unwrap_or("compiler"));
    fs::write(&compiler, script)?;
    [&compiler, directory]
        .iter()
        .try_for_each(|path| fs::set_permissions(path, fs::Permissions::from_mode(0o755)))?;
    subject.build_with(&Builder::with_other_compiler(compiler).on(Host::server(vec![directory.to_owned()])))
}

/// Replays each new crash of AFL++, until one matches the report or AFL++ exits.
fn watch(subject: &Subject, session: &Session, has_ended: impl Fn() -> bool) -> Result<Option<Input>> {
    let (mut replayer, mut seen) = (subject.replayer()?, HashSet::new());
    loop {
        let is_last_look = has_ended();
        for path in session.findings("crashes").into_iter().filter(|path| seen.insert(path.clone())) {
            let input = split(&fs::read(path)?);
            if input.check().is_ok() && subject.crashes_as_reported(&mut replayer, &input)? {
                return Ok(Some(input));
            }
        }
        if is_last_look {
            return Ok(None);
        }
        thread::sleep(POLL);
    }
}

fn join(input: &Input) -> Vec<u8> {
    let named = |kind: &[u8], name: &str, bytes: &[u8]| [kind, name.as_bytes(), &[NAME_END], bytes].concat();
    let args = input.args.iter().map(|arg| [b"a", &arg[..]].concat());
    let env = input.env.iter().map(|(name, value)| named(b"e", name, value));
    let files = input.files().map(|(path, content)| named(b"f", path, content));
    args.chain(env)
        .chain(files)
        .chain([[b"i", &input.stdin[..]].concat()])
        .collect::<Vec<_>>()
        .join(&RECORD_MARK)
}

fn split(bytes: &[u8]) -> Input {
    let until_nul = |bytes: &[u8]| bytes.split(|byte| *byte == 0).next().unwrap_or_default().to_vec();
    let mut input = Input::default();
    for (kind, rest) in bytes.split(|byte| *byte == RECORD_MARK).filter_map(<[u8]>::split_first) {
        let named = rest
            .iter()
            .position(|byte| *byte == NAME_END)
            .map(|end| (until_nul(&rest[..end]), &rest[end + 1..]));
        let named = named.and_then(|(name, bytes)| Some((String::from_utf8(name).ok()?, bytes)));
        let mut changed = input.clone();
        match (kind, named) {
            (b'a', _) => changed.args.push(until_nul(rest)),
            (b'i', _) => changed.stdin = rest.to_vec(),
            (b'e', Some((name, value))) => changed.set_variable(&name, until_nul(value)),
            (b'f', Some((path, content))) if !path.contains('/') => changed.set_file(&path, content.to_vec()),
            _ => {}
        }
        // Skip a record that is invalid in a test, such as a file without a name. The program cannot use it either.
        if changed.check().is_ok() {
            input = changed;
        }
    }
    input
}

impl PeerOutcome {
    pub(super) fn is_win(&self) -> bool {
        matches!(self, Self::BySeeds | Self::Reproduced(_))
    }
}

impl fmt::Display for PeerOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BySeeds => f.write_str("reproduced by a seed"),
            Self::Reproduced(time) => write!(f, "reproduced in {:.0} s", time.as_secs_f64()),
            Self::NotFixed => f.write_str("crashes after the fix"),
            Self::Missed { runs } => write!(f, "missed in {runs} runs"),
            Self::Failed(cause) => write!(f, "COULD NOT RUN: {cause}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_input_survives_being_written_as_records() {
        let mut input = Input::new(
            vec![b"-f".to_vec(), Vec::new()],
            b"in\0put".to_vec(),
            [("a.ini".into(), b"k=v".to_vec())],
        );
        input.set_variable("MODE", b"a=b".to_vec());
        assert_eq!(split(&join(&input)), input);
    }
}
