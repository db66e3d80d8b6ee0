//! `inquest init`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use inquest_commitsearch::{MAX_SNAPSHOT_BYTES, Repository};
use inquest_manifest::{FILE_NAME, discover, render};
use inquest_runtimes::{Host, Workspace};

use crate::chain::directory_name;
use crate::output::{Output, plain};

#[derive(clap::Args)]
#[command(
    after_help = "Inquest needs no manifest for an ordinary project. Write one to change what it discovers."
)]
pub(crate) struct Args {
    /// The repository, or the directory of one program in it. Its files at HEAD are read
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,
    /// Replace the inquest.toml that is there
    #[arg(long)]
    force: bool,
}

pub(crate) fn run(args: Args, out: Output) -> Result<()> {
    let repository = Repository::open(&args.repo)?;
    let snapshot = repository.snapshot(repository.resolve("HEAD")?, MAX_SNAPSHOT_BYTES)?;
    let workspace = Workspace::new(&snapshot.tar_gz, &Host::default(), None)?;
    let start = repository.subdirectory();
    let Some(project) = discover(&workspace.source, start).into_iter().next() else {
        bail!(
            "no build system was found among the committed files; write {FILE_NAME} with `program` and `build`"
        );
    };
    let mut manifest = project.manifest(&workspace.source, &directory_name(&args.repo));
    manifest.workdir = project.directory[start.len()..].trim_start_matches('/').to_owned();

    let path = args.repo.join(FILE_NAME);
    let opened = File::options().write(true).create(true).truncate(true).create_new(!args.force).open(&path);
    if opened.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
        bail!("{} exists; pass --force to replace it", path.display());
    }
    let written = opened.and_then(|mut file| file.write_all(render(&manifest).as_bytes()));
    written.with_context(|| format!("cannot write {}", path.display()))?;
    let system = project.system.to_string();
    let shown =
        serde_json::json!({ "path": path.to_string_lossy(), "buildSystem": system, "manifest": manifest });
    out.show(&shown, || {
        let path = plain(&path.to_string_lossy()).to_string();
        format!("Wrote {path} for a {system} project. Edit it, and commit it or give it with --manifest.\n")
    })
}
