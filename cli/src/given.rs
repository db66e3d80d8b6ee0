//! The inputs that a user already has, such as one that crashes or a fuzzer's corpus.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use inquest_proto::v1::attachment::{Data, Kind};
use inquest_proto::v1::{Attachment, Driver, Sample};
use inquest_symex_engine::directory::{Directory, Given, Stored};
use inquest_symex_runner::MAX_INPUT_BYTES;

use crate::client::Client;
use crate::output::{explain, note};

#[derive(clap::Args)]
pub(crate) struct GivenArgs {
    /// An input to try first, and to shrink if it crashes: a file, a test, or a directory of either; repeat
    /// it for more
    #[arg(long = "input", value_name = "PATH")]
    inputs: Vec<PathBuf>,
}

impl GivenArgs {
    pub(crate) fn read(&self) -> Result<Vec<Stored>> {
        read(&self.inputs)
    }

    pub(crate) fn attachment(&self) -> Result<Option<Attachment>> {
        attachment(&self.inputs)
    }
}

/// Files are taken byte for byte, also compressed ones, since that is how the program read them.
pub(crate) fn read(paths: &[PathBuf]) -> Result<Vec<Stored>> {
    let mut given = Given::default();
    for path in paths {
        if path == Path::new("-") {
            let bytes = read_bytes(io::stdin(), MAX_INPUT_BYTES).context("cannot use standard input")?;
            ensure!(!bytes.is_empty(), "standard input is empty, or has been read for something else");
            given.add_plain(path, bytes)?;
        } else {
            given.read(path)?;
        }
    }
    given.notes.iter().for_each(note);
    Ok(given.inputs)
}

/// The program that the tests of a library bring along. All of them run on one build, so they must agree on it.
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

/// All that is at these paths as one attachment with its content. A single plain file stays as it is.
pub(crate) fn attachment(paths: &[PathBuf]) -> Result<Option<Attachment>> {
    let Some(first) = paths.first() else { return Ok(None) };
    let (kind, content) = match &read(paths)?[..] {
        [file] if file.is_plain => (Kind::Input, file.input.stdin.clone()),
        all => (Kind::Tests, inquest_symex::as_suite(all.iter().map(|stored| stored.input.clone()))),
    };
    Ok(Some(attach(first, kind, content)))
}

pub(crate) fn attach(path: &Path, kind: Kind, content: Vec<u8>) -> Attachment {
    let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
    let name = name[..name.floor_char_boundary(Attachment::MAX_NAME_BYTES)].to_owned();
    Attachment { name, kind: kind.into(), data: Some(Data::Content(content)) }
}

/// The attachment, if there is one, with its content in a blob.
pub(crate) async fn upload(client: &Client, attachment: Option<Attachment>) -> Result<Vec<Attachment>> {
    let Some(mut attachment) = attachment else { return Ok(Vec::new()) };
    if let Some(Data::Content(content)) = attachment.data.take() {
        attachment.data = Some(Data::Blob(client.upload(content).await?));
    }
    Ok(vec![attachment])
}

/// Writes the inputs that are attached to these reports as crashes of a directory of tests.
pub(crate) async fn save_attached(client: &Client, samples: &[Sample], place: &Path) -> Result<()> {
    let (directory, mut count) = (Directory::open(place)?, 0);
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
                Err(problem) => note(format!("Left out {:?}: {problem}.", attachment.name)),
            }
        }
    }
    note(format!("Wrote {count} inputs to {}.", place.display()));
    Ok(())
}

/// Refuses as soon as there is more than `max_bytes`.
pub(crate) fn read_bytes(source: impl Read, max_bytes: usize) -> Result<Vec<u8>> {
    Ok(inquest_ingest_engine::limits::read_at_most(source, max_bytes)?)
}
