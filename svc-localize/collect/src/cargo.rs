//! Records Rust tests. Cargo builds the workspace with LLVM's coverage and passes each test binary to `inquest`, which
//! runs each test in its own process.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    fmt::Write,
    fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Mutex, PoisonError},
    thread,
};

use anyhow::{Context, Result, anyhow, ensure};

use crate::{
    error::UsageError,
    harness::{DIRECTORY_VARIABLE, Harness, Notify, ROOT_VARIABLE},
    journal,
};

/// The rustc wrapper. Counter relocation lets the profile be memory-mapped to its file, so that it survives a crash.
const WRAPPER: &str =
    "#!/bin/sh\nexec \"$@\" -Cinstrument-coverage -Cllvm-args=-runtime-counter-relocation\n";
const RUNNER: &str = "#!/bin/sh\nexec \"$INQUEST_SPECTRA_SELF\" spectra run-rust-tests -- \"$@\"\n";
const SELF_VARIABLE: &str = "INQUEST_SPECTRA_SELF";
const TOOLS: [(&str, &str); 2] =
    [("llvm-profdata", "INQUEST_SPECTRA_PROFDATA"), ("llvm-cov", "INQUEST_SPECTRA_COV")];
const PROFILE_VARIABLE: &str = "LLVM_PROFILE_FILE";

/// One test binary.
struct Suite {
    binary: PathBuf,
    /// The options that decide whether a test is run.
    options: Vec<OsString>,
    directory: PathBuf,
    root: String,
    notify: Notify,
}

pub(crate) fn prepare(harness: &mut Harness, program: &str, out: &Path) -> Result<()> {
    // A Python package may have a `Cargo.toml` for an extension module.
    if !harness.uses(program, &["cargo"], &["Cargo.toml"]) || program.starts_with("py") {
        return Ok(());
    }
    let about = output(Command::new("rustc").arg("-vV"))?;
    let field = |key: &str| about.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default();
    let (host, llvm) = (field("host: "), field("LLVM version: ").split('.').next().unwrap_or_default());
    let own = Path::new(output(Command::new("rustc").args(["--print", "target-libdir"]))?.trim())
        .with_file_name("bin");
    for (tool, variable) in TOOLS {
        let is_of_that_llvm = |path: &PathBuf| {
            output(Command::new(path).arg("--version"))
                .is_ok_and(|version| version.contains(&format!("version {llvm}.")))
        };
        let found =
            [own.join(tool), format!("{tool}-{llvm}").into(), tool.into()].into_iter().find(is_of_that_llvm);
        let hint = || {
            format!(
                "Rust's coverage needs {tool} {llvm}: run `rustup component add llvm-tools`, or install llvm-{llvm}"
            )
        };
        harness.set(variable, found.with_context(hint)?);
    }
    // Cargo caches builds by the wrapper's path, so the path must be the same in the next run.
    let (wrapper, runner) = (std::path::absolute(out)?.join(".rustc"), harness.directory.join("runner"));
    for (path, script) in [(&wrapper, WRAPPER), (&runner, RUNNER)] {
        fs::write(path, script)
            .and_then(|()| fs::set_permissions(path, fs::Permissions::from_mode(0o755)))?;
    }
    harness.set("RUSTC_WORKSPACE_WRAPPER", wrapper);
    harness.set(&format!("CARGO_TARGET_{}_RUNNER", host.to_uppercase().replace(['-', '.'], "_")), runner);
    harness.set(SELF_VARIABLE, env::current_exe()?);
    // Build scripts and documentation tests are instrumented too.
    harness.set(PROFILE_VARIABLE, harness.directory.join("other-%m.profraw"));
    Ok(())
}

/// Runs a test binary on Cargo's behalf. A failing test is not an error here, so that Cargo continues with the next
/// binary.
pub fn run_rust_tests(command: &[OsString], notify: Notify) -> Result<()> {
    let (binary, arguments) = command.split_first().ok_or(UsageError::EmptyCommand)?;
    let binary = Path::new(binary);
    if binary.parent().is_none_or(|directory| !directory.ends_with("deps")) {
        return Err(Command::new(binary).args(arguments).exec()).context("cannot run the program");
    }
    let listed = output(Command::new(binary).args(["--list", "--format", "terse"]).args(arguments))?;
    let tests = Mutex::new(listed.lines().filter_map(|line| line.strip_suffix(": test")));
    let options =
        arguments.iter().filter(|it| *it == "--ignored" || *it == "--include-ignored").cloned().collect();
    let directory =
        env::var_os(DIRECTORY_VARIABLE).context("only `inquest spectra collect` calls this")?.into();
    let suite = Suite { binary: binary.into(), options, directory, root: env::var(ROOT_VARIABLE)?, notify };
    let is_serial = arguments.iter().any(|it| it == "--test-threads=1")
        || env::var("RUST_TEST_THREADS").is_ok_and(|it| it == "1");
    let workers = if is_serial { 1 } else { thread::available_parallelism().map_or(1, usize::from) };
    thread::scope(|scope| {
        let next = || tests.lock().unwrap_or_else(PoisonError::into_inner).next();
        let suite = &suite;
        let work = move || std::iter::from_fn(next).try_for_each(|test| suite.record(test));
        let workers: Vec<_> = (0..workers).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().map_err(|_| anyhow!("a worker failed"))?)
    })
}

impl Suite {
    fn record(&self, test: &str) -> Result<()> {
        let profiles = tempfile::tempdir_in(&self.directory)?;
        let mut call = Command::new(&self.binary);
        call.args(["--exact", test])
            .args(&self.options)
            .env(PROFILE_VARIABLE, profiles.path().join("%p%c.profraw"));
        let ran = call.stdin(Stdio::null()).output()?;
        let outcome = match ran.status.success() {
            true if String::from_utf8_lossy(&ran.stdout).contains("0 passed; 0 failed; 1 ignored") => {
                "skipped"
            }
            true => "passed",
            false => "failed",
        };
        (self.notify)(&format!("test {test} ... {outcome}"));
        let stem = self.binary.file_name().unwrap_or_default().to_string_lossy();
        let mut journal =
            format!("start\t{}::{test}\n", stem.rsplit_once('-').map_or(&*stem, |(name, _)| name));
        write_lines(&self.export(profiles.path())?, &self.root, test, &mut journal)?;
        writeln!(journal, "end\t{outcome}")?;
        let (_, path) =
            tempfile::Builder::new().prefix(journal::PREFIX).tempfile_in(&self.directory)?.keep()?;
        Ok(fs::write(path, journal)?)
    }

    /// Exports the coverage of the test's process, and of the package's programs that it ran, as LCOV.
    fn export(&self, profiles: &Path) -> Result<String> {
        let tool = |index: usize| Command::new(env::var_os(TOOLS[index].1).unwrap_or_default());
        let (raw, merged) = (journal::files_with_prefix(profiles, "")?, profiles.join("merged"));
        if raw.is_empty() {
            return Ok(String::new());
        }
        output(tool(0).args(["merge", "--sparse", "--failure-mode=all", "-o"]).arg(&merged).args(&raw))?;
        let mut export = tool(1);
        export
            .args(["export", "--format=lcov", "--skip-branches", "--instr-profile"])
            .arg(merged)
            .arg(&self.binary);
        for (_, program) in
            env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("CARGO_BIN_EXE_"))
        {
            export.arg("--object").arg(program);
        }
        output(&mut export)
    }
}

/// Converts LCOV to journal lines. Test code in the same file as the tested code is left out.
fn write_lines(lcov: &str, root: &str, test: &str, journal: &mut String) -> std::fmt::Result {
    let (mut file, mut functions) = ("", BTreeMap::new());
    for (key, value) in lcov.lines().filter_map(|line| line.split_once(':')) {
        let numbered = value.split_once(',').and_then(|(line, rest)| Some((line.parse::<u32>().ok()?, rest)));
        match (key, numbered) {
            ("SF", _) => (file, functions) = (value, BTreeMap::new()),
            ("FN", Some((line, symbol))) => {
                let name = format!("{:#}", rustc_demangle::demangle(symbol));
                if !name.contains("{closure") {
                    functions.insert(line, name.split("::<").next().unwrap_or_default().to_owned());
                }
            }
            ("DA", Some((line, count))) if count != "0" && file.starts_with(root) => {
                let function = functions.range(..=line).next_back().map_or("", |(_, name)| name);
                let is_own_body = function.split_once("::").is_some_and(|(_, path)| path == test);
                if !is_own_body && !function.contains("::tests::") && !function.contains("::test::") {
                    writeln!(journal, "line\t{file}\t{line}\t{function}")?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().to_string_lossy().into_owned();
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {name}"))?;
    ensure!(output.status.success(), "{name} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
