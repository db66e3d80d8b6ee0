//! Checks that a repository's project is recognized, and that it builds in the sandbox.

use std::{path::Path, sync::atomic::AtomicBool};

use anyhow::{Context, Result, anyhow};
use inquest_client::Progress;
use inquest_commitsearch::{MAX_SNAPSHOT_BYTES, Repository, manifest_at};
use inquest_local::cache;
use inquest_proto::v1::{Manifest, TestCommand};
use inquest_runtimes::{Workspace, requirements};
use inquest_server::SandboxAccess;

use crate::Check;

/// Checks the build system and the toolchain of the clone's HEAD, and builds that commit.
pub fn project(clone: &Path, access: &SandboxAccess, progress: &dyn Progress) -> Result<Vec<Check>> {
    const PURPOSE: &str = "testing its commits";
    let repository = Repository::open(clone)?;
    let head = repository.resolve("HEAD")?;
    let (snapshot, host) = (repository.snapshot(head, MAX_SNAPSHOT_BYTES)?.tar_gz, access.host(Some(clone))?);
    let manifest = manifest_at(&repository, head, None)?;
    let start = manifest.as_ref().map_or(repository.subdirectory(), |manifest| &manifest.workdir);
    let workspace = Workspace::new(&snapshot, &host, None)?;
    let found = inquest_manifest::discover(&workspace.source, start).into_iter().next();
    let described = match (&found, &manifest) {
        (Some(project), _) => Ok(format!("{}, in ./{}", project.system, project.directory)),
        (None, Some(_)) => Ok("as its manifest says".to_owned()),
        (None, None) => {
            Err(anyhow!("no build system was found; write inquest.toml, or pass --build with a test"))
        }
    };
    let mut checks = vec![Check::new("project", PURPOSE, described)];
    for program in found.iter().flat_map(|project| project.system.programs()) {
        let path = host.find(program).map(|path| path.display().to_string());
        checks.push(Check::new(
            program,
            PURPOSE,
            path.context("it is not on PATH; install it, or name its prefix with --read-only"),
        ));
    }
    let transpiler =
        found.and_then(|project| requirements::transpiler(&host, &workspace.source, &project.directory));
    checks.extend(transpiler.map(Check::from));
    let test = TestCommand { command: "true".to_owned(), ..TestCommand::default() };
    let manifest =
        manifest.clone().unwrap_or_else(|| Manifest { workdir: start.to_owned(), ..Manifest::default() });
    let built = cache::builder(access, clone, progress)?.for_test(
        &snapshot,
        Some(&manifest),
        &test,
        None,
        &AtomicBool::new(false),
    );
    let built = built.map_err(anyhow::Error::from).and_then(|artifact| match artifact.tolerated_failure() {
        Some(failure) => Err(anyhow!("{failure}")),
        None => Ok(format!("{} builds in the sandbox", head.short())),
    });
    checks.push(Check::new("build", PURPOSE, built));
    Ok(checks)
}
