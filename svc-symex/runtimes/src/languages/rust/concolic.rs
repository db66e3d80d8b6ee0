//! Uses the concolic engine to find new values for a Rust test's literals.
//!
//! `rustc` links the test, the package, its dependencies and the standard library into one LLVM bitcode module, which
//! `inquest-cc` instruments like C. The test then reads its integers and its longest string from standard input. If the
//! test starts a program, the engine instruments that program and solves for its arguments and input.

use std::time::{Duration, Instant};

use inquest_source::Language;
use inquest_symex_calls::{Dialect, Replacements};
use inquest_symex_search::{Input, Limits};
use inquest_symex_syntax::{File, Liftable, LiftableKind, liftable};

use super::cargo::{BuildConfig, messages};
use super::compiler::{BATCH_DIRECTORY, NUMBER, RustCompiler, as_module, package_of};
use super::dialect::Rust;
use super::header::{Header, Placement};
use super::programs;
use crate::{Artifact, ConcolicEngine, Error, Workspace, quote};

const MAX_NUMBERS: usize = 8;
const NUMBER_BYTES: usize = 8;
/// How many bytes a string may grow.
const EXTRA_BYTES: usize = 64;
/// An agent whose probes do nothing, for building the already instrumented package.
const EMPTY_AGENT: &str = "#[inline(always)] pub fn hit(_: u32) {}\n\
    #[inline(always)] pub fn compare<A: ?Sized, B: ?Sized>(_: u32, _: &A, _: &B) -> bool { true }\n";
/// A linker script that passes bitcode to `inquest-cc` instead of object files, and drops options that only `rustc`'s
/// own linker understands.
const LINKER: &str = r#"for word; do
    shift
    case $word in
    *.rcgu.o) set -- "$@" -x ir "$word" -x none ;;
    -B* | -fuse-ld=* | -nodefaultlibs | -Wl,--gc-sections | -Wl,-plugin-opt*) ;;
    *) set -- "$@" "$word" ;;
    esac
done
exec inquest-cc -w "$@""#;
const OPTIONS: &str = "-C linker-plugin-lto -C linker=inquest-link-cc";

/// A test's literals, and the subset that is read from the input.
struct Literals<'t> {
    test: &'t str,
    all: Vec<Liftable>,
    /// Each number's position in `all`, and its value.
    numbers: Vec<(usize, u64)>,
    text: Option<(usize, String)>,
}

/// Returns new values for a test's literals. The list is empty if the engine cannot be used, or if the build takes more
/// than half of `time`.
pub(super) fn solve(
    compiler: &mut RustCompiler,
    engine: &dyn ConcolicEngine,
    artifact: &mut Artifact,
    test: &str,
    time: Duration,
) -> Result<Vec<Replacements>, Error> {
    let (started, workspace) = (Instant::now(), &mut artifact.workspace);
    let (literals, command_line) =
        (Literals::of(test), programs::program_of(test).and_then(|_| programs::command_line(test)));
    let has_input = command_line.is_some()
        || (programs::program_of(test).is_none()
            && (literals.text.is_some() || !literals.numbers.is_empty()));
    if !has_input
        || matches!(Header::of(test).placement, Placement::Unit(_))
        || test.contains("#[tokio::test]")
    {
        return Ok(Vec::new());
    }
    let version = workspace.run("", "rustc -vV", compiler.cancel)?;
    if let Err(reason) =
        engine.set_up(workspace, llvm_of(&String::from_utf8_lossy(&version.stdout)).unwrap_or(0))
    {
        tracing::info!(reason, "the concolic engine cannot solve for Rust");
        return Ok(Vec::new());
    }
    let Some(program) = build(compiler, workspace, &literals, time / 2)? else { return Ok(Vec::new()) };
    let (seed, limits) = match &command_line {
        Some(line) => (
            line.input(),
            Limits { args: line.arguments.len() + 2, arg_bytes: EXTRA_BYTES, ..Limits::default() },
        ),
        None => (literals.input(), Limits { args: 0, ..Limits::default() }),
    };
    let limits = Limits { stdin_bytes: seed.stdin.len() + EXTRA_BYTES, ..limits };
    // Use at most a third of the time: a quick build means a small program, which needs little.
    let found =
        engine.explore(&program, seed, limits, (time / 3).min(time.saturating_sub(started.elapsed())));
    tracing::debug!(inputs = found.len(), time = ?started.elapsed(), "the concolic engine has run");
    Ok(found
        .iter()
        .filter_map(|input| {
            command_line
                .as_ref()
                .map_or_else(|| literals.replacements(input), |line| line.replacements(input))
        })
        .collect())
}

/// The major version of LLVM that `rustc -vV` prints.
pub(crate) fn llvm_of(version: &str) -> Option<u32> {
    regex!(r"LLVM version: (\d+)").captures(version)?[1].parse().ok()
}

/// Builds the instrumented program and returns its bytes, or `None` if the build fails.
fn build(
    compiler: &mut RustCompiler,
    workspace: &mut Workspace,
    literals: &Literals,
    time: Duration,
) -> Result<Option<Vec<u8>>, Error> {
    let (test, end) = (literals.test, Instant::now() + time);
    let within_time =
        || format!("timeout {:.1} env", end.saturating_duration_since(Instant::now()).as_secs_f64() + 0.1);
    let (package, scratch) =
        (package_of(&workspace.source, test)?, quote(workspace.scratch().join("concolic")));
    workspace.write_tool("inquest-link-cc", LINKER)?;
    workspace.write("concolic/inquest_probe.rs", EMPTY_AGENT)?;
    workspace.run(
        "",
        &format!("cd {scratch} && rustc --crate-type rlib inquest_probe.rs"),
        compiler.cancel,
    )?;
    let config = BuildConfig::new(
        workspace,
        "RELEASE",
        &scratch,
        &format!("{} CARGO_PROFILE_RELEASE_LTO=fat CARGO_PROFILE_RELEASE_CODEGEN_UNITS=1", within_time()),
    )?;
    let (words, for_rustc) = match programs::program_of(test) {
        Some(name) => (format!("rustc --release --bin={name}"), format!("-- {OPTIONS}")),
        None => ("build --release --lib".to_owned(), String::new()),
    };
    let mut output = compiler.cargo(workspace, test, &package, &config, (&words, &for_rustc))?;
    let built = messages(&output);
    if output.exit.success() {
        let script = match built.iter().find_map(|it| it.executable.as_ref()) {
            Some(program) => format!("cp {} {scratch}/program", quote(program)),
            None => {
                workspace.source.write(
                    &format!("{BATCH_DIRECTORY}/input.rs"),
                    include_str!("../../../agent/rust/input.rs"),
                )?;
                workspace
                    .source
                    .write(&format!("{BATCH_DIRECTORY}/test.rs"), as_module(&literals.reading_input()))?;
                workspace.source.write(
                    &format!("{BATCH_DIRECTORY}/main.rs"),
                    "mod input;\nmod test;\nfn main() { test::inquest_test() }\n",
                )?;
                format!(
                    "{} {} -C lto=fat {OPTIONS} -o {scratch}/program {BATCH_DIRECTORY}/main.rs",
                    within_time(),
                    config.rustc(&package, test, &built)
                )
            }
        };
        output = workspace.try_run("", &script, compiler.cancel)?;
    }
    if !output.exit.success() {
        tracing::info!(log = crate::log_of(&output), "a test could not be built for the concolic engine");
        return Ok(None);
    }
    // The build may have left a symbolic link there, which must not be followed outside the sandbox.
    let program = workspace.scratch().join("concolic/program");
    Ok(program
        .canonicalize()
        .ok()
        .filter(|real| *real == program && real.is_file())
        .and_then(|it| std::fs::read(it).ok()))
}

impl<'t> Literals<'t> {
    fn of(test: &'t str) -> Self {
        let all = File::parse(Language::Rust, test.to_owned()).as_ref().map(liftable).unwrap_or_default();
        let of_kind = |kind| {
            all.iter()
                .enumerate()
                .filter(move |it| it.1.kind == kind)
                .map(|(at, it)| (at, &test[it.bytes.clone()]))
        };
        let numbers = of_kind(LiftableKind::Integer).filter_map(|(at, literal)| {
            Some((
                at,
                NUMBER.captures(literal).filter(|it| !it[2].starts_with('f'))?[1]
                    .replace('_', "")
                    .parse()
                    .ok()?,
            ))
        });
        let texts =
            of_kind(LiftableKind::Text).filter_map(|(at, literal)| Some((at, Rust.text_of(literal)?)));
        Self {
            test,
            numbers: numbers.take(MAX_NUMBERS).collect(),
            text: texts.max_by_key(|it| it.1.len()),
            all,
        }
    }

    fn written(&self) -> Vec<String> {
        self.all.iter().map(|it| self.test[it.bytes.clone()].to_owned()).collect()
    }

    /// Returns the test with the selected literals replaced by calls that read the input.
    fn reading_input(&self) -> String {
        let mut written = self.written();
        for (position, (at, _)) in self.numbers.iter().enumerate() {
            written[*at] = format!("crate::input::number({position}, {})", written[*at]);
        }
        if let Some((at, _)) = self.text {
            written[at] = format!(
                "crate::input::text({}){}",
                self.numbers.len(),
                if written[at].starts_with('b') { ".as_bytes()" } else { "" }
            );
        }
        let mut test = self.test.to_owned();
        self.all.iter().zip(written).rev().for_each(|(it, new)| test.replace_range(it.bytes.clone(), &new));
        test
    }

    fn input(&self) -> Input {
        let numbers = self.numbers.iter().flat_map(|(_, number)| number.to_le_bytes());
        Input {
            stdin: numbers.chain(self.text.iter().flat_map(|(_, text)| text.bytes())).collect(),
            ..Input::default()
        }
    }

    fn replacements(&self, input: &Input) -> Option<Replacements> {
        let (numbers, text) = input.stdin.split_at_checked(self.numbers.len() * NUMBER_BYTES)?;
        let mut new = self.written();
        for ((at, _), bytes) in self.numbers.iter().zip(numbers.as_chunks::<NUMBER_BYTES>().0) {
            new[*at] = format!("{}{}", u64::from_le_bytes(*bytes), &NUMBER.captures(&new[*at])?[2]);
        }
        if let Some((at, _)) = self.text {
            new[at] = Rust.literal(str::from_utf8(text).ok()?, &new[at]);
        }
        Some(self.written().into_iter().zip(new).collect())
    }
}
