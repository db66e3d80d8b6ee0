//! The rules that every manifest must follow, whether it comes from a file or from a client of the API.

use inquest_proto::v1::{InputShape, Manifest};
use prost::Message;

use crate::Error;

const MAX_ARGS: u32 = 64;
const MAX_FIXED_ARGS: usize = 64;
const MAX_PATHS: usize = 100;
const MAX_PATTERN_BYTES: usize = 1024;
/// The maximum total size of all parts of one input.
const MAX_INPUT_BYTES: u64 = 128 << 10;
/// The maximum size of a parsed manifest. It exceeds the file's limit, because paths grow when they are made relative
/// to the repository's root.
const MAX_ENCODED_BYTES: usize = 2 * crate::MAX_BYTES;

/// Validates every key except `program`, which a job does not need.
pub fn check(manifest: &Manifest) -> Result<(), Error> {
    if manifest.encoded_len() > MAX_ENCODED_BYTES {
        return Err(Error::TooLarge);
    }
    for (key, command) in [("build", &manifest.build), ("run", &manifest.run), ("test", &manifest.test)] {
        require(key, !command.contains('\0'), "holds a NUL character")?;
    }
    let relative = |example| format!("must be a relative path without `..`, such as {example:?}");
    require("binary", is_inside(&manifest.binary), relative("src/ledger"))?;
    require("workdir", is_inside(&manifest.workdir), relative("services/ledger"))?;
    for (name, value) in &manifest.env {
        let is_name = name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
        require("env", is_name, format!("has {name:?}, but a variable's name is letters, digits and `_`"))?;
        require("env", !value.contains('\0'), format!("holds a NUL character in {name}"))?;
    }
    require("paths", manifest.paths.len() <= MAX_PATHS, format!("has more than {MAX_PATHS} entries"))?;
    for pattern in &manifest.paths {
        let path = pattern.trim().strip_prefix('!').unwrap_or(pattern.trim());
        let is_usable = (1..=MAX_PATTERN_BYTES).contains(&path.len())
            && !path.split(['/', '\\']).any(|part| part == "..");
        let shown: String = pattern.chars().take(100).collect();
        require("paths", is_usable, format!("cannot be used: {shown:?} is no path inside the repository"))?;
    }
    manifest.input.as_ref().map_or(Ok(()), check_input)
}

fn check_input(input: &InputShape) -> Result<(), Error> {
    let InputShape { args, arg_bytes, stdin_bytes, file_bytes, fixed_args, seeds, .. } = input;
    require("input.args", *args <= MAX_ARGS, format!("is {args}; the limit is {MAX_ARGS}"))?;
    let too_many = format!("has more than {MAX_FIXED_ARGS} entries");
    require("input.fixed_args", fixed_args.len() <= MAX_FIXED_ARGS, too_many)?;
    require("input.fixed_args", !fixed_args.iter().any(|arg| arg.contains('\0')), "holds a NUL character")?;
    let bytes = u64::from(*args) * u64::from(*arg_bytes) + u64::from(*stdin_bytes) + u64::from(*file_bytes);
    let too_large = format!("allows {bytes} bytes in all; the limit is {MAX_INPUT_BYTES} (128 KiB)");
    require("input", bytes <= MAX_INPUT_BYTES, too_large)?;
    require("input.seeds", seeds.len() <= MAX_PATHS, format!("has more than {MAX_PATHS} entries"))?;
    require(
        "input.seeds",
        seeds.iter().all(|seed| !seed.is_empty() && is_inside(seed)),
        "must be relative paths without `..`, such as \"tests/samples\"",
    )
}

/// Whether a relative path stays inside its base directory.
pub fn is_inside(path: &str) -> bool {
    !path.starts_with('/') && !path.contains('\0') && !path.split('/').any(|part| part == "..")
}

pub(crate) fn require(key: &'static str, is_valid: bool, problem: impl Into<String>) -> Result<(), Error> {
    if is_valid { Ok(()) } else { Err(Error::Value { key, problem: problem.into() }) }
}
