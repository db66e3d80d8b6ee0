//! Reads, uploads and downloads the inputs that a user already has, such as a crashing input or a fuzzer's corpus.

use std::{
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use inquest_client::{Client, Progress, explain};
use inquest_proto::v1::{
    Attachment, Driver, Sample,
    attachment::{Data, Kind},
};
use inquest_symex_engine::directory::{Directory, Given, Stored};
use inquest_symex_runner::MAX_INPUT_BYTES;

use crate::files::{is_stdin, read_bytes};

/// Reads the inputs at these paths. Files are neither decoded nor decompressed, because the program must receive
/// exactly the same bytes.
pub fn read(paths: &[PathBuf], progress: &dyn Progress) -> Result<Vec<Stored>> {
    let mut given = Given::default();
    for path in paths {
        if is_stdin(path) {
            let bytes = read_bytes(io::stdin(), MAX_INPUT_BYTES).context("cannot use standard input")?;
            ensure!(!bytes.is_empty(), "standard input is empty, or has been read for something else");
            given.add_plain(path, bytes)?;
        } else {
            given.read(path)?;
        }
    }
    given.notes.iter().for_each(|note| progress.note(note));
    Ok(given.inputs)
}

/// Returns the driver of a library's tests, which is the `main` program that calls the library. The tests all run on
/// one build, so they must have the same driver.
pub(crate) fn driver_of(tests: &[Stored]) -> Result<Option<Driver>> {
    let read = |test: &Stored| {
        inquest_symex::read_driver(&test.path)
            .with_context(|| format!("cannot read the driver in {}", test.path.display()))
    };
    let mut drivers = tests.iter().filter_map(|test| read(test).transpose()).collect::<Result<Vec<_>>>()?;
    drivers.dedup();
    ensure!(drivers.len() <= 1, "these tests have different drivers; give one of them at a time");
    Ok(drivers.pop())
}

/// Packs all inputs at these paths into one attachment. A single plain file is attached unchanged.
pub fn attachment(paths: &[PathBuf], progress: &dyn Progress) -> Result<Option<Attachment>> {
    let Some(first) = paths.first() else { return Ok(None) };
    let (kind, content) = match &read(paths, progress)?[..] {
        [file] if file.is_plain => (Kind::Input, file.input.stdin.clone()),
        all => (Kind::Tests, inquest_symex::as_suite(all.iter().map(|stored| stored.input.clone()))),
    };
    Ok(Some(attach(first, kind, content)))
}

/// Returns an attachment that is named after the file at `path`.
pub(crate) fn attach(path: &Path, kind: Kind, content: Vec<u8>) -> Attachment {
    let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
    let name = name[..name.floor_char_boundary(Attachment::MAX_NAME_BYTES)].to_owned();
    Attachment { name, kind: kind.into(), data: Some(Data::Content(content)) }
}

/// Uploads the attachment's content as a blob, and returns the attachment that refers to the blob.
pub async fn upload(client: &Client, attachment: Option<Attachment>) -> Result<Vec<Attachment>> {
    let Some(mut attachment) = attachment else { return Ok(Vec::new()) };
    if let Some(Data::Content(content)) = attachment.data.take() {
        attachment.data = Some(Data::Blob(client.upload(content).await?));
    }
    Ok(vec![attachment])
}

/// Saves the inputs that are attached to these samples as crashes in a test directory.
pub async fn save_attached(
    client: &Client,
    samples: &[Sample],
    path: &Path,
    progress: &dyn Progress,
) -> Result<()> {
    let (directory, mut count) = (Directory::open(path)?, 0);
    for Sample { report, trace, .. } in samples {
        let trace = trace.as_ref().map(Into::into);
        for attachment in report.iter().flat_map(|it| &it.attachments).filter(|it| it.is_input()) {
            let Some(Data::Blob(blob)) = &attachment.data else { continue };
            let content = client.download(&blob.name).await.map_err(|error| explain(&error));
            match content.and_then(|content| inquest_symex::inputs_in(attachment.kind(), content)) {
                Ok(inputs) => {
                    inputs.iter().try_for_each(|input| directory.add(input, trace.as_ref()).map(drop))?;
                    count += inputs.len();
                }
                Err(problem) => progress.note(&format!("Skipped {:?}: {problem}.", attachment.name)),
            }
        }
    }
    progress.note(&format!("Wrote {count} inputs to {}.", path.display()));
    Ok(())
}
