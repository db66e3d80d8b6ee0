//! `inquest check-fix`.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use inquest_commitsearch::{MAX_PATCH_BYTES, Repository};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::check_fix_request::Bug;
use inquest_proto::v1::investigation_service_client::InvestigationServiceClient;
use inquest_proto::v1::{CheckFixRequest, FixCheck, GetInvestigationRequest, fix_check::Result as Answer};

use crate::client::{Client, ServerArgs};
use crate::output::Output;
use crate::progress::Progress;
use crate::read_only::Environment;
use crate::verdict::{Record, stage_line};
use crate::{chain, fix_check, input, private_server, services};

#[derive(clap::Args)]
#[command(
    after_help = "With neither --patch nor --rev, it checks the files that git tracks as they are now. \
                        The exit status is 0 only if the fix is accepted."
)]
pub(crate) struct Args {
    /// The directory that `investigate` saved, or the id of an investigation on the server
    investigation: PathBuf,
    /// A patch from `git diff` or `git format-patch`, or - for standard input
    #[arg(long, value_name = "FILE")]
    patch: Option<PathBuf>,
    /// The revision to check, or the one to apply the patch to [default for a patch: the revision that failed]
    #[arg(long, value_name = "REV")]
    rev: Option<String>,
    /// Your clone of the program's repository. It is only read
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,
    #[command(flatten)]
    environment: Environment,
    #[command(flatten)]
    server: ServerArgs,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let patch = args.patch.as_deref().map(read_patch).transpose()?;
    let is_work_tree = patch.is_none() && args.rev.is_none();
    let mut request = CheckFixRequest {
        patch: patch.unwrap_or_default(),
        revision: args.rev.unwrap_or_default(),
        ..Default::default()
    };
    let name = args.investigation.to_string_lossy();
    let check = if args.investigation.exists() || (name.contains('/') && !name.starts_with("projects/")) {
        let (record, read_only) = (Record::read(&args.investigation)?, args.environment.into());
        Repository::open(&args.repo)?;
        if is_work_tree {
            (request.patch, request.revision) = (changes_since("HEAD", &args.repo)?, "HEAD".to_owned());
        }
        let settings =
            private_server::settings(&args.repo, &read_only, inquest_bucket::Config::default().budget, 1);
        let work = async |client: Client| {
            let program = client.program(ProgramName::of(&record.investigation.name)?.id())?;
            chain::register_program(&client, &program, &args.repo).await?;
            let bug = Some(Bug::SavedInvestigation(record.upload(&client, &program).await?));
            follow(&client, CheckFixRequest { parent: program.to_string(), bug, ..request }).await
        };
        private_server::serve(settings, work).await?
    } else {
        let client = args.server.connect()?;
        let asked = GetInvestigationRequest { name: client.name(None, "investigations", &name)? };
        let investigation =
            client.of(InvestigationServiceClient::new).get_investigation(asked).await?.into_inner();
        // The server may not have the commits of this clone, so they travel as a patch.
        if is_work_tree {
            request.revision = investigation.build.unwrap_or_default().commit;
            request.patch = changes_since(&request.revision, &args.repo)?;
        }
        let parent = ProgramName::of(&investigation.name)?.to_string();
        follow(
            &client,
            CheckFixRequest { parent, bug: Some(Bug::Investigation(investigation.name)), ..request },
        )
        .await?
    };
    crate::output::read_or_not(out.show(&fix_check::json(&check), || fix_check::text(&check)))?;
    ensure!(check.result() == Answer::Accepted, "the fix is not accepted");
    Ok(())
}

async fn follow(client: &Client, request: CheckFixRequest) -> Result<FixCheck> {
    let (progress, interrupted) = (Progress::start(), services::interrupted()?);
    progress.doing("building the fix and running the checks");
    let checking = fix_check::run(client, request, |step| {
        progress.done(&stage_line(&step.name, &step.outcome.clone().unwrap_or_default()));
    });
    let check = tokio::select! {
        check = checking => check,
        () = interrupted => bail!("interrupted"),
    };
    progress.clear();
    check
}

/// It stays bytes, since the files that it changes may be in any encoding.
fn read_patch(path: &Path) -> Result<Vec<u8>> {
    let (mut patch, name) = (Vec::new(), input::describe(path));
    input::open(path)?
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

/// How the tracked files of a clone differ from a revision.
fn changes_since(revision: &str, repository: &Path) -> Result<Vec<u8>> {
    // The user's settings must not change the format.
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
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "cannot read the changes in {}: {}",
        repository.display(),
        complaint.lines().next().unwrap_or_default()
    );
    ensure!(
        output.stdout.len() <= MAX_PATCH_BYTES,
        "the changes are larger than the limit of 2 MiB; commit them, and give --rev"
    );
    Ok(output.stdout)
}
