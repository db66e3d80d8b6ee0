//! Finding a supported clang, and the libLLVM that reads its bitcode.

use std::ffi::OsStr;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::error::Error;
use crate::llvm;

const SUPPORTED: RangeInclusive<u32> = 18..=22;

pub(crate) struct Toolchain {
    pub(crate) clang: PathBuf,
    major: u32,
}

impl Toolchain {
    /// Finds a clang of at least version `minimum`. The clang that `INQUEST_CLANG` names is used unless it is too old.
    pub(crate) fn find(minimum: u32) -> Result<Self, Error> {
        if let Some(name) = std::env::var_os("INQUEST_CLANG").filter(|name| !name.is_empty()) {
            let named = Self::named(&name).ok_or(Error::WrongClang(name))?;
            if named.major >= minimum {
                return Ok(named);
            }
        }
        let versioned = SUPPORTED.rev().map(|major| format!("clang-{major}"));
        let mut names = std::iter::once("clang".to_owned()).chain(versioned);
        let missing = if minimum > *SUPPORTED.start() { Error::OldClang(minimum) } else { Error::NoClang };
        names.find_map(|name| Self::named(name.as_ref()).filter(|it| it.major >= minimum)).ok_or(missing)
    }

    fn named(name: &OsStr) -> Option<Self> {
        let candidates: Vec<PathBuf> = if name.as_encoded_bytes().contains(&b'/') {
            vec![std::path::absolute(name).ok()?]
        } else {
            std::env::split_paths(&std::env::var_os("PATH")?).map(|directory| directory.join(name)).collect()
        };
        // A build may have put this program on PATH under clang's name.
        let itself = std::env::current_exe().ok();
        let clang =
            candidates.into_iter().find(|path| path.is_file() && path.canonicalize().ok() != itself)?;
        let major = installed_major(&clang).or_else(|| reported_major(&clang))?;
        SUPPORTED.contains(&major).then_some(Self { clang, major })
    }

    /// Loads libLLVM into this process, and returns its path.
    pub(crate) fn load_llvm(&self) -> Result<PathBuf, Error> {
        let major = self.major;
        let names =
            [format!("libLLVM.so.{major}.1"), format!("libLLVM-{major}.so.1"), format!("libLLVM-{major}.so")];
        let prefix = prefix(&self.clang).unwrap_or_default();
        let beside = ["lib", "lib64"]
            .iter()
            .flat_map(|directory| names.iter().map(|name| prefix.join(*directory).join(name)));
        let candidates = beside.filter(|path| path.is_file()).chain(names.iter().map(PathBuf::from));
        let mut first_failure = None;
        for candidate in candidates {
            match llvm::load(&candidate) {
                Ok(path) => return Ok(path),
                Err(reason) => first_failure.get_or_insert(reason),
            };
        }
        Err(Error::NoLlvm { clang: self.clang.clone(), major, reason: first_failure.unwrap_or_default() })
    }
}

fn prefix(clang: &Path) -> Option<PathBuf> {
    Some(clang.canonicalize().ok()?.parent()?.parent()?.to_owned())
}

/// Reads the version from the name of clang's resource directory, which saves starting it.
fn installed_major(clang: &Path) -> Option<u32> {
    if !clang.canonicalize().ok()?.file_name()?.as_encoded_bytes().starts_with(b"clang") {
        return None;
    }
    let mut majors = std::fs::read_dir(prefix(clang)?.join("lib/clang"))
        .ok()?
        .filter_map(|entry| parse_major(entry.ok()?.file_name().to_str()?));
    let major = majors.next()?;
    majors.all(|other| other == major).then_some(major)
}

fn reported_major(clang: &Path) -> Option<u32> {
    let output = Command::new(clang).arg("--version").output().ok()?;
    parse_major(String::from_utf8_lossy(&output.stdout).split_once("clang version ")?.1)
}

fn parse_major(version: &str) -> Option<u32> {
    version.split('.').next()?.parse().ok()
}
