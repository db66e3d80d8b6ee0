//! Sets up the host's C and C++ compilers and build tools, and builds a commit with the first build system that works.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::atomic::AtomicBool;

use inquest_manifest::{BuildSystem, Project};
use inquest_proto::v1::Trace;
use inquest_sandbox::Output;
use inquest_stacktrace::Format;

use super::{Goal, systems};
use crate::context::BuildContext;
use crate::workspace::quote;
use crate::{Error, Workspace, log_of};

/// Each compiler's name, the shell variable that overrides it, and its language.
const COMPILERS: [(&str, Option<&str>, &str); 6] = [
    ("cc", Some("CC"), "c"),
    ("gcc", None, "c"),
    ("clang", None, "c"),
    ("c++", Some("CXX"), "c++"),
    ("g++", None, "c++"),
    ("clang++", None, "c++"),
];
const BUILD_TOOLS: [&str; 12] = [
    "autoconf",
    "automake",
    "autoreconf",
    "bison",
    "cmake",
    "ctest",
    "flex",
    "libtoolize",
    "make",
    "meson",
    "ninja",
    "pkg-config",
];
const SEARCH_PATHS: [&str; 6] =
    ["CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "PKG_CONFIG_PATH"];

/// Whether the report comes from a tool that detects memory errors on which a plain build would not crash.
fn needs_address_sanitizer(report: &Trace) -> bool {
    matches!(Format::from_name(&report.format), Some(Format::Sanitizer | Format::Valgrind))
}

/// Adds the build tools to a workspace, with settings that let old commits still build.
pub fn set_up_build_tools(workspace: &mut Workspace) -> Result<(), Error> {
    // CMake 4 rejects projects that require an older version than this.
    workspace.set("CMAKE_POLICY_VERSION_MINIMUM", "3.5");
    for tool in BUILD_TOOLS {
        workspace.expose_program(tool)?;
    }
    // Old build scripts call `python`, which many systems no longer have. This link goes last on `PATH`.
    if !Path::new("/usr/bin/python").exists() && Path::new("/usr/bin/python3").exists() {
        workspace.link("fallback/python", Path::new("/usr/bin/python3"))?;
        workspace.add_to_path(workspace.scratch().join("fallback"));
    }
    Ok(())
}

pub(crate) fn set_up(workspace: &mut Workspace, context: &BuildContext) -> Result<(), Error> {
    set_up_build_tools(workspace)?;
    let host = workspace.host.clone();
    for name in SEARCH_PATHS {
        workspace.inherit_search_path(name, host.search_list(name));
    }
    let ccache = host.find("ccache").and_then(|ccache| workspace.allow_program(&ccache));
    if ccache.is_some() {
        let directory = workspace.cache("ccache")?;
        workspace.set("CCACHE_DIR", directory);
        workspace.set("CCACHE_MAXSIZE", "1G");
        // ccache's direct mode does not notice a new header that shadows an old one.
        workspace.set("CCACHE_NODIRECT", "1");
    }
    let script = workspace.write("compiler.sh", include_str!("compiler.sh"))?;
    for (name, variable, language) in COMPILERS {
        let chosen = variable.and_then(|variable| host.find(host.variable(variable)?));
        // Skip links to ccache, which would call the wrapper script again.
        let is_compiler =
            |path: &std::path::PathBuf| path.canonicalize().is_ok_and(|it| !it.ends_with("ccache"));
        let found =
            chosen.into_iter().chain(host.path().into_iter().map(|it| it.join(name))).find(is_compiler);
        let Some(compiler) = found.and_then(|compiler| workspace.allow_program(&compiler)) else { continue };
        let words: Vec<_> = ccache.iter().chain([&compiler]).map(quote).collect();
        let call = format!("{} {} {}", quote(&script), words.len(), words.join(" "));
        workspace.write_tool(name, &format!("INQUEST_LANGUAGE={language} exec {call} \"$@\""))?;
    }
    if context.report.is_some_and(needs_address_sanitizer) {
        workspace.set("INQUEST_SANITIZE", "address");
    }
    // Leak detection stays off, because it needs ptrace, which the sandbox blocks.
    workspace
        .set("ASAN_OPTIONS", format!("{}:handle_abort=1:handle_sigill=1", inquest_sandbox::ASAN_OPTIONS));
    workspace.set("UBSAN_OPTIONS", "print_stacktrace=1");
    Ok(())
}

pub(crate) fn build(workspace: &mut Workspace, context: &BuildContext) -> Result<(), Error> {
    let mut projects = context.projects.clone();
    let has_makefile = projects.iter().any(|project| project.system == BuildSystem::Make);
    let configures = context.runs(&["autogen.sh", "autoreconf", "configure", "configure.py"])
        || regex!(r"\bcmake\s+(?:[^-\s]|-[^-])|\bmeson\s+setup|\bmkdir\b[^;&|]*\bbuild\b")
            .is_match(context.script);
    if projects.is_empty() || configures || has_makefile && context.runs(&["make"]) {
        return Ok(());
    }
    // A test that mentions no build directory was probably written for an in-tree build, so try CMake and Meson last.
    let uses_build_directory = regex!(r"\bbuild\b|\bctest\b");
    let mut texts =
        context.files.values().map(|text| inquest_text::decode(text)).chain([context.script.into()]);
    if !texts.any(|text| uses_build_directory.is_match(&text)) {
        projects.sort_by_key(|project| matches!(project.system, BuildSystem::CMake | BuildSystem::Meson));
    }
    let inspect = |workspace: &Workspace, output: &Output| match output.exit.success() {
        true => Ok(None),
        false if has_binaries(workspace) => Ok(Some(workspace.failure(output))),
        false => Err(String::new()),
    };
    match build_first(workspace, &projects, Goal::default(), context.cancel, inspect) {
        Ok(partial) => workspace.tolerate(partial.map_or(Ok(()), Err)).map(drop),
        failed if context.runs(&COMPILERS.map(|it| it.0)) || context.script.contains("$C") => {
            workspace.tolerate(failed).map(drop)
        }
        Err(error) => Err(error),
    }
}

/// Tries each build system in turn until `inspect` finds the required files. `inspect` also runs after a failed build,
/// since the failed target may not be needed. Its error describes what is missing.
pub fn build_first<T>(
    workspace: &mut Workspace,
    projects: &[Project],
    goal: Goal,
    cancel: &AtomicBool,
    inspect: impl Fn(&Workspace, &Output) -> Result<T, String>,
) -> Result<T, Error> {
    let mut first_error = None;
    for project in projects {
        let mut output = systems::build(workspace, project, goal, cancel)?;
        // Old compilers merged variables that several files define. Merging hides them from a sanitizer, so it is
        // enabled only after the link has failed.
        let has_duplicates = regex!("multiple definition of|duplicate symbol");
        if !output.exit.success() && has_duplicates.is_match(&String::from_utf8_lossy(&output.stdout)) {
            clean(workspace)?;
            workspace.set("INQUEST_COMMON", "yes");
            output = systems::build(workspace, project, goal, cancel)?;
        }
        let error = |workspace: &Workspace, problem| match output.exit.success() {
            true => Error::Unusable { problem, log: log_of(&output) },
            false => workspace.failure(&output),
        };
        if !error(workspace, String::new()).is_caused_by_commit() {
            return Err(workspace.failure(&output));
        }
        match inspect(workspace, &output) {
            Ok(found) => return Ok(found),
            Err(problem) => first_error.get_or_insert(error(workspace, problem)),
        };
        if let Some(script) = systems::second_attempt(workspace, project, goal) {
            let output = workspace.try_run(&project.directory, &script, cancel)?;
            if let Ok(found) = inspect(workspace, &output) {
                return Ok(found);
            }
        }
        if Some(project) != projects.last() {
            clean(workspace)?;
        }
    }
    Err(first_error.unwrap_or_else(|| Error::Unusable {
        problem: "no makefile, configure script, CMakeLists.txt or meson.build was found; \
                  run `inquest init` and set `build` in inquest.toml"
            .to_owned(),
        log: String::new(),
    }))
}

fn clean(workspace: &mut Workspace) -> Result<(), Error> {
    let added: Vec<_> = workspace.source.added().filter(|path| !path.contains("node_modules/")).collect();
    added.iter().try_for_each(|path| workspace.source.remove(path))
}

/// Lists the executables that a build has created, except the build system's own compiler checks.
pub fn built_programs(workspace: &Workspace) -> impl Iterator<Item = String> {
    workspace.source.added().filter(|path| {
        let is_probe = path.contains("CMakeFiles/") || path.contains("meson-private/");
        let file = workspace.source.root().join(path);
        let is_executable =
            file.symlink_metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o100 != 0);
        let mut magic = [0; 4];
        let read = |file| std::io::Read::read_exact(&mut std::fs::File::open(file)?, &mut magic);
        !is_probe && is_executable && { read }(&file).is_ok() && magic == *b"\x7fELF"
    })
}

fn has_binaries(workspace: &Workspace) -> bool {
    built_programs(workspace).next().is_some() || workspace.source.added().any(|path| path.ends_with(".a"))
}
