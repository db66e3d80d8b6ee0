//! `inquest.toml`: how to build a program and what input it takes.

use inquest_commitsearch_engine::{CommitId, PathFilter, Repository};
use inquest_proto::names::checked_id;
use inquest_proto::v1::{InputShape, Manifest};
use serde::Deserialize;

use crate::Error;

/// The longest manifest.
pub const MAX_MANIFEST_BYTES: usize = 32 << 10;
const FILE_NAME: &str = "inquest.toml";
const MAX_ARGS: u32 = 64;
const MAX_FIXED_ARGS: usize = 64;
const MAX_PATHS: usize = 100;
/// The most bytes that all parts of one input may have together.
const MAX_INPUT_BYTES: u64 = 128 << 10;

/// What is wrong with a manifest.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ManifestError {
    #[error("it has more than {MAX_MANIFEST_BYTES} bytes")]
    TooLarge,
    #[error("line {line}: {problem}")]
    Syntax { line: usize, problem: String },
    #[error("`{key}` {problem}")]
    Value { key: &'static str, problem: String },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    program: String,
    #[serde(default)]
    build: String,
    #[serde(default)]
    binary: String,
    #[serde(default)]
    paths: Vec<String>,
    #[serde(default)]
    input: Input,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, default, expecting = "a table")]
struct Input {
    args: u32,
    arg_bytes: u32,
    stdin_bytes: u32,
    file_bytes: u32,
    fixed_args: Vec<String>,
    seeds: Vec<String>,
}

impl Default for Input {
    fn default() -> Self {
        Input {
            args: 3,
            arg_bytes: 16,
            stdin_bytes: 256,
            file_bytes: 0,
            fixed_args: Vec::new(),
            seeds: Vec::new(),
        }
    }
}

/// Reads a manifest, checks it and fills in the defaults.
pub fn parse_manifest(text: &str) -> Result<Manifest, ManifestError> {
    if text.len() > MAX_MANIFEST_BYTES {
        return Err(ManifestError::TooLarge);
    }
    // A carriage return in a command of several lines would reach the shell.
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let file: File = toml::from_str(&text).map_err(|error| ManifestError::Syntax {
        line: 1 + text
            .bytes()
            .take(error.span().map_or(0, |span| span.start))
            .filter(|&b| b == b'\n')
            .count(),
        problem: error
            .message()
            .replace("u32", "a whole number, 0 or more")
            .replace("unknown field", "unknown key"),
    })?;
    let (program, build) = (file.program.trim(), file.build.trim());
    require(
        "program",
        !program.is_empty(),
        "is missing; it is the program's name, as in program = \"ledger\"",
    )?;
    checked_id("its value", program).map_err(|error| invalid("program", format!("is no name: {error}")))?;
    require("build", !build.contains('\0'), "holds a NUL character")?;
    let binary = inside_folder(file.binary.trim());
    let binary = binary
        .ok_or_else(|| invalid("binary", "must be a relative path without `..`, such as \"src/ledger\""))?;
    require(
        "binary",
        build.is_empty() || !binary.is_empty(),
        "is missing; name the executable that the build leaves",
    )?;
    require("paths", file.paths.len() <= MAX_PATHS, &format!("has more than {MAX_PATHS} entries"))?;
    PathFilter::new(&file.paths).map_err(|error| invalid("paths", format!("cannot be used: {error}")))?;
    Ok(Manifest {
        program: program.to_owned(),
        build: build.to_owned(),
        binary,
        input: Some(shape(file.input)?),
        paths: file.paths,
    })
}

/// The manifest that serves a commit: `given` if there is one, or else the commit's `inquest.toml`.
///
/// When a subfolder was opened as the repository, the file nearest above it counts. The result is
/// relative to the repository's root in any case.
pub fn manifest_at(
    repository: &Repository,
    commit: CommitId,
    given: Option<&str>,
) -> Result<Option<Manifest>, Error> {
    let subfolder = repository.subfolder();
    let above = subfolder.rmatch_indices('/').map(|(end, _)| &subfolder[..end]);
    let mut found = None;
    for folder in [subfolder].into_iter().chain(above).chain([""]) {
        let path = join(folder, FILE_NAME);
        if let Some(bytes) = repository.read_file(commit, &path, MAX_MANIFEST_BYTES as u64)? {
            found = Some((folder, path, bytes));
            break;
        }
    }
    let folder = found.as_ref().map_or(subfolder, |(folder, ..)| folder);
    let manifest = match (given, &found) {
        (Some(text), _) => parse_manifest(text).map_err(Error::GivenManifest)?,
        (None, Some((_, path, bytes))) => {
            parse_manifest(&encoding_rs::UTF_8.decode(bytes).0).map_err(|problem| {
                Error::CommittedManifest { path: path.clone(), commit: commit.short(), problem }
            })?
        }
        (None, None) => return Ok(None),
    };
    Ok(Some(if folder.is_empty() { manifest } else { from_root(manifest, folder) }))
}

fn shape(input: Input) -> Result<InputShape, ManifestError> {
    let Input { args, arg_bytes, stdin_bytes, file_bytes, fixed_args, seeds } = input;
    require("input.args", args <= MAX_ARGS, &format!("is {args}; the limit is {MAX_ARGS}"))?;
    let too_many = format!("has more than {MAX_FIXED_ARGS} entries");
    require("input.fixed_args", fixed_args.len() <= MAX_FIXED_ARGS, &too_many)?;
    require("input.fixed_args", !fixed_args.iter().any(|arg| arg.contains('\0')), "holds a NUL character")?;
    let bytes = u64::from(args) * u64::from(arg_bytes) + u64::from(stdin_bytes) + u64::from(file_bytes);
    let too_large = format!("allows {bytes} bytes in all; the limit is {MAX_INPUT_BYTES}");
    require("input", bytes <= MAX_INPUT_BYTES, &too_large)?;
    require("input.seeds", seeds.len() <= MAX_PATHS, &format!("has more than {MAX_PATHS} entries"))?;
    let seeds = seeds.iter().map(|seed| inside_folder(seed.trim()).filter(|path| !path.is_empty()));
    let seeds = seeds.collect::<Option<_>>().ok_or_else(|| {
        invalid("input.seeds", "must be relative paths without `..`, such as \"tests/samples\"")
    })?;
    Ok(InputShape { args, arg_bytes, stdin_bytes, file_bytes, fixed_args, seeds })
}

/// Rewrites a subfolder's manifest so that it works from the root, where a snapshot starts.
fn from_root(mut manifest: Manifest, folder: &str) -> Manifest {
    if !manifest.build.is_empty() {
        manifest.build = format!("cd './{}' || exit\n{}", folder.replace('\'', r"'\''"), manifest.build);
    }
    if !manifest.binary.is_empty() {
        manifest.binary = join(folder, &manifest.binary);
    }
    for seed in manifest.input.iter_mut().flat_map(|shape| &mut shape.seeds) {
        *seed = join(folder, seed);
    }
    for pattern in &mut manifest.paths {
        let (sign, path) = pattern.trim().strip_prefix('!').map_or(("", pattern.trim()), |path| ("!", path));
        if !path.starts_with('/') {
            *pattern = format!("{sign}{}", join(folder, path));
        }
    }
    manifest
}

/// The path in its plain form, unless it leaves the folder that it starts from.
fn inside_folder(path: &str) -> Option<String> {
    let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    (!path.starts_with('/') && !path.contains('\0') && !parts.contains(&"..")).then(|| parts.join("/"))
}

fn join(folder: &str, path: &str) -> String {
    if folder.is_empty() { path.to_owned() } else { format!("{folder}/{path}") }
}

fn require(key: &'static str, holds: bool, problem: &str) -> Result<(), ManifestError> {
    if holds { Ok(()) } else { Err(invalid(key, problem)) }
}

fn invalid(key: &'static str, problem: impl Into<String>) -> ManifestError {
    ManifestError::Value { key, problem: problem.into() }
}
