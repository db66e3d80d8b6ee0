//! `inquest symbols`: uploads, lists and deletes symbol files and mappings.

mod present;
mod upload;

use anyhow::Result;
use inquest_client::{
    all_pages,
    symbols::{list, names_by_id, names_by_version},
};
use inquest_native::SymbolId;
use inquest_proto::v1::{
    DeleteSymbolFileRequest, ListMissingSymbolsRequest, symbol_service_client::SymbolServiceClient,
};
use serde_json::json;

use self::present::{contents, matched_by, shown_id, version_of};
use crate::{
    args::{ServerArgs, values},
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
    /// Upload symbol files, source maps and ProGuard mappings. They do not expire. Reports that lacked them are
    /// reclassified
    Upload(upload::Args),
    /// List the stored files
    List {
        /// Only the files with this build id or debug id
        #[arg(value_parser = symbol_id)]
        id: Option<String>,
        /// Only the mappings that are matched by this version
        #[arg(long, value_name = "V")]
        version: Option<String>,
        /// List at most this many entries
        #[arg(long, value_name = "N", value_parser = values::count)]
        limit: Option<usize>,
    },
    /// List the symbols that reports have lacked, the most frequently missing first
    Missing {
        /// Only this program's reports
        #[arg(long, value_name = "NAME")]
        program: Option<String>,
        /// List at most this many entries
        #[arg(long, value_name = "N", value_parser = values::count)]
        limit: Option<usize>,
    },
    /// Delete symbol files. Frames that were already resolved keep their names
    Delete {
        /// A build id or a debug id, which selects all of its files, or the full name of one file
        #[arg(required_unless_present = "version", conflicts_with = "version")]
        id: Option<String>,
        /// Delete the mappings that are matched by this version
        #[arg(long, value_name = "V")]
        version: Option<String>,
        /// Delete only this program's mappings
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
                let page = client
                    .service(SymbolServiceClient::new)
                    .list_missing_symbols(request)
                    .await?
                    .into_inner();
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
                Some(id) => names_by_id(&client, id).await?,
                None => names_by_version(&client, version.unwrap_or_default(), program).await?,
            };
            for name in names {
                let request = DeleteSymbolFileRequest { name: name.clone() };
                client.service(SymbolServiceClient::new).delete_symbol_file(request).await?;
                out.show(&json!({ "name": name }), || format!("deleted {}", plain(&name)))?;
            }
            Ok(())
        }
    }
}

/// Validates an id but returns it as text, because only the server can tell a UUID from an ELF build id.
fn symbol_id(text: &str) -> Result<String, String> {
    text.parse::<SymbolId>().map(|_| text.to_owned())
}
