//! Writes the commands that build a package with the agent, and parses Cargo's JSON messages.

use std::path::Path;

use inquest_manifest::join;
use inquest_sandbox::Output;
use serde::Deserialize;

use super::header::Header;
use super::package::Package;
use crate::{Error, Workspace, in_repository, quote};

/// Profile settings that build quickly and keep every frame. They override the package's own settings.
const PROFILE: [&str; 5] = ["OPT_LEVEL=0", "DEBUG=line-tables-only", "PANIC=unwind", "LTO=off", "STRIP=none"];

/// One way of building a package.
#[derive(Clone)]
pub(super) struct BuildConfig {
    /// The name of Cargo's profile, as spelled in environment variables.
    pub profile: &'static str,
    /// The text that precedes `cargo` in a shell command, and the `rustc` options that link the agent.
    pub start: String,
    with_agent: String,
}

/// One of Cargo's JSON messages.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Message {
    manifest_path: String,
    target: MessageTarget,
    filenames: Vec<String>,
    pub executable: Option<String>,
    linked_paths: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MessageTarget {
    name: String,
    edition: String,
}

impl BuildConfig {
    /// `agent` is the shell-quoted directory of the agent's library. `more` is placed directly before the command.
    pub(super) fn new(
        workspace: &Workspace,
        profile: &'static str,
        agent: &str,
        more: &str,
    ) -> Result<Self, Error> {
        let with_agent =
            format!("--extern inquest_probe={agent}/libinquest_probe.rlib -L dependency={agent}");
        // Cargo uses this wrapper only for the commit's own packages, so dependencies build normally.
        let script = format!("rustc=$1\nshift\nexec \"$rustc\" --cap-lints allow {with_agent} \"$@\"");
        let wrapper = quote(workspace.write_tool(&format!("inquest-rustc-{profile}"), &script)?);
        let settings = PROFILE.map(|setting| format!("CARGO_PROFILE_{profile}_{setting}")).join(" ");
        Ok(Self {
            profile,
            start: format!("RUSTC_WORKSPACE_WRAPPER={wrapper} {settings} {more}"),
            with_agent,
        })
    }

    /// Returns the start of a `rustc` command that compiles integration tests against Cargo's output.
    pub(super) fn rustc(&self, package: &Package, test: &str, built: &[Message]) -> String {
        let is_own =
            |it: &&Message| in_repository(&it.manifest_path) == Some(&join(&package.directory, "Cargo.toml"));
        let has_checks = Header::of(test).has_checks;
        // Use at least edition 2018. Each test is a module of its batch, and paths in edition 2015 start at the crate
        // root.
        let edition = built
            .iter()
            .filter(is_own)
            .map(|it| &*it.target.edition)
            .chain(["2018"])
            .max()
            .unwrap_or_default();
        let mut command = format!(
            "rustc --edition {} --error-format short -A warnings -C debuginfo=line-tables-only -C codegen-units=1 -C overflow-checks={has_checks} -C debug-assertions={has_checks} {}",
            quote(edition),
            self.with_agent
        );
        let library = package.library.iter().map(|it| (it.name.clone(), it.name.clone()));
        for (name, target) in library.chain(package.dependencies()) {
            let files = built
                .iter()
                .rev()
                .filter(|it| it.target.name.replace('-', "_") == target)
                .flat_map(|it| &it.filenames);
            if let Some(file) = files
                .filter(|file| file.ends_with(".rlib") || file.ends_with(".so"))
                .min_by_key(|file| !file.ends_with(".rlib"))
            {
                command += &format!(" --extern {}", quote(format!("{name}={file}")));
            }
        }
        for message in built {
            command.extend(message.linked_paths.iter().map(|path| format!(" -L {}", quote(path))));
        }
        let outputs =
            built.iter().filter(is_own).flat_map(|it| &it.filenames).filter(|file| file.ends_with(".rlib"));
        command.extend(
            outputs.map(|file| format!(" -L dependency={}", quote(Path::new(file).with_file_name("deps")))),
        );
        let program = built.iter().find_map(|it| {
            Some(format!(
                "env {} ",
                quote(format!("CARGO_BIN_EXE_{}={}", it.target.name, it.executable.as_ref()?))
            ))
        });
        program.unwrap_or_default() + &command
    }
}

pub(super) fn messages(output: &Output) -> Vec<Message> {
    output.stdout.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
}

/// Creates the error for a failed build, without Cargo's JSON messages.
pub(super) fn failure(workspace: &Workspace, mut output: Output) -> Error {
    output.stdout = output
        .stdout
        .split_inclusive(|byte| *byte == b'\n')
        .filter(|line| !line.starts_with(b"{"))
        .flatten()
        .copied()
        .collect();
    workspace.failure(&output)
}
