//! `inquest symbols`.

mod upload;

use anyhow::{Result, ensure};
use inquest_native::SymbolId;
use inquest_proto::v1::{
    DeleteSymbolFileRequest, ListMissingSymbolsRequest, ListSymbolFilesRequest, SymbolFile, SymbolRelease,
    symbol_service_client::SymbolServiceClient,
};
use serde_json::json;

use crate::{
    client::{Client, ServerArgs, all_pages},
    input,
    output::{self, Output, Table, plain},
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
    /// Store symbols, source maps and ProGuard mappings for good. Buckets that lacked them are sorted again
    Upload(upload::Args),
    /// List the stored files
    List {
        /// Only those of this build id or debug id
        #[arg(value_parser = symbol_id)]
        id: Option<String>,
        /// Only the mappings that are matched by this version
        #[arg(long, value_name = "V")]
        version: Option<String>,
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
        #[arg(required_unless_present = "version", conflicts_with = "version")]
        id: Option<String>,
        /// The mappings that are matched by this version
        #[arg(long, value_name = "V")]
        version: Option<String>,
        /// Only those of this program
        #[arg(long, value_name = "NAME", requires = "version")]
        program: Option<String>,
    },
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let client = args.server.connect()?;
    match args.verb {
        Verb::Upload(args) => upload::run(&client, args, out).await,
        Verb::List { id, version, limit } => {
            let files = list(&client, id.unwrap_or_default(), version.unwrap_or_default(), limit).await?;
            out.show(&json!({ "symbolFiles": files }), || {
                let mut table = Table::new(["id", "file", "format", "has", "bytes", "uploaded"]);
                for file in &files {
                    let bytes = file.blob.as_ref().map_or(0, |blob| blob.size_bytes);
                    let (id, time) = (matched_by(file), output::time(file.create_time));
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
                    let id = match &it.release {
                        Some(release) if it.debug_id.is_empty() => version_of(release),
                        _ => shown_id(&it.build_id, &it.debug_id).to_owned(),
                    };
                    table.row([&id, &it.report_count, &it.program, &it.module]);
                }
                table
            })
        }
        Verb::Delete { id, version, program } => {
            let names = match id {
                Some(name) if name.starts_with("projects/") => vec![name],
                Some(id) => files_of_id(&client, id).await?,
                None => files_of_version(&client, version.unwrap_or_default(), program).await?,
            };
            for name in names {
                let request = DeleteSymbolFileRequest { name: name.clone() };
                client.of(SymbolServiceClient::new).delete_symbol_file(request).await?;
                out.show(&json!({ "name": name }), || format!("deleted {}", plain(&name)))?;
            }
            Ok(())
        }
    }
}

/// With them go the copies of a mapping that are matched by a release.
async fn files_of_id(client: &Client, id: String) -> Result<Vec<String>> {
    let mut files = list(client, id.clone(), String::new(), None).await?;
    ensure!(!files.is_empty() && !id.trim().is_empty(), "no symbol file has the id {id:?}");
    if files.iter().any(|file| is_mapping(file) && file.release.is_none()) {
        let mut copies = list(client, String::new(), String::new(), None).await?;
        copies.retain(|copy| copy.release.is_some() && files.iter().any(|file| file.blob == copy.blob));
        files.extend(copies);
    }
    Ok(files.into_iter().map(|file| file.name).collect())
}

async fn files_of_version(client: &Client, version: String, program: Option<String>) -> Result<Vec<String>> {
    let mut files = list(client, String::new(), version.clone(), None).await?;
    let is_meant =
        |own: &SymbolRelease| own.version == version && program.as_ref().is_none_or(|it| *it == own.program);
    files.retain(|file| file.release.as_ref().is_some_and(is_meant));
    ensure!(!files.is_empty(), "no mapping is matched by the version {version:?}");
    Ok(files.into_iter().map(|file| file.name).collect())
}

async fn list(client: &Client, id: String, version: String, limit: Option<usize>) -> Result<Vec<SymbolFile>> {
    all_pages(limit, async |page_size, page_token| {
        let request = ListSymbolFilesRequest {
            parent: client.project.to_string(),
            id: id.clone(),
            version: version.clone(),
            page_size,
            page_token,
        };
        let page = client.of(SymbolServiceClient::new).list_symbol_files(request).await?.into_inner();
        Ok((page.symbol_files, page.next_page_token))
    })
    .await
}

/// The server reads the text again, since only it can tell a UUID from an ELF build id.
fn symbol_id(text: &str) -> Result<String, String> {
    text.parse::<SymbolId>().map(|_| text.to_owned())
}

fn is_mapping(file: &SymbolFile) -> bool {
    inquest_mappings::MappingFormat::from_name(&file.format).is_some()
}

fn matched_by(file: &SymbolFile) -> String {
    match &file.release {
        Some(release) => format!("{} {}", version_of(release), release.url).trim_end().to_owned(),
        None => shown_id(&file.build_id, &file.debug_id).to_owned(),
    }
}

/// Such as `shop@1.2 (dist 7)`.
fn version_of(SymbolRelease { program, version, dist, .. }: &SymbolRelease) -> String {
    let name = if program.is_empty() { version.clone() } else { format!("{program}@{version}") };
    if dist.is_empty() { name } else { format!("{name} (dist {dist})") }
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
