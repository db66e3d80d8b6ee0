//! Checks the tools, the language runtimes and the data directory on this machine.

use std::{path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use inquest_runtimes::requirements;
use inquest_sandbox::Backend;
use inquest_server::SandboxAccess;

use crate::Check;

const MIN_FREE_MIB: u64 = 1024;

/// Checks git, clang, Z3 and the sandbox.
pub fn tools() -> Vec<Check> {
    let clang = inquest_symex::find_compiler().map(|path| path.display().to_string());
    let solver = inquest_symex_engine::find_solver().map(|()| "loaded").map_err(anyhow::Error::msg);
    vec![
        Check::new("git", "repositories by URL, and the demo", git()),
        Check::new("clang", "generating tests for C and C++", clang.map_err(Into::into)),
        Check::new("z3", "the hardest branches", solver),
        Check::new("sandbox", "building and running programs", sandbox()),
    ]
}

/// Checks the toolchain of each language, as builds in the clone `repository` would find it.
pub fn runtimes(repository: &Path, access: &SandboxAccess) -> Result<Vec<Check>> {
    let host = access.host(Some(&std::path::absolute(repository)?))?;
    let mut checks: Vec<_> = requirements::toolchains(&host).into_iter().map(Check::from).collect();
    let clang = requirements::llvm_of_rust(&host).map(inquest_symex::find_compiler_for);
    let found = clang.map(|clang| clang.map(|path| path.display().to_string()).map_err(Into::into));
    checks.extend(found.map(|found| Check::new("llvm", "the concolic engine on Rust", found)));
    Ok(checks)
}

/// Checks that a server could write to the directory, and that the disk has enough free space.
pub fn data_directory(directory: &Path) -> Check {
    Check::new("data", "a server", free_space(directory))
}

fn git() -> Result<String> {
    let output =
        Command::new("git").arg("--version").output().ok().context("it is not on PATH; install git")?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn sandbox() -> Result<String> {
    let backend = Backend::detect()?;
    Ok(match backend {
        Backend::Namespaces => backend.to_string(),
        Backend::Landlock if backend.has_unix_sockets() => {
            format!("{backend}, so tests have no /tmp and no loopback")
        }
        Backend::Landlock => format!("{backend}, so tests have no /tmp, no loopback and no Unix sockets"),
    })
}

fn free_space(directory: &Path) -> Result<String> {
    let existing = directory.ancestors().find(|it| it.exists()).unwrap_or(directory);
    tempfile::tempfile_in(existing).with_context(|| format!("cannot write in {}", existing.display()))?;
    let free = inquest_platform::free_bytes(existing)? >> 20;
    ensure!(free >= MIN_FREE_MIB, "{} has only {free} MiB left", directory.display());
    Ok(format!("{}, with {} GiB free", directory.display(), free >> 10))
}
