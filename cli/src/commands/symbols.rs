//! `inquest symbols`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use inquest_native::{SymbolError, SymbolId, find_symbol_files, read_file};
use inquest_platform::MAX_BLOB_BYTES;
use inquest_proto::v1::{
    CreateSymbolFileRequest, DeleteSymbolFileRequest, ListMissingSymbolsRequest, ListSymbolFilesRequest,
    SymbolFile, symbol_service_client::SymbolServiceClient,
};
use serde_json::json;

use crate::{
    client::{Client, ServerArgs, all_pages},
    input,
    output::{self, Output, Table, explain, note, plain},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Store symbols for good. Buckets that lacked them are sorted again
    Upload {
        /// An unstripped executable, a debug file, a PDB or a Breakpad file, or a folder of them
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
    },
    /// List the stored files
    List {
        /// Only those of this build id or debug id
        id: Option<SymbolId>,
        /// At most this many
        #[arg(long, value_name = "N", value_parser = input::count)]
        limit: Option<usize>,
    },
    /// List the symbols that reports have lacked, those that most reports lacked first
    Missing {
        /// Only for this program
        #[arg(long, value_name = "NAME")]
        program: Option<String>,
        /// At most this many
        #[arg(long, value_name = "N", value_parser = input::count)]
        limit: Option<usize>,
    },
    /// Remove symbols. Frames that they have named keep their names
    Delete {
        /// A build id or a debug id, for all its files; or one file's whole name
        id: String,
    },
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let client = args.server.connect()?;
    match args.verb {
        Verb::Upload { paths } => upload_all(&client, &paths, out).await,
        Verb::List { id, limit } => {
            let files = list(&client, id.map(|id| id.to_string()).unwrap_or_default(), limit).await?;
            out.show(&json!({ "symbolFiles": files }), || {
                let mut table = Table::new(["id", "file", "format", "has", "bytes", "uploaded"]);
                for file in &files {
                    let bytes = file.blob.as_ref().map_or(0, |blob| blob.size_bytes);
                    let (id, time) =
                        (shown_id(&file.build_id, &file.debug_id), output::time(file.create_time));
                    table.row([&id, &file.file_name, &file.format, &contents(file), &bytes, &time]);
                }
                table
            })
        }
        Verb::Missing { program, limit } => {
            let parent = client.programs(program.as_deref())?.to_string();
            let missing = all_pages(limit, async |page_size, page_token| {
                let request = ListMissingSymbolsRequest { parent: parent.clone(), page_size, page_token };
                let page =
                    client.of(SymbolServiceClient::new).list_missing_symbols(request).await?.into_inner();
                Ok((page.missing_symbols, page.next_page_token))
            });
            let missing = missing.await?;
            out.show(&json!({ "missingSymbols": missing }), || {
                let mut table = Table::new(["id", "reports", "program", "module"]);
                for it in &missing {
                    table.row([
                        &shown_id(&it.build_id, &it.debug_id),
                        &it.report_count,
                        &it.program,
                        &it.module,
                    ]);
                }
                table
            })
        }
        Verb::Delete { id } => {
            let names = match id.starts_with("projects/") {
                true => vec![id.clone()],
                false => list(&client, id.clone(), None).await?.into_iter().map(|file| file.name).collect(),
            };
            ensure!(!names.is_empty() && !id.trim().is_empty(), "no symbol file has the id {id:?}");
            for name in names {
                let request = DeleteSymbolFileRequest { name: name.clone() };
                client.of(SymbolServiceClient::new).delete_symbol_file(request).await?;
                out.show(&json!({ "name": name }), || format!("deleted {}", plain(&name)))?;
            }
            Ok(())
        }
    }
}

/// A file that cannot be used does not stop the rest.
async fn upload_all(client: &Client, paths: &[PathBuf], out: Output) -> Result<()> {
    let (mut stored, mut refused) = (0, 0);
    for given in paths {
        let found = find_symbol_files(given).with_context(|| format!("cannot use {}", given.display()))?;
        for (path, file) in found {
            let shown = path.display().to_string();
            let outcome = match file {
                // A build's folder is full of object files.
                Err(SymbolError::NoBuildId(_) | SymbolError::Empty) if is_object_file(&path) => continue,
                Err(error @ (SymbolError::NoBuildId(_) | SymbolError::Empty)) => {
                    note(format_args!("{}: passed over: {error}", plain(&shown)));
                    continue;
                }
                Err(error) => Err(error.into()),
                Ok(_) => upload(client, &path).await,
            };
            match outcome {
                Ok(file) => {
                    stored += 1;
                    let id = shown_id(&file.build_id, &file.debug_id);
                    out.show(&file, || {
                        format!("{}: stored for {id}, with {}", plain(&shown), contents(&file))
                    })?;
                }
                Err(error) if error.downcast_ref::<tonic::Status>().is_some_and(is_general) => {
                    return Err(error);
                }
                Err(error) => {
                    refused += 1;
                    let error = explain(&error);
                    let text = || format!("{}: refused: {}", plain(&shown), plain(&error));
                    out.show(&json!({ "fileName": shown, "error": error }), text)?;
                }
            }
        }
    }
    ensure!(refused == 0, "{refused} of {} files were refused", stored + refused);
    ensure!(stored > 0, "no symbol file was found");
    Ok(())
}

async fn upload(client: &Client, path: &Path) -> Result<SymbolFile> {
    let content = read_file(path)?;
    ensure!(
        content.len() <= MAX_BLOB_BYTES,
        "it is larger than the limit of 512 MiB; compress its debug sections"
    );
    let file = SymbolFile {
        blob: Some(client.upload(content.to_vec()).await?),
        file_name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        ..SymbolFile::default()
    };
    let request = CreateSymbolFileRequest { parent: client.project.to_string(), symbol_file: Some(file) };
    Ok(client.of(SymbolServiceClient::new).create_symbol_file(request).await?.into_inner())
}

async fn list(client: &Client, id: String, limit: Option<usize>) -> Result<Vec<SymbolFile>> {
    all_pages(limit, async |page_size, page_token| {
        let request = ListSymbolFilesRequest {
            parent: client.project.to_string(),
            id: id.clone(),
            page_size,
            page_token,
        };
        let page = client.of(SymbolServiceClient::new).list_symbol_files(request).await?.into_inner();
        Ok((page.symbol_files, page.next_page_token))
    })
    .await
}

/// Whether any other file would fail too.
fn is_general(status: &tonic::Status) -> bool {
    status.code() != tonic::Code::InvalidArgument
}

fn is_object_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "o" || extension == "dwo")
}

/// The id that the toolchain prints: an ELF build id, or else the debug id.
fn shown_id<'a>(build_id: &'a str, debug_id: &'a str) -> &'a str {
    if build_id.parse::<SymbolId>() == debug_id.parse() { build_id } else { debug_id }
}

fn contents(file: &SymbolFile) -> &'static str {
    match (file.has_debug_info, file.has_unwind_tables) {
        (true, true) => "lines and unwind tables",
        (true, false) => "lines",
        (false, true) => "unwind tables but no lines",
        (false, false) => "names but no lines",
    }
}
