//! Decides which languages a test needs, then sets up and builds a commit for that test.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;

use inquest_manifest::{BuildSystem, Project, Runtime, Tree, discover, split};
use inquest_proto::v1::{Manifest, TestCommand, Trace};
use inquest_stacktrace::Format;

use crate::context::BuildContext;
use crate::system_paths::{is_on_system_path, is_system};
use crate::workspace::quote;
use crate::{Artifact, Error, Source, Workspace, languages};

/// Variables copied from the developer's shell. They affect how programs behave and contain no secrets.
const INHERITED: &[&str] = &["TZ"];

/// What [`prepare()`] builds a commit for.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub manifest: &'a Manifest,
    pub test: &'a TestCommand,
    /// The reported trace, which selects the language and the part of the repository to build.
    pub report: Option<&'a Trace>,
    pub cancel: &'a AtomicBool,
}

/// Adds the test's files to a commit, sets up its toolchains and dependencies, and builds it.
pub fn prepare(mut workspace: Workspace, request: Request) -> Result<Artifact, Error> {
    let Request { manifest, test, report, cancel } = request;
    test.check().map_err(|problem| Error::Request(format!("the test {problem}")))?;
    for (path, content) in &test.files {
        workspace.source.write(path, content)?;
    }
    let discovered = discover(&workspace.source, &manifest.workdir);
    let hints = hints(&workspace.source, report, test.files.keys());
    let reported = report.and_then(|report| runtime_of(Format::from_name(&report.format)?));
    let (directory, script) = launch(request, &workspace.source, &discovered, reported, &hints)?;

    let build = given_build(manifest, test);
    let run = if script.contains("inquest-run") { &*manifest.run } else { "" };
    let programs: Vec<_> = programs_in(&script).chain(programs_in(run)).collect();
    let by_test = programs.iter().filter_map(|program| Runtime::of_program(program));
    let by_test = by_test.chain(test.files.keys().filter_map(|path| Runtime::of_file(path)));
    let needed: BTreeSet<_> = reported.into_iter().chain(by_test).collect();
    let others: Vec<_> = programs_in(build.map_or("", |it| it.1)).chain(programs_in(&manifest.run)).collect();
    let context = |runtime| BuildContext {
        script: &script,
        directory: &directory,
        programs: &programs,
        files: &test.files,
        report,
        projects: choose(&discovered, runtime, &hints),
        all_projects: discovered.iter().filter(|it| it.system.runtime() == runtime).cloned().collect(),
        cancel,
    };
    let guessed = guess(&workspace.source, &discovered, &needed, reported);

    workspace.set("LC_ALL", "C.UTF-8");
    // The host's OpenSSL settings may contain passwords, and Node fails to start if that file exists but is unreadable.
    workspace.set("OPENSSL_CONF", "/dev/null");
    workspace.set("CC", "cc");
    workspace.set("CXX", "c++");
    workspace.inherit(INHERITED);
    for runtime in Runtime::ALL {
        let is_named = others.iter().any(|program| Runtime::of_program(program) == Some(runtime));
        let is_present = discovered.iter().any(|project| project.system.runtime() == runtime);
        if needed.contains(&runtime) || is_named || is_present {
            languages::set_up(runtime, &mut workspace, &context(runtime))?;
        }
    }
    workspace
        .host
        .listed_programs()
        .collect::<Vec<_>>()
        .into_iter()
        .for_each(|bin| workspace.add_to_path(bin));
    for directory in workspace.host.path().into_iter().filter(|it| is_system(it) && !is_on_system_path(it)) {
        workspace.add_to_path(directory);
    }
    for program in programs.iter().chain(&others) {
        workspace.expose_program(program)?;
        if ["mcs", "mono"].contains(program) {
            workspace.allow_read("/etc/mono");
        }
    }
    if !manifest.run.is_empty() {
        let directory = quote(workspace.source.root().join(&manifest.workdir));
        workspace
            .write_tool("inquest-run", &format!("cd {directory} || exit 125\n{} \"$@\"", manifest.run))?;
    }
    workspace.set_all(&manifest.env);

    match build {
        _ if test.skip_build => {}
        Some((directory, script)) => drop(workspace.run(directory, script, cancel)?),
        None => {
            // Native code is built first, because other languages may load it.
            for &runtime in needed.iter().chain(&guessed).collect::<BTreeSet<_>>().into_iter().rev() {
                let built = languages::build(runtime, &mut workspace, &context(runtime));
                if needed.contains(&runtime) { built } else { workspace.tolerate(built).map(drop) }?;
            }
        }
    }
    workspace.require_directory(&directory)?;
    Ok(Artifact { workspace, directory, script })
}

/// The working directory and command of the user's own build, if any. A test's build command runs at the root.
pub(crate) fn given_build<'a>(manifest: &'a Manifest, test: &'a TestCommand) -> Option<(&'a str, &'a str)> {
    if !test.build.trim().is_empty() {
        return Some(("", &test.build));
    }
    let is_own = !manifest.build.trim().is_empty() && !BuildSystem::is_default_build(&manifest.build);
    is_own.then_some((&manifest.workdir, &manifest.build))
}

/// Chooses the test's working directory and command.
fn launch(
    Request { manifest, test, .. }: Request,
    source: &Source,
    discovered: &[Project],
    reported: Option<Runtime>,
    hints: &[String],
) -> Result<(String, String), Error> {
    if !test.project_test {
        return Ok((String::new(), test.command.clone()));
    }
    if !manifest.test.is_empty() {
        return Ok((manifest.workdir.clone(), manifest.test.clone()));
    }
    let runtimes = reported.into_iter().chain(discovered.iter().map(|project| project.system.runtime()));
    let mut projects = runtimes.flat_map(|runtime| choose(discovered, runtime, hints));
    let found = projects.find_map(|it| Some((it.directory.clone(), it.test_command(source)?.to_owned())));
    found.ok_or_else(|| Error::Unusable {
        problem: "no test command was discovered; pass --test, or set `test` in inquest.toml".to_owned(),
        log: String::new(),
    })
}

/// Returns the repository's main language if the test may need its build without naming it. For example, a Python
/// script may drive a C program.
fn guess(
    source: &Source,
    discovered: &[Project],
    needed: &BTreeSet<Runtime>,
    reported: Option<Runtime>,
) -> Option<Runtime> {
    let main = discovered.first()?;
    let explains_test = |project: &Project| {
        let runtime = project.system.runtime();
        let matters =
            reported == Some(runtime) || needed.contains(&runtime) && project.directory == main.directory;
        matters && project.has_build_file(source)
    };
    (!discovered.iter().any(explains_test)).then(|| main.system.runtime())
}

/// Lists a language's build systems in the directory that contains the report's frames, best first.
pub fn projects_for(source: &Source, start: &str, runtime: Runtime, report: Option<&Trace>) -> Vec<Project> {
    choose(&discover(source, start), runtime, &hints(source, report, []))
}

fn choose(discovered: &[Project], runtime: Runtime, hints: &[String]) -> Vec<Project> {
    let own = || discovered.iter().filter(move |project| project.system.runtime() == runtime);
    let holds = |project: &Project, path: &str| {
        project.directory.is_empty()
            || path.strip_prefix(&project.directory).is_some_and(|it| it.starts_with('/'))
    };
    let best =
        hints.iter().find_map(|path| own().find(|project| holds(project, path))).or_else(|| own().next());
    own().filter(|project| best.is_some_and(|best| best.directory == project.directory)).cloned().collect()
}

/// The repository files that the test or the report names.
fn hints<'a>(
    source: &Source,
    report: Option<&Trace>,
    files: impl IntoIterator<Item = &'a String>,
) -> Vec<String> {
    const MAX_FRAMES: usize = 32;
    let frames = report.iter().flat_map(|report| &report.frames).take(MAX_FRAMES);
    let reported = frames.filter_map(|frame| source.find_reported(&frame.file)).map(str::to_owned);
    files.into_iter().cloned().chain(reported).collect()
}

fn runtime_of(format: Format) -> Option<Runtime> {
    match format {
        Format::Rust => Some(Runtime::Rust),
        Format::Go => Some(Runtime::Go),
        Format::Python => Some(Runtime::Python),
        Format::Java => Some(Runtime::Jvm),
        Format::Node => Some(Runtime::Node),
        Format::Ruby => Some(Runtime::Ruby),
        _ => format.is_native().then_some(Runtime::Native),
    }
}

/// The words of a shell command that may name programs, without their directories.
fn programs_in(script: &str) -> impl Iterator<Item = &str> {
    let words = script.split(|letter: char| letter.is_whitespace() || ";&|()<>`'\"".contains(letter));
    words.map(|word| split(word).1).filter(|name| name.starts_with(|first: char| first.is_alphanumeric()))
}
