//! Writes a manifest with the build system and the tests that are discovered in a repository.

use std::{
    fs::File,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use inquest_commitsearch::{MAX_SNAPSHOT_BYTES, Repository};
use inquest_manifest::{BuildSystem, FILE_NAME, discover, render};
use inquest_proto::v1::Manifest;
use inquest_runtimes::{Host, Workspace};

use crate::repository::default_program_name;

/// A manifest that was written.
pub struct Initialized {
    pub path: PathBuf,
    pub system: BuildSystem,
    pub manifest: Manifest,
}

/// Writes `inquest.toml` into `directory`, from the files at HEAD. An existing file is replaced only with `force`.
pub fn init(directory: &Path, force: bool) -> Result<Initialized> {
    let repository = Repository::open(directory)?;
    let snapshot = repository.snapshot(repository.resolve("HEAD")?, MAX_SNAPSHOT_BYTES)?;
    let workspace = Workspace::new(&snapshot.tar_gz, &Host::default(), None)?;
    let start = repository.subdirectory();
    let Some(project) = discover(&workspace.source, start).into_iter().next() else {
        bail!(
            "no build system was found among the committed files; write {FILE_NAME} with `program` and `build`"
        );
    };
    let mut manifest = project.manifest(&workspace.source, &default_program_name(directory));
    manifest.workdir = project.directory[start.len()..].trim_start_matches('/').to_owned();

    let path = directory.join(FILE_NAME);
    let opened = File::options().write(true).create(true).truncate(true).create_new(!force).open(&path);
    if opened.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
        bail!("{} exists; pass --force to replace it", path.display());
    }
    let written = opened.and_then(|mut file| file.write_all(render(&manifest).as_bytes()));
    written.with_context(|| format!("cannot write {}", path.display()))?;
    Ok(Initialized { path, system: project.system, manifest })
}
