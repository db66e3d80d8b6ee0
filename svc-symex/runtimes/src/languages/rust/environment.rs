//! Sets up rustup's toolchain, Cargo's downloaded crates and a persistent target directory, and builds a commit.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use inquest_manifest::{Tree, join, split};
use toml::{Table, Value};

use super::dependencies::{manifests, run_cargo};
use super::header::{Header, Placement};
use super::{compiler, dialect, download};
use crate::context::BuildContext;
use crate::source::{SOURCE_DIRECTORY, read_text};
use crate::system_paths::prefix_of;
use crate::workspace::quote;
use crate::{Error, Workspace};

/// The parts of Cargo's home that hold packages. The rest contains settings and credentials.
const PACKAGES: [&str; 3] = ["registry/index", "registry/cache", "git/db"];

pub(crate) fn set_up(workspace: &mut Workspace, context: &BuildContext) -> Result<(), Error> {
    set_up_toolchain(workspace)?;
    let host = workspace.host.clone();
    let listed = host.read_only.iter().find(|directory| directory.join("registry/index").is_dir()).cloned();
    let home = listed.or_else(|| host.directory("CARGO_HOME", ".cargo"));
    for part in PACKAGES {
        if let Some(directory) =
            home.as_ref().map(|home| home.join(part)).filter(|it| workspace.allow_read(it))
        {
            workspace.link(&format!("cargo/{part}"), &directory)?;
        }
    }
    let mut settings = settings(workspace, home.as_deref());
    settings.extend(download::fetch(workspace, context)?.map(|sources| ("source".to_owned(), sources)));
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
    if context.projects.is_empty() { Ok(()) } else { set_up_target_directory(workspace, context) }
}

fn set_up_toolchain(workspace: &mut Workspace) -> Result<(), Error> {
    let host = workspace.host.clone();
    let rustup = host.find("cargo").map(|cargo| cargo.with_file_name("rustup")).filter(|it| it.is_file());
    let chosen = rustup.filter(|_| host.is_shell()).and_then(|rustup| host.ask(&rustup, &["which", "rustc"]));
    if let Some(prefix) = chosen.as_ref().and_then(|rustc| prefix_of(Path::new(rustc)))
        && workspace.allow_installation(prefix)
    {
        workspace.add_to_path(prefix.join("bin"));
    } else if let Some(listed) = host.read_only.iter().find(|directory| directory.join("toolchains").is_dir())
    {
        workspace.set("RUSTUP_HOME", listed);
    }
    ["cargo", "rustc", "rustdoc", "cargo-nextest"].iter().try_for_each(|tool| workspace.expose_program(tool))
}

/// Copies only the user's settings for crate sources. They are needed because Cargo stores crates by their source.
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
                    Path::new(path).is_absolute() && workspace.allow_read(path)
                }
                _ => false,
            });
        }
        ours.insert(section.to_owned(), kept.into());
    }
    ours
}

/// Links a persistent target directory. It keeps compiled dependencies, but nothing built from another commit's source.
fn set_up_target_directory(workspace: &mut Workspace, context: &BuildContext) -> Result<(), Error> {
    let cache = workspace.exclusive_cache("cargo")?;
    workspace.link("cargo/registry/src", &cache.join("registry"))?;
    workspace.link("cargo/git/checkouts", &cache.join("git"))?;
    let target = join(context.project_directory(), "target");
    if workspace.source.below(&target).next().is_none() {
        workspace.link(&format!("{SOURCE_DIRECTORY}/{target}"), &cache.join("target"))?;
    }
    // Cargo detects changes by modification time, and all files in a snapshot have the same old time.
    let now = SystemTime::now();
    let files: Vec<PathBuf> =
        workspace.source.paths().iter().filter_map(|it| workspace.source.resolve(it)).collect();
    for file in files {
        File::open(&file).and_then(|file| file.set_modified(now)).map_err(Error::io("touch", &file))?;
    }
    // The clock may be coarse or set back, so also delete Cargo's records of the commit's own packages. Delete
    // executables too, because this commit may not rebuild them.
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

pub(crate) fn build(workspace: &mut Workspace, context: &BuildContext) -> Result<(), Error> {
    if context.projects.is_empty() {
        return Ok(());
    }
    if let Some(test) = generated_test(context) {
        // A generated test builds its own package and needs no other, so only resolve the dependencies.
        let package = compiler::package_of(&workspace.source, test)?;
        let is_integration_test = matches!(Header::of(test).placement, Placement::Integration(_));
        package.isolate(&mut workspace.source, is_integration_test.then_some(test))?;
        return run_cargo(workspace, &package.directory, "cargo tree >/dev/null", context.cancel).map(drop);
    }
    let own = compile_only(context.script);
    let (directory, script) =
        own.as_deref().map_or((context.project_directory(), "cargo build"), |it| (context.directory, it));
    let output = run_cargo(workspace, directory, script, context.cancel)?;
    let built = if output.exit.success() { Ok(()) } else { Err(workspace.failure(&output)) };
    if own.is_some() { built } else { workspace.tolerate(built).map(drop) }
}

/// Returns the text of the test's file if Inquest generated it.
fn generated_test<'a>(context: &BuildContext<'a>) -> Option<&'a str> {
    let (_, content) =
        context.files.iter().find(|(path, _)| split(path).1.starts_with(dialect::TEST_FILE))?;
    str::from_utf8(content).ok().filter(|text| text.starts_with(&Header::of(text).to_string()))
}

/// Converts a plain `cargo test` or `cargo run` to a command that only compiles.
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
