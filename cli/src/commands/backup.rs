//! `inquest backup` and `inquest restore`.

use std::{
    fs::File,
    io::{self, IsTerminal, Read, Seek, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use inquest_platform::{BackupSummary, check_backup};
use inquest_proto::{
    names::id_of,
    v1::{CreateBackupRequest, RestoreBackupRequest, operations_service_client::OperationsServiceClient},
};
use serde_json::json;

use super::services::{self, set_paused};
use crate::{
    WrongCall,
    client::{Client, ServerArgs},
    input,
    output::{self, Output, note},
    progress::Progress,
};

const CHUNK_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
#[command(after_help = "This needs the administrator's token. A backup holds reports and source code.")]
pub(crate) struct BackupArgs {
    /// The file to write or replace, or - for standard output
    file: PathBuf,
    /// Only this service, without projects, tokens and blobs; repeat it for more
    #[arg(long = "service", value_name = "NAME")]
    services: Vec<String>,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Args)]
#[command(after_help = "This needs the administrator's token. The backup's services are paused meanwhile.")]
pub(crate) struct RestoreArgs {
    /// The backup, or - for standard input
    file: PathBuf,
    /// Discard what the backup's services hold now
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    server: ServerArgs,
}

pub(crate) async fn backup(
    BackupArgs { file: path, services, server }: BackupArgs,
    out: Output,
) -> Result<()> {
    let client = server.connect()?;
    if input::is_stdin(&path) {
        ensure!(
            !io::stdout().is_terminal() && !out.is_json(),
            WrongCall("a backup is no text; name a file".into())
        );
        return download(&client, &services, &mut io::stdout()).await;
    }
    let cannot_write = || format!("cannot write {}", path.display());
    ensure!(!path.exists() || path.is_file(), "{}: it is no regular file", cannot_write());
    let directory =
        path.parent().filter(|parent| parent.components().next().is_some()).unwrap_or(Path::new("."));
    // An earlier backup of that name stays until this one is whole.
    let mut file = tempfile::NamedTempFile::new_in(directory).with_context(cannot_write)?;
    download(&client, &services, &mut file).await?;
    file.as_file().sync_all().with_context(cannot_write)?;
    let summary = check_backup(file.reopen()?)?;
    file.persist(&path).with_context(cannot_write)?;
    show(out, "Backed up", &summary)
}

async fn download(client: &Client, services: &[String], file: &mut impl Write) -> Result<()> {
    let request = CreateBackupRequest { services: services.iter().map(|it| services::name(it)).collect() };
    let (progress, mut bytes) = (Progress::start(), 0);
    let mut chunks = client.of(OperationsServiceClient::new).create_backup(request).await?.into_inner();
    progress.doing("copying");
    while let Some(part) = chunks.message().await? {
        file.write_all(&part.chunk).with_context(|| format!("cannot write the backup past {bytes} bytes"))?;
        bytes += part.chunk.len();
    }
    Ok(file.flush()?)
}

pub(crate) async fn restore(
    RestoreArgs { file: path, replace, server }: RestoreArgs,
    out: Output,
) -> Result<()> {
    let (client, cannot_read) = (server.connect()?, || format!("cannot read {}", input::describe(&path)));
    let mut file = open(&path).with_context(cannot_read)?;
    let summary = check_backup(&mut file).with_context(cannot_read)?;
    file.rewind()?;
    let mut working = summary.services.clone();
    for paused in services::list(&client).await?.iter().filter(|service| service.paused) {
        working.retain(|service| *service != id_of(&paused.name));
    }
    let restored = async {
        set_paused(&client, &summary.services, true).await?;
        upload(&client, file, replace).await
    };
    if let Err(error) = restored.await {
        if let Err(error) = set_paused(&client, &working, false).await {
            note(format!("Still paused: {}", output::explain(&error)));
        }
        return Err(error);
    }
    set_paused(&client, &summary.services, false).await?;
    show(out, "Restored", &summary)
}

/// It is read twice, so what comes from a pipe is kept in a temporary file.
fn open(path: &Path) -> io::Result<File> {
    if path.is_file() && !input::is_stdin(path) {
        return File::open(path);
    }
    let mut copy = tempfile::tempfile()?;
    match input::is_stdin(path) {
        true => io::copy(&mut io::stdin(), &mut copy)?,
        false => io::copy(&mut File::open(path)?, &mut copy)?,
    };
    copy.rewind().map(|()| copy)
}

async fn upload(client: &Client, file: File, replace: bool) -> Result<()> {
    let progress = Progress::start();
    progress.doing("dealing the backup out");
    // If the file cannot be read to its end, the server finds it cut off.
    let chunks = std::iter::from_fn(move || {
        let mut chunk = Vec::new();
        (&file).take(CHUNK_BYTES).read_to_end(&mut chunk).ok().filter(|bytes| *bytes > 0)?;
        Some(RestoreBackupRequest { chunk, replace })
    });
    client.of(OperationsServiceClient::new).restore_backup(futures_util::stream::iter(chunks)).await?;
    Ok(())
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
