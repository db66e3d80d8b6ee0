//! The commands of each native build system. All of them continue after a target fails.

use std::collections::BTreeSet;
use std::num::NonZero;
use std::path::Path;
use std::sync::atomic::AtomicBool;

use inquest_manifest::{BuildSystem, Project, Tree, join};
use inquest_sandbox::Output;
use serde_json::Value;

use super::{Goal, autoreconf};
use crate::workspace::quote;
use crate::{Error, Workspace};

const MAX_JOBS: usize = 8;

pub(super) fn build(
    workspace: &mut Workspace,
    project: &Project,
    goal: Goal,
    cancel: &AtomicBool,
) -> Result<Output, Error> {
    let directory = &project.directory;
    let configure = match project.system {
        BuildSystem::CMake => cmake_configure(workspace, directory, goal),
        BuildSystem::Meson => {
            let assertions =
                goal.assertions.map(|wanted| format!("-Db_ndebug={}", !wanted)).unwrap_or_default();
            format!("meson setup build --wrap-mode=nodownload -Dwerror=false -Db_lundef=false {assertions}")
        }
        BuildSystem::Autotools => match autoreconf::run(workspace, directory, cancel)? {
            Some(failed) => return Ok(failed),
            None => "./configure".to_owned(),
        },
        BuildSystem::Configure => "chmod +x configure && ./configure".to_owned(),
        BuildSystem::ConfigurePy => "python3 configure.py".to_owned(),
        _ => String::new(),
    };
    if !configure.is_empty() {
        let configured = workspace.try_run(directory, &configure, cancel)?;
        if !configured.exit.success() {
            return Ok(configured);
        }
    }
    let jobs = std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_JOBS);
    let words = |targets: BTreeSet<String>| targets.iter().map(quote).collect::<Vec<_>>().join(" ");
    let script = match project.system {
        BuildSystem::CMake => {
            format!("make -k -j{jobs} -C build {}", words(cmake_targets(workspace, directory, goal)))
        }
        BuildSystem::Meson => {
            format!("ninja -C build -k 0 -j{jobs} {}", words(meson_targets(workspace, directory, goal)))
        }
        _ if !configure.is_empty() && workspace.source.resolve(&join(directory, "build.ninja")).is_some() => {
            format!("ninja -k 0 -j{jobs}")
        }
        _ if workspace.source.has(&join(directory, "Makefile.am")) => format!("make -k -j{jobs} || make -k"),
        // Hand-written makefiles often omit dependencies, so they are not run in parallel.
        _ => "make -k".to_owned(),
    };
    workspace.try_run(directory, &script, cancel)
}

/// Returns a command to try when a makefile did not produce the required program. The makefile may name a compiler by
/// path or version, or its default target may omit the program.
pub(super) fn second_attempt(workspace: &Workspace, project: &Project, goal: Goal) -> Option<String> {
    let makefiles = ["GNUmakefile", "makefile", "Makefile"].map(|name| join(&project.directory, name));
    let makefile = makefiles.iter().find_map(|path| workspace.source.read(path))?;
    let names_compiler = regex!(r"(?m)^(?:CC|CXX)\s*:?=\s*(?:/\S+|\S+-\d+)").is_match(&makefile);
    let mut script = String::new();
    if names_compiler && project.system == BuildSystem::Make {
        script += "make -k -B CC=\"$CC\" CXX=\"$CXX\"\n";
    }
    let main_file = goal.main_file.and_then(|file| Path::new(file).strip_prefix(&project.directory).ok());
    if let Some(file) =
        main_file.filter(|_| !matches!(project.system, BuildSystem::CMake | BuildSystem::Meson))
    {
        let targets = BTreeSet::from([file.with_extension(""), file.file_stem()?.into()]);
        script += &format!("make -k -- {}\n", targets.iter().map(quote).collect::<Vec<_>>().join(" "));
    }
    (!script.is_empty()).then_some(script)
}

fn cmake_configure(workspace: &Workspace, directory: &str, goal: Goal) -> String {
    let build_type = match goal.assertions {
        Some(true) => "-DCMAKE_BUILD_TYPE=Debug",
        Some(false) => "-DCMAKE_BUILD_TYPE=Release",
        None => "",
    };
    let cmake = format!("cmake -S . -B build -G 'Unix Makefiles' -Wno-dev {build_type}");
    // If configuring fails, retry without tests and documentation, which often need extra downloads or tools.
    let text = workspace.source.read(&join(directory, "CMakeLists.txt")).unwrap_or_default();
    let options = regex!(r"(?i)option\s*\(\s*(\w*(?:TEST|DOC|BENCH|FUZZ)\w*)").captures_iter(&text);
    let without: String = options.map(|option| format!(" -D{}=OFF", &option[1])).collect();
    // The empty file asks CMake to describe its targets.
    format!(
        "mkdir -p build/.cmake/api/v1/query && : >build/.cmake/api/v1/query/codemodel-v2 && \
         {{ {cmake} || {cmake} -DBUILD_TESTING=OFF{without}; }}"
    )
}

/// The targets that are built from the goal's files. An empty set means all targets.
fn cmake_targets(workspace: &Workspace, directory: &str, goal: Goal) -> BTreeSet<String> {
    let replies = join(directory, "build/.cmake/api/v1/reply/target-");
    let replies = workspace.source.added().filter(|path| path.starts_with(&replies));
    let targets =
        replies.filter_map(|path| serde_json::from_str::<Value>(&workspace.source.read(&path)?).ok());
    let is_wanted = |target: &Value| {
        let mut sources = items(&target["sources"]).filter_map(|source| source["path"].as_str());
        let is_executable = target["type"] == "EXECUTABLE";
        sources.any(|path| goal.needs(&join(directory, path), is_executable))
    };
    targets.filter(is_wanted).filter_map(|target| Some(target["name"].as_str()?.to_owned())).collect()
}

fn meson_targets(workspace: &Workspace, directory: &str, goal: Goal) -> BTreeSet<String> {
    let text = workspace.source.read(&join(directory, "build/meson-info/intro-targets.json"));
    let targets: Value = text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
    let root = workspace.source.root();
    let is_wanted = |target: &&Value| {
        let sources = items(&target["target_sources"]).flat_map(|group| items(&group["sources"]));
        let mut sources = sources.filter_map(|source| Path::new(source.as_str()?).strip_prefix(root).ok());
        let is_executable = target["type"] == "executable";
        sources.any(|path| goal.needs(&path.to_string_lossy(), is_executable))
    };
    let files = items(&targets).filter(is_wanted).flat_map(|target| items(&target["filename"]));
    let build = root.join(directory).join("build");
    files
        .filter_map(|file| Some(Path::new(file.as_str()?).strip_prefix(&build).ok()?.to_str()?.into()))
        .collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
