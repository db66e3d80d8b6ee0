//! `inquest symbols upload`: uploads symbol files, source maps and ProGuard mappings.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use inquest_client::{
    Client, UsageError, explain,
    symbols::{Upload, upload},
};
use inquest_native::SymbolId;
use inquest_proto::v1::SymbolRelease;
use serde_json::json;

use super::present::{contents, matched_by};
use crate::output::{Output, PROGRESS, plain};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  inquest symbols upload build/\n  \
                        inquest symbols upload dist/ --program web --version 1.2 --url-prefix '~/static'\n  \
                        inquest symbols upload mapping.txt --program shop --version 1.2")]
pub(super) struct Args {
    /// An unstripped executable, a debug file, a PDB, a dSYM, a Breakpad file, a source map, a ProGuard mapping, or a
    /// directory of such files. Each file may have up to 512 MiB
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Also use the source maps and ProGuard mappings for reports of this version that have no debug id
    #[arg(long, value_name = "V")]
    version: Option<String>,
    /// With --version, match only this program's reports [default: any program]
    #[arg(long, value_name = "NAME", requires = "version")]
    program: Option<String>,
    /// With --version, match only reports with this Sentry `dist`
    #[arg(long, value_name = "NAME", requires = "version")]
    dist: Option<String>,
    /// With --version, the URL at which the directory is served. `~` stands for any scheme and host
    #[arg(long, value_name = "URL", default_value = "~", requires = "version")]
    url_prefix: String,
    /// The mapping's debug id, if its build has chosen one. Only one mapping may be given
    #[arg(long, value_name = "UUID", value_parser = uuid)]
    debug_id: Option<SymbolId>,
}

pub(super) async fn run(client: &Client, args: Args, out: Output) -> Result<()> {
    let is_one_file = matches!(&args.paths[..], [path] if !path.is_dir());
    ensure!(args.debug_id.is_none() || is_one_file, UsageError("--debug-id is for one mapping".into()));
    let (program, dist) = (args.program.unwrap_or_default(), args.dist.unwrap_or_default());
    let release = args.version.map(|version| SymbolRelease { program, version, dist, url: String::new() });
    let request = Upload { paths: args.paths, release, url_prefix: args.url_prefix, debug_id: args.debug_id };
    let (mut stored, mut refused) = (0, 0);
    upload(client, &request, PROGRESS, &mut |name, result| match result {
        Ok(file) => {
            stored += 1;
            out.show(&file, || {
                format!("{}: stored for {}, with {}", plain(name), plain(&matched_by(&file)), contents(&file))
            })
        }
        Err(error) => {
            refused += 1;
            let error = explain(&error);
            out.show(&json!({ "fileName": name, "error": error }), || {
                format!("{}: refused: {}", plain(name), plain(&error))
            })
        }
    })
    .await?;
    ensure!(refused == 0, "{refused} of {} files were refused", stored + refused);
    ensure!(stored > 0, "no symbol file was found");
    Ok(())
}

fn uuid(text: &str) -> Result<SymbolId, &'static str> {
    SymbolId::of_uuid(text).ok_or("give a UUID, such as 4b0c8f3e-6a1d-4c52-9e07-2f5d8a6b1c90")
}
