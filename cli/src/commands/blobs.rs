//! `inquest blobs`: uploads and downloads large content.

use std::{
    fs::{self, File},
    io::Read,
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use inquest_platform::MAX_BLOB_BYTES;
use serde_json::json;

use crate::{args::ServerArgs, output::Output};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Store a file for seven days, and print the blob's name
    Upload {
        /// The file, of up to 512 MiB
        file: PathBuf,
    },
    /// Save a blob as a file
    Download {
        /// The blob's name, or its SHA-256
        blob: String,
        /// The file to write
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let client = args.server.connect()?;
    match args.verb {
        Verb::Upload { file } => {
            let mut content = Vec::new();
            let read =
                File::open(&file).and_then(|it| it.take(MAX_BLOB_BYTES as u64 + 1).read_to_end(&mut content));
            read.with_context(|| format!("cannot read {}", file.display()))?;
            ensure!(
                content.len() <= MAX_BLOB_BYTES,
                "{} is larger than the limit of 512 MiB",
                file.display()
            );
            let blob = client.upload(content).await?;
            out.show(&blob, || &blob.name)
        }
        Verb::Download { blob, out: file } => {
            let name = if blob.contains('/') { blob } else { client.project.child("blobs", &blob) };
            let content = client.download(&name).await?;
            fs::write(&file, &content).with_context(|| format!("cannot write {}", file.display()))?;
            out.show(&json!({ "name": name, "sizeBytes": content.len() }), || {
                format!("saved {} bytes", content.len())
            })
        }
    }
}
