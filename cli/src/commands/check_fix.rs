//! `inquest check-fix`: checks that a patch or a revision fixes an investigated bug.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use inquest_client::json;
use inquest_local::check_fix::{Fix, check_on_server, check_saved, read_patch};
use inquest_proto::v1::fix_check;

use crate::{
    args::{SandboxArgs, ServerArgs},
    output::{Output, PROGRESS, ignore_closed_stdout},
    present,
};

#[derive(clap::Args)]
#[command(
    after_help = "With neither --patch nor --rev, it checks the current contents of the files that git tracks, so \
                  `git add` new files first. The exit status is 0 only if the fix is accepted."
)]
pub(crate) struct Args {
    /// The directory that `investigate` saved, or the id of an investigation on the server
    investigation: PathBuf,
    /// A patch of up to 2 MiB from `git diff`, `git format-patch` or `diff -u`, or `-` for standard input
    #[arg(long, value_name = "FILE")]
    patch: Option<PathBuf>,
    /// The revision to check, or the revision to apply the patch to. On a server it may be a build's version [default:
    /// for a patch, the revision that failed]
    #[arg(long, value_name = "REV")]
    rev: Option<String>,
    /// Your clone of the program's repository. It is only read
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,
    #[command(flatten)]
    sandbox: SandboxArgs,
    #[command(flatten)]
    server: ServerArgs,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let patch = args.patch.as_deref().map(read_patch).transpose()?;
    let fix = Fix { patch, revision: args.rev, repository: &args.repo };
    let name = args.investigation.to_string_lossy();
    let is_path = args.investigation.exists() || (name.contains('/') && !name.starts_with("projects/"));
    let check = match is_path {
        true => check_saved(&args.investigation, fix, &args.sandbox.into(), PROGRESS).await?,
        false => check_on_server(&args.server.connect()?, &name, fix, PROGRESS).await?,
    };
    ignore_closed_stdout(out.show(&json::fix_check(&check), || present::fix_check::text(&check)))?;
    ensure!(check.result() == fix_check::Result::Accepted, "the fix is not accepted");
    Ok(())
}
