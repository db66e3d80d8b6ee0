//! Builds a program for a library: compiles tests that were rewritten as drivers, and links them with the library's
//! objects.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use inquest_manifest::{Tree, is_c_source, split};
use inquest_proto::v1::{Driver, Trace};
use inquest_runtimes::{Error, Workspace, log_of, quote};
use inquest_sandbox::Output;
use inquest_stacktrace::Frame;
use inquest_symex_engine::Input;
use inquest_symex_seeds::lift::{self, NO_SUCH_ENTRY, Unit};
use inquest_symex_seeds::{Files, is_auxiliary, is_native_code};

/// Where drivers are built, relative to the repository's root.
const DIRECTORY: &str = ".inquest-driver";
/// The path of the linked program, relative to the repository's root.
pub(super) const PROGRAM: &str = ".inquest-driver/driver";
/// The limit on attempts to compile a unit. Each attempt drops the code that the compiler rejected before.
const MAX_ROUNDS: usize = 6;
const MAX_INCLUDE_DIRECTORIES: usize = 24;
/// Rejects tests that call undeclared functions or pass integers as pointers, since their crashes would be their own
/// fault.
const STRICTNESS: &str =
    "-Wno-everything -Werror=implicit-function-declaration -Werror=int-conversion -ferror-limit=0";

/// The rewritten test files (units) from which a search's program is built.
pub(crate) struct Drivers(Vec<Unit>);

impl Drivers {
    /// Rewrites the tests that are closest to a report as drivers. `names` lists the names in its frames, outermost
    /// first.
    pub(super) fn lift(workspace: &Workspace, report: &Trace, names: &[&str]) -> Self {
        let (source, mut files) = (&workspace.source, Files::default());
        for path in source.paths().iter().filter(|path| is_c_source(path)) {
            let text = source.read(path).filter(|text| files.accepts(path, text.len() as u64));
            text.into_iter().for_each(|text| files.add(path, text.into()));
        }
        let is_uncaught = report.frames.iter().any(|frame| frame.function.contains("__cxa_throw"));
        Self(lift::units(&files, names, !is_uncaught))
    }

    pub(super) fn given(driver: &Driver) -> Self {
        Self(vec![Unit::from_program(&driver.origin, &driver.source)])
    }

    /// The inputs that make each test run with its original values.
    pub(crate) fn commands(&self) -> Vec<Input> {
        self.0.iter().flat_map(Unit::commands).collect()
    }

    /// Writes a standalone program for the test that an input runs, up to the statement that crashes.
    pub(crate) fn driver_for(&self, input: &Input, crash: &[Frame]) -> Option<Driver> {
        self.0.iter().find_map(|unit| {
            let stack: Vec<usize> = crash
                .iter()
                .filter(|it| it.file == unit.path())
                .filter_map(|it| Some(it.line? as usize))
                .collect();
            Some(Driver { source: unit.program_for(input, &stack)?, origin: unit.origin.clone() })
        })
    }

    /// Builds [`PROGRAM`], and drops the units that could not be included. `reported` lists the report's files.
    pub(super) fn build(
        &mut self,
        workspace: &mut Workspace,
        reported: &BTreeSet<String>,
        is_given: bool,
        cancel: &AtomicBool,
    ) -> Result<PathBuf, Error> {
        let all: Vec<String> =
            workspace.source.paths().iter().cloned().chain(workspace.source.added()).collect();
        let mut log = String::new();
        archive_library(workspace, &all, reported, cancel)?;
        let mut is_compiled = vec![false; self.0.len()];
        for _ in 0..MAX_ROUNDS {
            for (number, unit) in
                self.0.iter_mut().enumerate().filter(|(number, _)| !is_compiled[*number]).collect::<Vec<_>>()
            {
                let function = if is_given { "main".to_owned() } else { format!("inquest_unit_{number}") };
                let refusal = compile(
                    workspace,
                    unit,
                    number,
                    &function,
                    &include_options(unit, &all, reported),
                    cancel,
                )?;
                is_compiled[number] = refusal.is_none();
                log = refusal.unwrap_or(log);
            }
            let numbers: Vec<usize> = (0..self.0.len()).filter(|number| is_compiled[*number]).collect();
            if numbers.is_empty() {
                break;
            }
            let linked = link(workspace, &all, &numbers, is_given, cancel)?;
            if let Some(path) = workspace.source.resolve(PROGRAM).filter(|_| linked.exit.success()) {
                let mut kept = is_compiled.into_iter();
                self.0.retain(|_| kept.next().unwrap_or_default());
                return Ok(path);
            }
            log = log_of(&linked);
            let missing = missing_names(&linked);
            for number in numbers {
                let given_up = missing.iter().filter(|name| self.0[number].drop_users_of(name)).count();
                is_compiled[number] = given_up == 0;
            }
            if is_compiled.iter().all(|is_compiled| *is_compiled) {
                break;
            }
        }
        let problem = match is_given {
            true => "the test that calls the library does not compile at this commit",
            false => {
                "the report is of a library, and none of its tests, examples or fuzz targets can be built by itself; \
                 `build` and `binary` in inquest.toml can name a program that calls it"
            }
        };
        Err(Error::Unusable { problem: problem.to_owned(), log })
    }
}

/// Whether a build has produced object files to link a driver with.
pub(super) fn has_objects(workspace: &Workspace) -> bool {
    workspace.source.added().any(|path| is_object(&path))
}

fn is_object(path: &str) -> bool {
    path.ends_with(".o")
        && !is_auxiliary(path)
        && !path.contains("CompilerId")
        && !path.starts_with(DIRECTORY)
}

/// Puts all object files into one archive, from which the linker takes what a driver needs. If the build produced none,
/// this compiles the sources in the directories of the report's files.
fn archive_library(
    workspace: &mut Workspace,
    all: &[String],
    reported: &BTreeSet<String>,
    cancel: &AtomicBool,
) -> Result<(), Error> {
    let mut objects: Vec<String> =
        all.iter().filter(|path| is_object(path)).map(|path| format!("./{path}")).collect();
    let mut script = String::new();
    if objects.is_empty() {
        let is_beside = |path: &&String| reported.iter().any(|file| split(file).0 == split(path).0);
        for (number, path) in
            all.iter().filter(|it| is_c_source(it) && !is_auxiliary(it)).filter(is_beside).enumerate()
        {
            objects.push(format!("{DIRECTORY}/library-{number}.o"));
            // If compilation fails, create an empty object: `ar` accepts an empty file but not a missing one.
            let (source, object) = (quote(format!("./{path}")), &objects[number]);
            let _ = writeln!(script, "$CC -w -I. -Iinclude -c {source} -o {object} || : >{object}");
        }
    }
    workspace.source.write(&format!("{DIRECTORY}/objects"), objects.join("\0"))?;
    let _ = writeln!(
        script,
        "ar qc {DIRECTORY}/library.a && xargs -0 -r ar qcs {DIRECTORY}/library.a <{DIRECTORY}/objects"
    );
    workspace.try_run("", &script, cancel).map(drop)
}

/// Compiles a unit, dropping the lines that fail. Returns `None` on success, and the compiler's output if nothing
/// usable is left.
fn compile(
    workspace: &mut Workspace,
    unit: &mut Unit,
    number: usize,
    function: &str,
    includes: &str,
    cancel: &AtomicBool,
) -> Result<Option<String>, Error> {
    let is_c = unit.origin.ends_with(".c");
    let path = format!("{DIRECTORY}/unit-{number}.{}", if is_c { "c" } else { "cc" });
    let script =
        format!("$CC {STRICTNESS} -D_GNU_SOURCE {includes} -c {path} -o {DIRECTORY}/unit-{number}.o");
    let mut log = String::new();
    for _ in 0..MAX_ROUNDS {
        if !unit.is_usable() {
            break;
        }
        workspace.source.write(&path, unit.source(function))?;
        let output = workspace.try_run("", &script, cancel)?;
        if output.exit.success() {
            return Ok(None);
        }
        log = log_of(&output);
        if !unit.drop_rejected_lines(&refused_lines(&String::from_utf8_lossy(&output.stdout), &unit.path())) {
            break;
        }
    }
    Ok(Some(log))
}

/// Finds the line of the unit that caused each error. For an error in a header, that line is printed before the error
/// (the `#include`) or after it (the use of a template).
fn refused_lines(output: &str, path: &str) -> Vec<usize> {
    let line_in = |text: &str| text.strip_prefix(path)?.split(':').nth(1)?.parse::<usize>().ok();
    let (mut lines, mut included_at, mut is_open) = (Vec::new(), None, false);
    for text in output.lines() {
        if let Some(place) = text.strip_prefix("In file included from ") {
            included_at = line_in(place).or(included_at);
        } else if text.contains(" error: ") {
            lines.extend(included_at.filter(|_| is_open));
            lines.extend(line_in(text));
            is_open = line_in(text).is_none();
        } else if let Some(line) = line_in(text).filter(|_| is_open && text.contains(" note: ")) {
            lines.push(line);
            is_open = false;
        }
    }
    lines.extend(included_at.filter(|_| is_open));
    lines
}

fn link(
    workspace: &mut Workspace,
    all: &[String],
    units: &[usize],
    has_main: bool,
    cancel: &AtomicBool,
) -> Result<Output, Error> {
    let mut inputs: Vec<String> = units.iter().map(|number| format!("{DIRECTORY}/unit-{number}.o")).collect();
    if !has_main {
        let mut main = String::from("int main(int argc, char **argv) {\n");
        for number in units {
            let _ = writeln!(main, "    int inquest_unit_{number}(int, char **);");
            let _ = writeln!(main, "    if (inquest_unit_{number}(argc, argv) != {NO_SUCH_ENTRY}) return 0;");
        }
        workspace.source.write(
            &format!("{DIRECTORY}/main.c"),
            format!("#line 1 \"{}/main.c\"\n{main}    return 1;\n}}\n", lift::DIRECTORY),
        )?;
        inputs.insert(0, format!("{DIRECTORY}/main.c"));
    }
    let (inputs, libraries) = (inputs.join(" "), system_libraries(workspace, all));
    let script = format!(
        "for name in {libraries}; do case $($CC -print-file-name=lib$name.so) in /*) set -- \"$@\" -l$name ;; esac; done
         $CC {inputs} {DIRECTORY}/library.a -Wl,--allow-multiple-definition,--as-needed \"$@\" -lm -pthread -o {PROGRAM}"
    );
    workspace.try_run("", &script, cancel)
}

/// Lists the libraries that the build files name with `-l`, except those that the build creates itself.
fn system_libraries(workspace: &Workspace, all: &[String]) -> String {
    const MAX_LIBRARIES: usize = 16;
    let is_build_file = |path: &&String| ["link.txt", "akefile", ".pc"].iter().any(|it| path.ends_with(it));
    let texts: Vec<String> =
        all.iter().filter(is_build_file).filter_map(|path| workspace.source.read(path)).collect();
    let is_name = |name: &&str| {
        !name.is_empty() && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-+".contains(&it))
    };
    let names: BTreeSet<&str> = texts
        .iter()
        .flat_map(|it| it.split_whitespace())
        .filter_map(|it| it.strip_prefix("-l"))
        .filter(is_name)
        .collect();
    let is_own = |name: &&str| all.iter().any(|path| split(path).1.starts_with(&format!("lib{name}.")));
    names.into_iter().filter(|name| !is_own(name)).take(MAX_LIBRARIES).collect::<Vec<_>>().join(" ")
}

/// Lists the undefined symbols in the linker's output, without their scopes.
fn missing_names(linked: &Output) -> BTreeSet<String> {
    let text = String::from_utf8_lossy(&linked.stdout);
    let name = |line: &str| {
        let (_, name) =
            line.split_once("undefined reference to `").or_else(|| line.split_once("undefined symbol: "))?;
        Some(inquest_stacktrace::short_name(name.trim_end_matches('\'')).to_owned())
    };
    text.lines().filter_map(name).collect()
}

/// Returns `-I` options for the directories that probably contain a unit's headers and their dependencies.
fn include_options(unit: &Unit, all: &[String], reported: &BTreeSet<String>) -> String {
    let headers: Vec<&String> = all.iter().filter(|path| is_native_code(path)).collect();
    let holding = |name: &str| {
        let directories = headers
            .iter()
            .filter_map(|path| path.strip_suffix(name).filter(|it| it.is_empty() || it.ends_with('/')));
        // Skip portability headers, which would shadow system headers of the same name.
        directories
            .filter(|it| name.contains('.') && !it.contains("compat") && !it.contains("win"))
            .min_by_key(|it| (is_auxiliary(it), it.len()))
    };
    let named = unit.includes().filter_map(holding);
    let conventional = ["", "include", "src"].into_iter().chain(reported.iter().map(|path| split(path).0));
    let generated = headers
        .iter()
        .filter(|path| path.starts_with("build/") && !path.contains("CMakeFiles"))
        .flat_map(|path| {
            let directory = split(path).0;
            [directory, split(directory).0]
        });
    let mut seen = BTreeSet::new();
    let directories = [split(&unit.origin).0].into_iter().chain(named).chain(conventional).chain(generated);
    let directories =
        directories.filter(|it| seen.insert(it.trim_end_matches('/'))).take(MAX_INCLUDE_DIRECTORIES);
    directories.map(|directory| quote(format!("-I./{directory}"))).collect::<Vec<_>>().join(" ")
}
