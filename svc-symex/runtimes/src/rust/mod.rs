//! Rust: rustup's toolchain, the crates that Cargo has downloaded, and a target directory that lasts.
//!
//! Generated tests are written by `dialect`, start from what `survey` finds, and are run by `toolchain`.

mod cargo;
mod compiler;
mod concolic;
mod dialect;
mod heading;
mod names;
mod package;
mod probes;
mod profile;
mod programs;
mod samples;
mod survey;
mod toolchain;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::SystemTime;

use inquest_manifest::{Tree, join, split};
use inquest_sandbox::Output;
use toml::{Table, Value};

use crate::host::prefix_of;
use crate::prepare::Context;
use crate::source::{SOURCE_DIRECTORY, read_text};
use crate::workspace::quote;
use crate::{Error, Workspace, download};
pub(crate) use concolic::llvm_of;
pub(crate) use dialect::Rust;
use heading::{Heading, Place};

/// The parts of Cargo's home that hold packages. Its settings and credentials lie beside them.
const PACKAGES: [&str; 3] = ["registry/index", "registry/cache", "git/db"];
/// How many dependencies may be left out of a commit, one after another.
const MAX_REPAIRS: usize = 32;

pub(crate) fn provide(workspace: &mut Workspace, context: &Context) -> Result<(), Error> {
    provide_toolchain(workspace)?;
    let host = workspace.host.clone();
    let listed = host.read_only.iter().find(|directory| directory.join("registry/index").is_dir()).cloned();
    let home = listed.or_else(|| host.directory("CARGO_HOME", ".cargo"));
    for part in PACKAGES {
        if let Some(directory) = home.as_ref().map(|home| home.join(part)).filter(|it| workspace.open(it)) {
            workspace.link(&format!("cargo/{part}"), &directory)?;
        }
    }
    let mut settings = settings(workspace, home.as_deref());
    settings.extend(download::rust::fetch(workspace, context)?.map(|sources| ("source".to_owned(), sources)));
    workspace.write("cargo/config.toml", &settings.to_string())?;
    workspace.set("CARGO_HOME", workspace.scratch().join("cargo"));
    workspace.set("CARGO_NET_OFFLINE", "true");
    workspace.set("RUST_BACKTRACE", "1");
    workspace.inherit(&["RUSTFLAGS"]);

    let directory = context.project_directory();
    let lockfile = join(directory, "Cargo.lock");
    if !workspace.source.has(&lockfile)
        && let Some(text) = host.read_in_clone(&lockfile)
    {
        workspace.source.write(&lockfile, text)?;
    }
    if context.projects.is_empty() { Ok(()) } else { provide_target_directory(workspace, context) }
}

fn provide_toolchain(workspace: &mut Workspace) -> Result<(), Error> {
    let host = workspace.host.clone();
    let rustup = host.find("cargo").map(|cargo| cargo.with_file_name("rustup")).filter(|it| it.is_file());
    let chosen = rustup.filter(|_| host.is_shell()).and_then(|rustup| host.ask(&rustup, &["which", "rustc"]));
    if let Some(prefix) = chosen.as_ref().and_then(|rustc| prefix_of(Path::new(rustc)))
        && workspace.open_installation(prefix)
    {
        workspace.add_to_path(prefix.join("bin"));
    } else if let Some(listed) = host.read_only.iter().find(|directory| directory.join("toolchains").is_dir())
    {
        workspace.set("RUSTUP_HOME", listed);
    }
    ["cargo", "rustc", "rustdoc", "cargo-nextest"].iter().try_for_each(|tool| workspace.offer(tool))
}

/// Of the user's settings, only those that say where crates come from, since Cargo files crates by their source.
fn settings(workspace: &mut Workspace, home: Option<&Path>) -> Table {
    let text =
        home.and_then(|home| ["config.toml", "config"].iter().find_map(|it| read_text(&home.join(it))));
    let theirs: Table = text.and_then(|text| text.parse().ok()).unwrap_or_default();
    let mut ours = toml::toml! {
        [build]
        rustflags = ["--cap-lints=warn"]
    };
    for section in ["source", "registries"] {
        let mut kept = theirs.get(section).and_then(Value::as_table).cloned().unwrap_or_default();
        for source in kept.iter_mut().filter_map(|(_, source)| source.as_table_mut()) {
            source.retain(|key, value| match (key, value.as_str()) {
                ("replace-with" | "protocol", _) => true,
                ("registry" | "index", Some(url)) => !url.contains('@'),
                ("directory" | "local-registry", Some(path)) => {
                    Path::new(path).is_absolute() && workspace.open(path)
                }
                _ => false,
            });
        }
        ours.insert(section.to_owned(), kept.into());
    }
    ours
}

/// Keeps compiled dependencies, and nothing that was made from another commit's own source.
fn provide_target_directory(workspace: &mut Workspace, context: &Context) -> Result<(), Error> {
    let cache = workspace.exclusive_cache("cargo")?;
    workspace.link("cargo/registry/src", &cache.join("registry"))?;
    workspace.link("cargo/git/checkouts", &cache.join("git"))?;
    let target = join(context.project_directory(), "target");
    if workspace.source.below(&target).next().is_none() {
        workspace.link(&format!("{SOURCE_DIRECTORY}/{target}"), &cache.join("target"))?;
    }
    // Cargo goes by the times of files, and all files of a snapshot have the same old one.
    let now = SystemTime::now();
    let files: Vec<PathBuf> =
        workspace.source.paths().iter().filter_map(|it| workspace.source.resolve(it)).collect();
    for file in files {
        File::open(&file).and_then(|file| file.set_modified(now)).map_err(Error::io("touch", &file))?;
    }
    // A clock can be coarse or be set back, so the records of the commit's own packages go as well. Programs go
    // because this commit may not replace them.
    let names = manifests(workspace).into_iter().filter_map(|(_, manifest)| {
        Some(quote(format!("{}-{}", manifest.get("package")?.get("name")?.as_str()?, "?".repeat(16))))
    });
    let own: String = names.map(|name| format!(" -o -name {name}")).collect();
    let script = format!(
        "cd {} && mkdir -p registry git target && \
         find target -type d \\( -name deps -o -name incremental{own} \\) -prune \
             \\( -name deps -o -name incremental -o -exec rm -rf {{}} + \\) \
           -o -type d \\( -name .fingerprint -o -name build \\) \
           -o ! -type d ! -path '*/.fingerprint/*' ! -path '*/build/*' ! -name .rustc_info.json -exec rm -f {{}} +",
        quote(&cache)
    );
    workspace.run("", &script, context.cancel).map(drop)
}

pub(crate) fn build(workspace: &mut Workspace, context: &Context) -> Result<(), Error> {
    if context.projects.is_empty() {
        return Ok(());
    }
    if let Some(test) = generated_test(context) {
        // It builds its package itself, and needs no other. Only the dependencies have to be settled.
        let package = compiler::package_of(&workspace.source, test)?;
        let is_outside = matches!(Heading::of(test).place, Place::Outside(_));
        package.isolate(&mut workspace.source, is_outside.then_some(test))?;
        return run_cargo(workspace, &package.directory, "cargo tree >/dev/null", context.cancel).map(drop);
    }
    let own = compile_only(context.script);
    let (directory, script) =
        own.as_deref().map_or((context.project_directory(), "cargo build"), |it| (context.directory, it));
    let output = run_cargo(workspace, directory, script, context.cancel)?;
    let built = if output.exit.success() { Ok(()) } else { Err(workspace.failure(&output)) };
    if own.is_some() { built } else { workspace.tolerate(built).map(drop) }
}

/// The text of the test's file, if Inquest has written that.
fn generated_test<'a>(context: &Context<'a>) -> Option<&'a str> {
    let (_, content) =
        context.files.iter().find(|(path, _)| split(path).1.starts_with(dialect::TEST_FILE))?;
    str::from_utf8(content).ok().filter(|text| text.starts_with(&Heading::of(text).to_string()))
}

/// Runs a command of Cargo again for as long as a missing dependency can be done without.
fn run_cargo(
    workspace: &mut Workspace,
    directory: &str,
    script: &str,
    cancel: &AtomicBool,
) -> Result<Output, Error> {
    let mut output = workspace.attempt(directory, script, cancel)?;
    for _ in 0..MAX_REPAIRS {
        if output.exit.success() || !repair(workspace, directory, &String::from_utf8_lossy(&output.stdout))? {
            break;
        }
        output = workspace.attempt(directory, script, cancel)?;
    }
    Ok(output)
}

/// The command that compiles what a plain `cargo test` or `cargo run` would run.
fn compile_only(script: &str) -> Option<String> {
    let words = shlex::split(script).filter(|_| !script.contains(|it| ";&|<>$`\n".contains(it)))?;
    let words: Vec<_> = words.iter().map(String::as_str).take_while(|word| *word != "--").collect();
    let is_option_or_value =
        |pair: &[&str]| pair[1].starts_with('-') || pair[0].starts_with('-') && pair[0] != "-q";
    let (start, rest) = match &words[..] {
        ["cargo", "test", rest @ ..] if !rest.contains(&"--doc") && !rest.contains(&"--no-run") => {
            ("cargo test --no-run", rest)
        }
        ["cargo", "run", rest @ ..] if words[1..].windows(2).all(is_option_or_value) => ("cargo build", rest),
        _ => return None,
    };
    Some(rest.iter().fold(start.to_owned(), |command, word| format!("{command} {}", quote(word))))
}

/// Cargo wants every dependency of a commit, even one that the test does not compile. When one has not been
/// downloaded, this lets Cargo choose other versions, or leaves it out. Returns whether anything changed.
fn repair(workspace: &mut Workspace, directory: &str, log: &str) -> Result<bool, Error> {
    let missing = regex!(
        r"(?:no matching package named|searched package name:|failed to download|failed to get|for the requirement) `([\w-]+)"
    );
    let Some(missing) = missing.captures(log) else { return Ok(false) };
    // The lockfile is the workspace's, and Cargo may have written it only now.
    let above = std::iter::successors(Some(directory), |it| (!it.is_empty()).then(|| split(it).0));
    let lockfiles: Vec<String> = above.map(|it| join(it, "Cargo.lock")).collect();
    let has_lockfile = lockfiles.iter().any(|it| workspace.source.has(it));
    lockfiles.iter().try_for_each(|it| workspace.source.remove(it))?;
    if has_lockfile {
        return Ok(true);
    }
    // The missing crate may be a dependency of the one to leave out.
    let users = regex!(r"(?:required by package|of package) `([\w-]+) v")
        .captures_iter(log)
        .map(|it| it.extract::<1>().1[0]);
    for name in [&missing[1]].into_iter().chain(users) {
        let mut changed = false;
        for (path, mut manifest) in manifests(workspace) {
            if leave_out(&mut manifest, name) {
                workspace.source.write(&path, manifest.to_string())?;
                changed = true;
            }
        }
        if changed {
            return Ok(true);
        }
    }
    Ok(false)
}

fn manifests(workspace: &Workspace) -> Vec<(String, Table)> {
    let paths = workspace.source.paths().iter().filter(|path| split(path).1 == "Cargo.toml");
    paths.filter_map(|path| Some((path.clone(), workspace.source.read(path)?.parse().ok()?))).collect()
}

/// Removes a dependency that only tests need, or an optional one that no default feature names.
fn leave_out(manifest: &mut Table, name: &str) -> bool {
    let names = |entry: &Value| {
        entry.as_str().is_some_and(|it| it.trim_start_matches("dep:").split(['/', '?']).next() == Some(name))
    };
    let features = manifest.get("features").cloned().unwrap_or_else(|| Table::new().into());
    let enabled =
        |feature: &str| features.get(feature).and_then(Value::as_array).cloned().unwrap_or_default();
    let mut defaults = enabled("default");
    defaults.extend(defaults.clone().iter().filter_map(Value::as_str).flat_map(enabled));
    let may_go = !defaults.iter().any(names);
    let remove = |table: &mut Table| {
        let mut take = |section: &str, only_optional: bool| {
            let section = table.get_mut(section).and_then(Value::as_table_mut)?;
            let is_optional = section.get(name)?.get("optional") == Some(&Value::Boolean(true));
            (!only_optional || is_optional && may_go).then(|| section.remove(name))
        };
        (take("dev-dependencies", false).is_some(), take("dependencies", true).is_some())
    };
    let mut removed = vec![remove(manifest)];
    let targets = manifest.get_mut("target").and_then(Value::as_table_mut).into_iter().flatten();
    removed.extend(targets.filter_map(|(_, target)| target.as_table_mut()).map(remove));
    if removed.iter().any(|(_, optional)| *optional)
        && let Some(features) =
            manifest.entry("features").or_insert(Value::Table(Table::new())).as_table_mut()
    {
        features
            .iter_mut()
            .filter_map(|(_, list)| list.as_array_mut())
            .for_each(|it| it.retain(|it| !names(it)));
        features.entry(name).or_insert(Value::Array(Vec::new()));
    }
    removed.iter().any(|(development, optional)| *development || *optional)
}
