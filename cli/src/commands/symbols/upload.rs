//! `inquest symbols upload`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use inquest_mappings::{Artifacts, MappingError, MappingFile, MappingFormat};
use inquest_native::{SymbolError, SymbolId, find_symbol_files, read_file, slices};
use inquest_platform::MAX_BLOB_BYTES;
use inquest_proto::v1::{
    CreateSymbolFileRequest, SymbolFile, SymbolRelease, symbol_service_client::SymbolServiceClient,
};
use serde_json::json;

use super::{contents, matched_by};
use crate::{
    WrongCall,
    client::Client,
    output::{Output, explain, note, plain},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  inquest symbols upload build/\n  \
                        inquest symbols upload dist/ --program web --version 1.2 --url-prefix '~/static'\n  \
                        inquest symbols upload mapping.txt --program shop --version 1.2")]
pub(super) struct Args {
    /// An unstripped executable, a debug file, a PDB, a dSYM, a Breakpad file, a source map or a ProGuard mapping,
    /// or a directory of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Also match source maps and ProGuard mappings to the reports of this version that give no debug id
    #[arg(long, value_name = "V")]
    version: Option<String>,
    /// Only to those of this program [default: any]
    #[arg(long, value_name = "NAME", requires = "version")]
    program: Option<String>,
    /// Only to those with this `dist`
    #[arg(long, value_name = "NAME", requires = "version")]
    dist: Option<String>,
    /// The URL at which the directory is served; ~ stands for any scheme and host
    #[arg(long, value_name = "URL", default_value = "~", requires = "version")]
    url_prefix: String,
    /// The debug id of the one mapping that is given, if its build has chosen one
    #[arg(long, value_name = "UUID", value_parser = uuid)]
    debug_id: Option<SymbolId>,
}

/// Counts and shows what becomes of each file. One that cannot be used does not stop the rest.
struct Uploader<'a> {
    client: &'a Client,
    args: &'a Args,
    out: Output,
    stored: usize,
    refused: usize,
}

pub(super) async fn run(client: &Client, args: Args, out: Output) -> Result<()> {
    let is_one_file = matches!(&args.paths[..], [path] if !path.is_dir());
    ensure!(args.debug_id.is_none() || is_one_file, WrongCall("--debug-id is for one mapping".into()));
    let mut uploader = Uploader { client, args: &args, out, stored: 0, refused: 0 };
    for path in &args.paths {
        let has_mapping = uploader.mappings(path).await?;
        if path.is_dir() || !has_mapping {
            uploader.symbol_files(path).await?;
        }
    }
    let Uploader { stored, refused, .. } = uploader;
    ensure!(refused == 0, "{refused} of {} files were refused", stored + refused);
    ensure!(stored > 0, "no symbol file was found");
    Ok(())
}

impl Uploader<'_> {
    /// Says whether there were any.
    async fn mappings(&mut self, given: &Path) -> Result<bool> {
        let found = Artifacts::on_disk(given, &self.args.url_prefix);
        let mut has_any = false;
        for (name, file) in found.with_context(|| format!("cannot use {}", given.display()))? {
            let outcome = match file {
                Err(MappingError::NotAMapping) => continue,
                Err(error) => Err(error.into()),
                Ok(file) if file.debug_id.or(self.args.debug_id).is_none() && self.args.version.is_none() => {
                    let problem = "it has no debug id; give --version, or run `sentry-cli sourcemaps inject` on the build";
                    if given.is_dir() {
                        note(format_args!("{}: passed over: {problem}", plain(&name)));
                        continue;
                    }
                    Err(anyhow::anyhow!(problem))
                }
                Ok(file) => self.mapping(&name, file).await,
            };
            has_any = true;
            self.show(&name, outcome)?;
        }
        Ok(has_any)
    }

    async fn mapping(
        &self,
        name: &str,
        MappingFile { format, debug_id, url, content }: MappingFile,
    ) -> Result<SymbolFile> {
        let Args { version, program, dist, .. } = self.args;
        let release = version.clone().map(|version| SymbolRelease {
            program: program.clone().unwrap_or_default(),
            version,
            dist: dist.clone().unwrap_or_default(),
            url: if format == MappingFormat::SourceMap { url } else { String::new() },
        });
        let debug_id = self.args.debug_id.or(debug_id).map(|id| id.to_string()).unwrap_or_default();
        self.store(name.as_ref(), SymbolFile { debug_id, release, ..SymbolFile::default() }, content).await
    }

    async fn symbol_files(&mut self, given: &Path) -> Result<()> {
        for (path, file) in
            find_symbol_files(given).with_context(|| format!("cannot use {}", given.display()))?
        {
            let shown = path.display().to_string();
            let outcome = match file {
                // A build's directory is full of object files.
                Err(SymbolError::NoBuildId(_) | SymbolError::Empty) if is_object_file(&path) => continue,
                Err(error @ (SymbolError::NoBuildId(_) | SymbolError::Empty)) => {
                    note(format_args!("{}: passed over: {error}", plain(&shown)));
                    continue;
                }
                Err(error) => Err(error.into()),
                Ok(file) => self.symbol_file(&path, file.id).await,
            };
            self.show(&shown, outcome)?;
        }
        Ok(())
    }

    /// Of a universal file, only the slice with this id.
    async fn symbol_file(&self, path: &Path, id: SymbolId) -> Result<SymbolFile> {
        let content = read_file(path)?;
        let has_id =
            |slice: &&[u8]| inquest_native::SymbolFile::inspect(slice).is_ok_and(|file| file.id == id);
        let slice = slices(&content)?.into_iter().find(has_id).context("it has changed meanwhile")?;
        ensure!(
            slice.len() <= MAX_BLOB_BYTES,
            "it is larger than the limit of 512 MiB; compress its debug sections"
        );
        self.store(path, SymbolFile::default(), slice.to_vec()).await
    }

    async fn store(&self, path: &Path, file: SymbolFile, content: Vec<u8>) -> Result<SymbolFile> {
        let file = SymbolFile {
            blob: Some(self.client.upload(content).await?),
            file_name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            ..file
        };
        let request =
            CreateSymbolFileRequest { parent: self.client.project.to_string(), symbol_file: Some(file) };
        Ok(self.client.of(SymbolServiceClient::new).create_symbol_file(request).await?.into_inner())
    }

    fn show(&mut self, name: &str, outcome: Result<SymbolFile>) -> Result<()> {
        match outcome {
            Ok(file) => {
                self.stored += 1;
                let text = || {
                    format!(
                        "{}: stored for {}, with {}",
                        plain(name),
                        plain(&matched_by(&file)),
                        contents(&file)
                    )
                };
                self.out.show(&file, text)
            }
            Err(error) if error.downcast_ref::<tonic::Status>().is_some_and(is_general) => Err(error),
            Err(error) => {
                self.refused += 1;
                let error = explain(&error);
                let text = || format!("{}: refused: {}", plain(name), plain(&error));
                self.out.show(&json!({ "fileName": name, "error": error }), text)
            }
        }
    }
}

/// Whether any other file would fail too.
fn is_general(status: &tonic::Status) -> bool {
    status.code() != tonic::Code::InvalidArgument
}

fn is_object_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "o" || extension == "dwo")
}

fn uuid(text: &str) -> Result<SymbolId, &'static str> {
    SymbolId::of_uuid(text).ok_or("give a UUID, such as 4b0c8f3e-6a1d-4c52-9e07-2f5d8a6b1c90")
}
