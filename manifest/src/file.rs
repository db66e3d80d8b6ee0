//! Reads and writes the manifest as TOML.

use std::collections::BTreeMap;

use inquest_proto::names::checked_id;
use inquest_proto::v1::{InputShape, Manifest};
use serde::{Deserialize, Serialize};

use crate::check::{check, require};
use crate::{Error, MAX_BYTES, default_input, join};

#[derive(Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields, default)]
struct File {
    program: String,
    build: String,
    binary: String,
    run: String,
    test: String,
    workdir: String,
    paths: Vec<String>,
    env: BTreeMap<String, String>,
    input: Input,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields, default, expecting = "a table")]
struct Input {
    args: Option<u32>,
    arg_bytes: Option<u32>,
    stdin_bytes: Option<u32>,
    file_bytes: Option<u32>,
    fixed_args: Vec<String>,
    seeds: Vec<String>,
}

/// Reads a manifest, checks it and fills in the defaults.
pub fn parse(text: &str) -> Result<Manifest, Error> {
    if text.len() > MAX_BYTES {
        return Err(Error::TooLarge);
    }
    // A carriage return in a command of several lines would reach the shell.
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let file: File = toml::from_str(&text).map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        let problem = error.message().replace("u32", "a whole number, 0 or more");
        Error::Syntax {
            line: 1 + before.filter(|&byte| byte == b'\n').count(),
            problem: problem.replace("unknown field", "unknown key"),
        }
    })?;
    let program = file.program.trim();
    require(
        "program",
        !program.is_empty(),
        "is missing; it is the program's name, as in program = \"ledger\"",
    )?;
    checked_id("its value", program)
        .map_err(|error| Error::Value { key: "program", problem: format!("is no name: {error}") })?;
    let (input, default) = (file.input, default_input());
    let manifest = Manifest {
        program: program.to_owned(),
        build: file.build.trim().to_owned(),
        binary: normalize_path(&file.binary),
        run: file.run.trim().to_owned(),
        test: file.test.trim().to_owned(),
        workdir: normalize_path(&file.workdir),
        paths: file.paths,
        env: file.env,
        input: Some(InputShape {
            args: input.args.unwrap_or(default.args),
            arg_bytes: input.arg_bytes.unwrap_or(default.arg_bytes),
            stdin_bytes: input.stdin_bytes.unwrap_or(default.stdin_bytes),
            file_bytes: input.file_bytes.unwrap_or(default.file_bytes),
            learn: [input.args, input.arg_bytes, input.stdin_bytes, input.file_bytes] == [None; 4],
            fixed_args: input.fixed_args,
            seeds: input.seeds.iter().map(|seed| normalize_path(seed)).collect(),
        }),
    };
    check(&manifest)?;
    Ok(manifest)
}

/// Makes the paths of the manifest in `directory` relative to the repository's root, where a snapshot starts.
pub fn from_root(mut manifest: Manifest, directory: &str) -> Manifest {
    manifest.workdir = join(directory, &manifest.workdir);
    if !manifest.binary.is_empty() {
        manifest.binary = join(directory, &manifest.binary);
    }
    for seed in manifest.input.iter_mut().flat_map(|shape| &mut shape.seeds) {
        *seed = join(directory, seed);
    }
    for pattern in manifest.paths.iter_mut().filter(|_| !directory.is_empty()) {
        let (sign, path) = pattern.trim().strip_prefix('!').map_or(("", pattern.trim()), |path| ("!", path));
        if !path.starts_with('/') {
            *pattern = format!("{sign}{}", join(directory, path));
        }
    }
    manifest
}

/// Serializes a complete manifest, so that [`parse`] returns an equal manifest.
pub fn write(manifest: &Manifest) -> String {
    let Manifest { program, build, binary, run, test, workdir, paths, env, input } = manifest.clone();
    let shape = input.unwrap_or_else(default_input);
    let bound = |value| Some(value).filter(|_| !shape.learn);
    let input = Input {
        args: bound(shape.args),
        arg_bytes: bound(shape.arg_bytes),
        stdin_bytes: bound(shape.stdin_bytes),
        file_bytes: bound(shape.file_bytes),
        fixed_args: shape.fixed_args,
        seeds: shape.seeds,
    };
    let file = File { program, build, binary, run, test, workdir, paths, env, input };
    toml::to_string(&file).expect("a manifest holds only texts, numbers and tables")
}

/// Renders a manifest's name and commands as a template for the user to edit. Empty keys become commented-out examples.
pub fn render(manifest: &Manifest) -> String {
    let keys = [
        ("program", &manifest.program, "", "The program's name."),
        ("workdir", &manifest.workdir, "services/ledger", "The directory in which the commands below run."),
        (
            "build",
            &manifest.build,
            "make",
            "Builds a commit. Until you change it, each commit's own build system is used.",
        ),
        (
            "binary",
            &manifest.binary,
            "build/ledger",
            "C and C++: the executable. By default, the executable that contains the report's frames.",
        ),
        (
            "run",
            &manifest.run,
            "python -m ledger",
            "Starts the program. A test can call it as `inquest-run`.",
        ),
        ("test", &manifest.test, "make check", "The project's tests, for --project-test."),
    ];
    let mut text = String::new();
    for (key, value, example, meaning) in keys {
        let (comment, value) = if value.is_empty() { ("# ", example) } else { ("", value.as_str()) };
        text += &format!("# {meaning}\n{comment}{key} = {}\n\n", toml::Value::from(value));
    }
    text + "# Variables for the build and the tests.\n# [env]\n# TZ = \"UTC\"\n"
}

/// Removes `.` components and repeated slashes. A leading slash is kept, so that [`check`] rejects the path.
fn normalize_path(path: &str) -> String {
    let path = path.trim();
    let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    format!("{}{}", if path.starts_with('/') { "/" } else { "" }, parts.join("/"))
}
