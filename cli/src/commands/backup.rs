//! `inquest backup` and `inquest restore`: copy a running server's data to and from a file.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use inquest_client::{UsageError, backup};
use inquest_local::files::is_stdin;
use inquest_platform::BackupSummary;
use serde_json::json;

use crate::{
    args::ServerArgs,
    output::{self, Output, PROGRESS, note},
};

#[derive(clap::Args)]
#[command(after_help = "This needs the administrator's token. A backup contains reports and source code.")]
pub(crate) struct BackupArgs {
    /// The file to write or replace, or `-` for standard output
    file: PathBuf,
    /// Back up only this service, without projects, tokens and blobs. May be repeated
    #[arg(long = "service", value_name = "NAME")]
    services: Vec<String>,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Args)]
#[command(
    after_help = "This needs the administrator's token. The backup's services are paused during the restore."
)]
pub(crate) struct RestoreArgs {
    /// The backup, or `-` for standard input
    file: PathBuf,
    /// Discard the data that the backup's services have now
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    server: ServerArgs,
}

pub(crate) async fn backup(args: BackupArgs, out: Output) -> Result<()> {
    let client = args.server.connect()?;
    if is_stdin(&args.file) {
        ensure!(
            !io::stdout().is_terminal() && !out.is_json(),
            UsageError("a backup is binary data; name a file".into())
        );
        return backup::download(&client, &args.services, &mut io::stdout(), PROGRESS).await;
    }
    show(out, "Backed up", &backup::save(&client, &args.services, &args.file, PROGRESS).await?)
}

pub(crate) async fn restore(args: RestoreArgs, out: Output) -> Result<()> {
    show(
        out,
        "Restored",
        &backup::restore(&args.server.connect()?, &args.file, args.replace, PROGRESS).await?,
    )
}

fn show(
    out: Output,
    verb: &str,
    BackupSummary { time, services, records, blobs, omitted }: &BackupSummary,
) -> Result<()> {
    for file in omitted {
        note(format!("The backup lacks all or a part of {}, which was damaged.", output::plain(file)));
    }
    let summary =
        json!({ "time": time, "services": services, "records": records, "blobs": blobs, "omitted": omitted });
    out.show(&summary, || {
        let (services, time) = (services.join(", "), output::time(*time));
        format!("{verb} {} as of {time}: {records} records and {blobs} blobs.", output::plain(&services))
    })
}
