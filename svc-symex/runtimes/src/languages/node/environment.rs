//! Sets up Node and links the clone's `node_modules` into the commit, then builds the commit.
//!
//! Links to the repository's own packages point to the commit, not to the clone.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use inquest_manifest::{BuildSystem, Project, Tree, join, split};
use serde_json::Value;

use super::download;
use super::package_json::{MODULES, outputs, packages};
use crate::context::BuildContext;
use crate::source::{SOURCE_DIRECTORY, entries};
use crate::system_paths::{is_system, prefix_of};
use crate::{Error, Source, Workspace};

/// The first Node version that allows a test reporter in `NODE_OPTIONS`.
const REPORTER_VERSION: u32 = 20;

pub(crate) fn set_up(workspace: &mut Workspace, context: &BuildContext) -> Result<(), Error> {
    let version = set_up_toolchain(workspace)?;
    crate::image::add_extra_files(workspace.host.image(), &workspace.source)?;
    let (host, packages) = (workspace.host.clone(), packages(&workspace.source));
    let top = context.project_directory();
    let members = members(&workspace.source, &packages, top);
    let downloaded = download::fetch(workspace, context, &members)?;
    // Each origin is a directory with installed packages, and the repository directory that it mirrors.
    let origins = downloaded
        .as_deref()
        .map(|path| (path, top))
        .into_iter()
        .chain(host.clone_root().map(|path| (path, host.clone_origin())));
    for origin @ (path, start) in origins {
        for inside in packages.keys().filter_map(|directory| Path::new(directory).strip_prefix(start).ok()) {
            if let Some(installed) =
                path.join(inside).join(MODULES).canonicalize().ok().filter(|it| it.ends_with(MODULES))
            {
                let destination = Path::new(SOURCE_DIRECTORY).join(start).join(inside).join(MODULES);
                link_modules(workspace, &installed, &destination.to_string_lossy(), Some(origin))?;
            }
        }
    }
    // Node also searches the parent directories of a package, so link their packages above the commit's root.
    let above =
        host.clone_root().into_iter().flat_map(|clone| clone.ancestors().skip(1)).map(|it| it.join(MODULES));
    let listed = host.read_only.iter().flat_map(|directory| [directory.clone(), directory.join(MODULES)]);
    let shared = listed.chain(above).chain(host.search_list("NODE_PATH")).filter(|it| it.ends_with(MODULES));
    for installed in shared.collect::<Vec<_>>() {
        link_modules(
            workspace,
            &installed,
            MODULES,
            host.clone_root().map(|path| (path, host.clone_origin())),
        )?;
    }
    let others = host.search_list("NODE_PATH").into_iter().filter(|directory| !directory.ends_with(MODULES));
    workspace.inherit_search_path("NODE_PATH", others);
    let named =
        members.iter().filter_map(|(directory, package)| Some((package["name"].as_str()?, directory)));
    for (name, directory) in
        named.filter(|(name, _)| regex!(r"^(@[\w-][\w.-]*/)?[\w-][\w.-]*$").is_match(name))
    {
        let destination = join(&join(top, MODULES), name);
        if workspace.source.below(&destination).next().is_none() {
            workspace.link(
                &format!("{SOURCE_DIRECTORY}/{destination}"),
                &workspace.source.root().join(directory),
            )?;
        }
    }
    workspace.add_to_path(workspace.source.root().join(top).join(MODULES).join(".bin"));
    workspace.add_to_path(workspace.scratch().join(MODULES).join(".bin"));

    let mut options = String::from("--stack-trace-limit=100");
    let scripts = packages.get(top).map(|package| package["scripts"].to_string()).unwrap_or_default();
    if version >= REPORTER_VERSION && !format!("{scripts}{}", context.script).contains("--test-reporter") {
        options += " --test-reporter=spec";
    }
    // With source maps, the test's traces name the same TypeScript files as the report.
    let is_typescript =
        |file: &str| [".ts", ".tsx", ".mts", ".cts"].iter().any(|ending| file.ends_with(ending));
    if context.report.is_some_and(|report| report.frames.iter().any(|frame| is_typescript(&frame.file))) {
        options += " --enable-source-maps";
    }
    workspace.set("NODE_OPTIONS", options);
    workspace.inherit(&["NODE_ENV"]);
    for (name, value) in [
        ("npm_config_offline", "true"),
        ("npm_config_update_notifier", "false"),
        ("npm_config_manage_package_manager_versions", "false"),
        ("npm_config_verify_deps_before_run", "false"),
        ("COREPACK_ENABLE_NETWORK", "0"),
        ("COREPACK_ENABLE_AUTO_PIN", "0"),
        ("NO_COLOR", "1"),
    ] {
        workspace.set(name, value);
    }
    Ok(())
}

/// Makes Node and its package managers available. Returns Node's major version, or 0 if it is unknown.
fn set_up_toolchain(workspace: &mut Workspace) -> Result<u32, Error> {
    let host = workspace.host.clone();
    let question = ["-p", "parseInt(process.versions.node) + ' ' + process.execPath"];
    let answer = host.find("node").and_then(|node| host.ask(&node, &question)).unwrap_or_default();
    let (version, node) = answer.split_once(' ').unwrap_or_default();
    if let Some(node) = workspace.allow_program(Path::new(node)) {
        workspace.link_tool("node", &node)?;
        if let Some(prefix) =
            prefix_of(&node).filter(|prefix| !is_system(prefix) && host.is_safe_to_expose(prefix))
        {
            workspace.add_to_path(prefix.join("bin"));
        }
    }
    if let Some(managers) =
        host.directory("COREPACK_HOME", ".cache/node/corepack").filter(|it| workspace.allow_read(it))
    {
        workspace.set("COREPACK_HOME", managers);
    }
    ["npm", "npx", "pnpm", "yarn"].iter().try_for_each(|tool| workspace.expose_program(tool))?;
    Ok(version.parse().unwrap_or(0))
}

/// Selects the top-level package and its workspace packages.
fn members(source: &Source, packages: &BTreeMap<String, Value>, top: &str) -> BTreeMap<String, Value> {
    let listed = packages.get(top).map_or(&Value::Null, |package| &package["workspaces"]);
    let patterns =
        listed.as_array().or(listed["packages"].as_array()).into_iter().flatten().filter_map(Value::as_str);
    let of_pnpm = source.read(&join(top, "pnpm-workspace.yaml")).unwrap_or_default();
    let of_pnpm =
        regex!(r#"(?m)^\s*-\s*["']?([^"'\s]+)"#).captures_iter(&of_pnpm).map(|it| it.extract::<1>().1[0]);
    let patterns: Vec<_> = patterns.chain(of_pnpm).map(|it| join(top, it.trim_start_matches("./"))).collect();
    let matches = |pattern: &String, directory: &str| match pattern.split_once('*') {
        Some((start, rest)) => {
            directory.strip_prefix(start).is_some_and(|it| rest.contains('*') || !it.contains('/'))
        }
        None => pattern.trim_end_matches('/') == directory,
    };
    let own =
        packages.iter().filter(|(it, _)| *it == top || patterns.iter().any(|pattern| matches(pattern, it)));
    own.map(|(directory, package)| (directory.clone(), package.clone())).collect()
}

/// Fills `destination`, relative to the scratch directory, with links to installed packages. Existing entries are kept.
/// `origin` is the directory for which the packages were installed, and the repository directory that it mirrors.
fn link_modules(
    workspace: &mut Workspace,
    installed: &Path,
    destination: &str,
    origin: Option<(&Path, &str)>,
) -> Result<(), Error> {
    if !workspace.allow_read(installed) {
        return Ok(());
    }
    let mut found: Vec<(String, PathBuf)> = Vec::new();
    for (name, path) in entries(installed) {
        if name.starts_with('@') || name == ".bin" {
            found.extend(entries(path).into_iter().map(|(inner, path)| (format!("{name}/{inner}"), path)));
        } else if !name.starts_with('.') || name == ".pnpm" || name == ".yarn-state.yml" {
            found.push((name, path));
        }
    }
    for (name, path) in found {
        let destination = format!("{destination}/{name}");
        if workspace.scratch().join(&destination).symlink_metadata().is_ok() {
            continue;
        }
        let target = match fs::read_link(&path) {
            // A link in `.bin` is relative, so it already points to the package as linked here.
            Ok(target) if name.starts_with(".bin/") && target.is_relative() => target,
            // A link to one of the repository's own packages must point into the commit.
            Ok(_) => {
                let own = path.canonicalize().ok().zip(origin).and_then(|(real, (origin, start))| {
                    let inside =
                        real.strip_prefix(origin).ok().filter(|it| !it.iter().any(|part| part == MODULES))?;
                    Some(workspace.source.root().join(start).join(inside))
                });
                own.unwrap_or(path)
            }
            Err(_) => path,
        };
        workspace.link(&destination, &target)?;
    }
    Ok(())
}

/// The command that builds the package in a directory, if it has a build.
pub(super) fn build_script(
    workspace: &Workspace,
    directory: &str,
    projects: &[Project],
) -> Option<&'static str> {
    let packages = packages(&workspace.source);
    let package = packages.get(directory)?;
    let usable =
        projects.iter().find(|it| workspace.host.find(&it.system.to_string().to_lowercase()).is_some());
    let system = usable.map_or(BuildSystem::Npm, |project| project.system);
    let has_build = |package: &Value| package["scripts"]["build"].is_string();
    if has_build(package) {
        system.build_command()
    } else if system == BuildSystem::Pnpm && packages.values().any(has_build) {
        Some("pnpm --recursive run build")
    } else if !package["workspaces"].is_null() && packages.values().any(has_build) {
        Some("npm run --workspaces --if-present build")
    } else {
        let is_compiled = workspace.source.has(&join(directory, "tsconfig.json"));
        (is_compiled && !outputs(&workspace.source, directory, package).is_empty()).then_some("tsc")
    }
}

pub(crate) fn build(workspace: &mut Workspace, context: &BuildContext) -> Result<(), Error> {
    let (directory, packages) = (context.project_directory(), packages(&workspace.source));
    let script = build_script(workspace, directory, &context.projects);
    let Some((package, script)) = packages.get(directory).zip(script) else { return Ok(()) };
    // Some projects commit the build output of their last release. A test must never run that old code, even if the
    // build fails or is skipped.
    for path in outputs(&workspace.source, directory, package) {
        if workspace.source.has(&path) && !context.files.contains_key(&path) {
            workspace.source.remove(&path)?;
        }
    }
    if loads_only_source(context, package) {
        return Ok(());
    }
    let built = workspace.run(directory, script, context.cancel);
    workspace.tolerate(built).map(drop)
}

/// Whether the test is a script that imports files in `src`, and neither the package itself nor its build output.
fn loads_only_source(context: &BuildContext, package: &Value) -> bool {
    let texts: Vec<_> = context.files.values().map(|text| inquest_text::decode(text)).collect();
    let text = texts.join("\n");
    let mut loads = regex!(r"\b(?:require|import)\s*\([^\n]*|\b(?:from|import)\s*['\x22][^\n]*")
        .find_iter(&text)
        .peekable();
    let name = package["name"].as_str().unwrap_or_default();
    let is_source = |load: &str| {
        let other_package = regex!(r"^\w+[\s(]*['\x22]([@\w][^'\x22]*)").captures(load);
        load.contains("/src/")
            || other_package.is_some_and(|it| !it[1].starts_with(name) && !it[1].starts_with('@'))
    };
    let runs_script = context.files.keys().any(|path| context.script.contains(split(path).1));
    runs_script
        && text.contains("/src/")
        && loads.peek().is_some()
        && loads.all(|load| is_source(load.as_str()))
}
