//! Downloads a backup from a running server, and restores one.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use inquest_platform::{BackupSummary, check_backup};
use inquest_proto::{
    names::id_of,
    v1::{CreateBackupRequest, RestoreBackupRequest, operations_service_client::OperationsServiceClient},
};
use inquest_text::is_stdin;

use crate::{
    Client, Progress, explain,
    services::{self, set_paused},
};

const CHUNK_BYTES: u64 = 1 << 20;

/// Saves a backup of `services`, or of the whole server if the list is empty, and checks the file.
pub async fn save(
    client: &Client,
    services: &[String],
    path: &Path,
    progress: &dyn Progress,
) -> Result<BackupSummary> {
    let cannot_write = || format!("cannot write {}", path.display());
    ensure!(!path.exists() || path.is_file(), "{}: it is not a regular file", cannot_write());
    let directory =
        path.parent().filter(|parent| parent.components().next().is_some()).unwrap_or(Path::new("."));
    // An earlier backup with this name is replaced only once the new backup is complete.
    let mut file = tempfile::NamedTempFile::new_in(directory).with_context(cannot_write)?;
    download(client, services, &mut file, progress).await?;
    file.as_file().sync_all().with_context(cannot_write)?;
    let summary = check_backup(file.reopen()?)?;
    file.persist(path).with_context(cannot_write)?;
    Ok(summary)
}

/// Writes a backup to a stream, without checking it.
pub async fn download(
    client: &Client,
    services: &[String],
    file: &mut impl Write,
    progress: &dyn Progress,
) -> Result<()> {
    let request = CreateBackupRequest { services: services.iter().map(|it| services::name(it)).collect() };
    let mut bytes = 0;
    let mut chunks = client.service(OperationsServiceClient::new).create_backup(request).await?.into_inner();
    progress.activity("copying");
    while let Some(part) = chunks.message().await? {
        file.write_all(&part.chunk).with_context(|| format!("cannot write the backup past {bytes} bytes"))?;
        bytes += part.chunk.len();
    }
    Ok(file.flush()?)
}

/// Restores the backup at `path`, where `-` is standard input. Its services are paused during the restore. With
/// `replace`, they discard their current data.
pub async fn restore(
    client: &Client,
    path: &Path,
    replace: bool,
    progress: &dyn Progress,
) -> Result<BackupSummary> {
    let name = if is_stdin(path) { "standard input".into() } else { path.to_string_lossy() };
    let cannot_read = || format!("cannot read {name}");
    let mut file = open(path).with_context(cannot_read)?;
    let summary = check_backup(&mut file).with_context(cannot_read)?;
    file.rewind()?;
    let mut running = summary.services.clone();
    for paused in services::list(client).await?.iter().filter(|service| service.paused) {
        running.retain(|service| *service != id_of(&paused.name));
    }
    let restored = async {
        set_paused(client, &summary.services, true, progress).await?;
        progress.activity("uploading the backup");
        upload(client, file, replace).await
    };
    if let Err(error) = restored.await {
        if let Err(error) = set_paused(client, &running, false, progress).await {
            progress.note(&format!("Still paused: {}", explain(&error)));
        }
        return Err(error);
    }
    set_paused(client, &summary.services, false, progress).await?;
    Ok(summary)
}

/// Opens a backup so that it can be read twice. A pipe is copied to a temporary file.
fn open(path: &Path) -> io::Result<File> {
    if path.is_file() && !is_stdin(path) {
        return File::open(path);
    }
    let mut copy = tempfile::tempfile()?;
    match is_stdin(path) {
        true => io::copy(&mut io::stdin(), &mut copy)?,
        false => io::copy(&mut File::open(path)?, &mut copy)?,
    };
    copy.rewind().map(|()| copy)
}

async fn upload(client: &Client, file: File, replace: bool) -> Result<()> {
    // After a read error the stream ends early, and the server rejects the backup as truncated.
    let chunks = std::iter::from_fn(move || {
        let mut chunk = Vec::new();
        (&file).take(CHUNK_BYTES).read_to_end(&mut chunk).ok().filter(|bytes| *bytes > 0)?;
        Some(RestoreBackupRequest { chunk, replace })
    });
    client.service(OperationsServiceClient::new).restore_backup(futures_util::stream::iter(chunks)).await?;
    Ok(())
}
