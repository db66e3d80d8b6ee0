//! Checks a fix against a saved investigation, or against an investigation on a server.

use std::{io::Read, path::Path, process::Command};

use anyhow::{Context, Result, bail, ensure};
use inquest_client::{Client, Progress, investigations};
use inquest_commitsearch::{MAX_PATCH_BYTES, Repository};
use inquest_proto::{
    names::ProgramName,
    v1::{CheckFixRequest, FixCheck, check_fix_request::Bug},
};
use inquest_server::{SandboxAccess, process, with_private_server};

use crate::{files, private_server, record::Record};

/// The fix to check. With neither a patch nor a revision, the fix is the current state of the clone's tracked files.
pub struct Fix<'a> {
    pub patch: Option<Vec<u8>>,
    /// The revision to check, or the revision to apply the patch to.
    pub revision: Option<String>,
    /// The user's clone of the program's repository.
    pub repository: &'a Path,
}

/// Checks a fix against the investigation that is saved in `directory`, on a private server.
pub async fn check_saved(
    directory: &Path,
    fix: Fix<'_>,
    access: &SandboxAccess,
    progress: &dyn Progress,
) -> Result<FixCheck> {
    let (record, repository) = (Record::read(directory)?, fix.repository);
    Repository::open(repository)?;
    let request = fix.into_request("HEAD")?;
    let budget = inquest_bucket::Config::default().budget;
    let services = private_server::services(repository, access, budget, 1, progress);
    with_private_server(services, async |client| {
        let program = client.program(ProgramName::of(&record.investigation.name)?.id())?;
        private_server::register_program(&client, &program, repository).await?;
        let bug = Some(Bug::SavedInvestigation(record.upload(&client, &program).await?));
        run(&client, CheckFixRequest { parent: program.to_string(), bug, ..request }, progress).await
    })
    .await
}

/// Checks a fix against the server's investigation with this id or full name.
pub async fn check_on_server(
    client: &Client,
    id: &str,
    fix: Fix<'_>,
    progress: &dyn Progress,
) -> Result<FixCheck> {
    let investigation = investigations::get(client, None, id).await?;
    // The server may not have this clone's commits, so they are sent as a patch against the commit that failed.
    let request = fix.into_request(&investigation.build.unwrap_or_default().commit)?;
    let parent = ProgramName::of(&investigation.name)?.to_string();
    let bug = Some(Bug::Investigation(investigation.name));
    run(client, CheckFixRequest { parent, bug, ..request }, progress).await
}

impl Fix<'_> {
    /// Returns a request without its bug. A fix in the work tree becomes a patch against the revision `base`.
    fn into_request(self, base: &str) -> Result<CheckFixRequest> {
        let (patch, revision) = match (self.patch, self.revision) {
            (None, None) => (changes_since(base, self.repository)?, base.to_owned()),
            (patch, revision) => (patch.unwrap_or_default(), revision.unwrap_or_default()),
        };
        Ok(CheckFixRequest { patch, revision, ..Default::default() })
    }
}

async fn run(client: &Client, request: CheckFixRequest, progress: &dyn Progress) -> Result<FixCheck> {
    let interrupted = process::interrupted()?;
    progress.activity("building the fix and running the checks");
    let checking = investigations::check_fix(client, request, |step| {
        progress.stage_ended(&step.name, &step.outcome.clone().unwrap_or_default());
    });
    tokio::select! {
        check = checking => check,
        () = interrupted => bail!("interrupted"),
    }
}

/// Reads a patch as bytes, because the files that it changes may be in any encoding.
pub fn read_patch(path: &Path) -> Result<Vec<u8>> {
    let (mut patch, name) = (Vec::new(), files::describe(path));
    files::open(path)?
        .take(MAX_PATCH_BYTES as u64 + 1)
        .read_to_end(&mut patch)
        .with_context(|| format!("cannot read {name}"))?;
    ensure!(
        patch.len() <= MAX_PATCH_BYTES,
        "{name} is larger than the limit of 2 MiB; commit it, and give --rev"
    );
    ensure!(!patch.trim_ascii().is_empty(), "{name} is empty");
    Ok(patch)
}

/// Returns the diff between a revision and the tracked files of a clone.
fn changes_since(revision: &str, repository: &Path) -> Result<Vec<u8>> {
    // These flags keep the user's git configuration from changing the format.
    let format = [
        "--binary",
        "--no-color",
        "--no-ext-diff",
        "--no-textconv",
        "--no-relative",
        "--src-prefix=a/",
        "--dst-prefix=b/",
    ];
    let mut git = Command::new("git");
    git.current_dir(repository).args(["diff", "--unified=3", "--ignore-submodules"]).args(format);
    let output = git.args(["--end-of-options", revision, "--"]).output().context("cannot run git")?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "cannot read the changes in {}: {}",
        repository.display(),
        stderr.lines().next().unwrap_or_default()
    );
    ensure!(
        output.stdout.len() <= MAX_PATCH_BYTES,
        "the changes are larger than the limit of 2 MiB; commit them, and give --rev"
    );
    Ok(output.stdout)
}
