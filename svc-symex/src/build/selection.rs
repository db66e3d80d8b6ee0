//! Selects the executable that a report refers to, among those that a build has created.

use std::collections::BTreeSet;
use std::path::PathBuf;

use inquest_manifest::{Tree, is_c_source, split};
use inquest_proto::v1::{Frame, Manifest, Trace};
use inquest_runtimes::native::{Goal, built_programs};
use inquest_runtimes::{Source, Workspace, in_repository};
use inquest_sandbox::Output;
use inquest_stacktrace::is_system_header;
use inquest_symex_runner::{LoadError, Program, behind_libtool_script};
use inquest_symex_seeds::{is_auxiliary, is_native_code};

const ENTRY_POINTS: [&str; 2] = ["main", "LLVMFuzzerTestOneInput"];
const MAX_NAMED_CANDIDATES: usize = 8;

/// What the manifest and the report say about the required executable.
pub(super) struct Selector<'a> {
    manifest: &'a Manifest,
    is_instrumented: bool,
    /// The names of the report's functions.
    functions: BTreeSet<&'a str>,
    /// The commit's source files that the report names.
    files: BTreeSet<String>,
    /// The reported file that contains the program's `main`.
    main_file: Option<String>,
    assertions: Option<bool>,
    /// Set if the reported program may be outside the repository, which is then treated as a library.
    pub(super) library: Option<Library<'a>>,
}

/// What a report shows about the library that crashed.
#[derive(Default)]
pub(super) struct Library<'a> {
    /// The sources and headers of the library's frames.
    pub(super) files: BTreeSet<String>,
    /// The function and class names in the library's frames, outermost first.
    pub(super) names: Vec<&'a str>,
    /// Whether the trace reaches a `main` outside the repository, instead of being cut off before `main`.
    pub(super) has_foreign_main: bool,
}

/// How well an executable matches the report. Earlier fields take precedence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    has_given_name: bool,
    has_main_file: bool,
    functions: usize,
    files: usize,
    is_main_program: bool,
    has_programs_name: bool,
}

impl<'a> Selector<'a> {
    pub(super) fn new(
        source: &Source,
        manifest: &'a Manifest,
        report: Option<&'a Trace>,
        is_instrumented: bool,
    ) -> Self {
        let frames = report.map_or(&[][..], |report| &report.frames);
        // Also check that the file mentions the function, because the C library's files have common names such as
        // `abort.c`.
        let is_own = |function: &str, file: &&str| {
            is_c_source(file) && source.read(file).is_some_and(|text| text.contains(bare_name(function)))
        };
        let file_of = |frame: &Frame| {
            source.find_reported(&frame.file).filter(|file| is_own(&frame.function, file)).map(str::to_owned)
        };
        // The optimiser may have removed the frame of `main` through a tail call.
        let defines_main = |file: &String| {
            let text = source.read(file).unwrap_or_default();
            let starts = |line: &str| {
                ["int main(", "int main (", "main(", "main ("].iter().any(|it| line.starts_with(it))
            };
            text.lines().any(starts)
        };
        let entry = frames.iter().rev().find(|frame| ENTRY_POINTS.contains(&bare_name(&frame.function)));
        let outermost = || frames.iter().rev().find_map(file_of).filter(defines_main);
        // Enable assertions only if the report shows an abort. Otherwise they could stop the program before the
        // reported crash.
        let aborts = |report: &Trace| {
            let mut functions = report.frames.iter().map(|frame| &frame.function);
            report.kind.contains("ABRT")
                || functions.any(|name| name.contains("assert") || name.contains("abort"))
        };
        let main_file = entry.and_then(file_of).or_else(outermost);
        let library = Library::of(source, frames, entry.is_some_and(|entry| !entry.file.is_empty()));
        Self {
            library: library.filter(|_| main_file.is_none() && manifest.binary.is_empty()),
            manifest,
            is_instrumented,
            functions: frames.iter().map(|frame| bare_name(&frame.function)).collect(),
            files: frames.iter().filter_map(file_of).collect(),
            main_file,
            assertions: report.map(aborts),
        }
    }

    pub(super) fn goal(&self) -> Goal<'_> {
        let main_file = self.main_file.as_deref().filter(|_| self.manifest.binary.is_empty());
        Goal { main_file, assertions: self.assertions, ..Goal::default() }
    }

    /// Returns the executable's repository path and canonical path, or the reason why none was found.
    pub(super) fn select(&self, workspace: &Workspace, output: &Output) -> Result<(String, PathBuf), String> {
        let binary = &self.manifest.binary;
        if binary.is_empty() {
            return self.best(workspace, output.exit.success());
        }
        named(&workspace.source, binary, self.is_instrumented).map(|path| (binary.clone(), path)).or_else(
            |problem| {
                // Another commit's layout may put the program elsewhere.
                let moved =
                    self.best(workspace, true).ok().filter(|(path, _)| split(path).1 == split(binary).1);
                moved.ok_or_else(|| format!("the build succeeded, but its binary {binary:?} {problem}"))
            },
        )
    }

    fn best(&self, workspace: &Workspace, is_complete: bool) -> Result<(String, PathBuf), String> {
        let loaded = built_programs(workspace).filter_map(|binary| {
            let path = workspace.source.resolve(&binary)?;
            Some((self.fit(&binary, &Program::load(&path).ok()?), binary, path))
        });
        let mut candidates: Vec<_> = loaded.collect();
        candidates.sort_by_key(|(fit, binary, _)| (std::cmp::Reverse(*fit), binary.len(), binary.clone()));
        let Some((fit, binary, path)) = candidates.first().cloned() else {
            return Err(
                "the build made no instrumented program; a library needs a program or a fuzz target \
                        that calls it, which `build` and `binary` in inquest.toml can name"
                    .to_owned(),
            );
        };
        // Be strict: running the wrong program would make every commit appear to pass.
        let is_the_one = match &self.main_file {
            _ if fit.has_given_name => true,
            Some(_) => fit.has_main_file,
            None if self.files.is_empty() => {
                let is_alone =
                    candidates.iter().all(|other| other.0 < fit || split(&other.1).1 == split(&binary).1);
                is_alone && (is_complete || fit.is_main_program)
            }
            None => fit.files > 0 && (is_complete || fit.is_main_program),
        };
        if is_the_one {
            return Ok((binary, path));
        }
        let names: Vec<_> = candidates.iter().take(MAX_NAMED_CANDIDATES).map(|it| &*it.1).collect();
        let problem = match self.files.is_empty() {
            true => "nothing identifies the right one",
            false => "none is the program of the report's frames",
        };
        Err(format!("the build made {}, and {problem}; set `binary` in inquest.toml", names.join(", ")))
    }

    fn fit(&self, binary: &str, program: &Program) -> Fit {
        let file = |index| in_repository(program.file_path(index));
        let files: BTreeSet<_> = (0..program.files.len() as u32).filter_map(file).collect();
        let functions: BTreeSet<_> =
            program.functions.iter().map(|function| bare_name(&function.name)).collect();
        let mut entries = program.functions.iter().filter(|function| ENTRY_POINTS.contains(&&*function.name));
        let name = split(binary).1;
        Fit {
            has_given_name: name == split(&self.manifest.binary).1,
            has_main_file: self.main_file.is_some()
                && entries
                    .any(|entry| entry.line.and_then(|line| file(line.file)) == self.main_file.as_deref()),
            functions: self.functions.iter().filter(|name| functions.contains(*name)).count(),
            files: self.files.iter().filter(|file| files.contains(file.as_str())).count(),
            is_main_program: !is_auxiliary(binary),
            has_programs_name: name == self.manifest.program,
        }
    }
}

impl<'a> Library<'a> {
    fn of(source: &Source, frames: &'a [Frame], has_foreign_main: bool) -> Option<Self> {
        let (mut files, mut names) = (BTreeSet::new(), Vec::new());
        for frame in frames.iter().rev().filter(|frame| !ENTRY_POINTS.contains(&bare_name(&frame.function))) {
            let scoped = frame.function.split(['(', '<']).next().unwrap_or_default();
            let words = || scoped.rsplit([':', ' ', '~']).filter(|word| !word.is_empty()).take(2);
            let is_own = |file: &&str| {
                let text = source.read(file).filter(|_| is_native_code(file) && !is_auxiliary(file));
                text.is_some_and(|text| words().any(|word| text.contains(word)))
            };
            if let Some(file) =
                source.find_reported(&frame.file).filter(|_| !is_system_header(&frame.file)).filter(is_own)
            {
                files.insert(file.to_owned());
                names.extend(words());
            }
        }
        (!files.is_empty()).then_some(Self { files, names, has_foreign_main })
    }
}

/// Checks the executable that the manifest names. The build controls this path, and may have made it a link to a file
/// outside the sandbox.
fn named(source: &Source, binary: &str, is_instrumented: bool) -> Result<PathBuf, String> {
    let path = behind_libtool_script(&source.root().join(binary));
    let path = path.canonicalize().map_err(|_| "is missing; check `binary` in the manifest")?;
    if !path.starts_with(source.root()) || !path.is_file() {
        return Err("is not a file inside the source".to_owned());
    }
    match Program::load(&path) {
        Ok(_) => Ok(path),
        Err(LoadError::NotInstrumented(_)) if !is_instrumented => Ok(path),
        Err(LoadError::NotInstrumented(_)) => {
            Err("is not instrumented; the build must use $CC or $CXX".into())
        }
        Err(other) => {
            Err(format!("cannot be used: {}", other.to_string().replace(&*path.to_string_lossy(), binary)))
        }
    }
}

/// Strips the scope, template arguments and parameters from a function's name.
fn bare_name(function: &str) -> &str {
    let name = function.rsplit("(anonymous namespace)::").next().unwrap_or(function);
    let name = name.split(['(', '<']).next().unwrap_or(name).trim();
    name.rsplit([':', ' ']).next().unwrap_or(name)
}
