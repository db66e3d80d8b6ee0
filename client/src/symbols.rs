//! Uploads and finds symbol files, source maps and ProGuard mappings.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use inquest_mappings::{Artifacts, MappingError, MappingFile, MappingFormat};
use inquest_native::{SymbolError, SymbolId, find_symbol_files, read_file, slices};
use inquest_platform::MAX_BLOB_BYTES;
use inquest_proto::v1::{
    CreateSymbolFileRequest, ListSymbolFilesRequest, SymbolFile, SymbolRelease,
    symbol_service_client::SymbolServiceClient,
};

use crate::{Client, Progress, all_pages};

/// The files to upload, and how reports are matched to the mappings among them.
pub struct Upload {
    /// Files, or directories that are searched for them.
    pub paths: Vec<PathBuf>,
    /// The release whose reports use the mappings if they name no debug id. Its `url` is ignored.
    pub release: Option<SymbolRelease>,
    /// The URL at which a directory of source maps is served.
    pub url_prefix: String,
    /// The debug id to use instead of a mapping's own id.
    pub debug_id: Option<SymbolId>,
}

/// Receives each file's name, with the stored file or the reason why it was rejected.
type OnFile<'a> = &'a mut dyn FnMut(&str, Result<SymbolFile>) -> Result<()>;

struct Uploader<'a> {
    client: &'a Client,
    upload: &'a Upload,
    progress: &'a dyn Progress,
    on_file: OnFile<'a>,
}

/// Uploads every file. A rejected file does not stop the upload, but an error that would affect all files does.
pub async fn upload(
    client: &Client,
    upload: &Upload,
    progress: &dyn Progress,
    on_file: OnFile<'_>,
) -> Result<()> {
    let mut uploader = Uploader { client, upload, progress, on_file };
    for path in &upload.paths {
        let has_mapping = uploader.mappings(path).await?;
        if path.is_dir() || !has_mapping {
            uploader.symbol_files(path).await?;
        }
    }
    Ok(())
}

impl Uploader<'_> {
    /// Uploads the mappings at a path, and returns whether there were any.
    async fn mappings(&mut self, given: &Path) -> Result<bool> {
        let found = Artifacts::on_disk(given, &self.upload.url_prefix);
        let mut has_any = false;
        for (name, file) in found.with_context(|| format!("cannot use {}", given.display()))? {
            let result = match file {
                Err(MappingError::NotAMapping) => continue,
                Err(error) => Err(error.into()),
                Ok(file)
                    if file.debug_id.or(self.upload.debug_id).is_none() && self.upload.release.is_none() =>
                {
                    let problem = "it has no debug id; give --version, or run `sentry-cli sourcemaps inject` on the build";
                    if given.is_dir() {
                        self.progress.note(&format!("{name}: skipped: {problem}"));
                        continue;
                    }
                    Err(anyhow::anyhow!(problem))
                }
                Ok(file) => self.mapping(&name, file).await,
            };
            has_any = true;
            self.finish_file(&name, result)?;
        }
        Ok(has_any)
    }

    async fn mapping(
        &self,
        name: &str,
        MappingFile { format, debug_id, url, content }: MappingFile,
    ) -> Result<SymbolFile> {
        let url = if format == MappingFormat::SourceMap { url } else { String::new() };
        let release = self.upload.release.clone().map(|release| SymbolRelease { url, ..release });
        let debug_id = self.upload.debug_id.or(debug_id).map(|id| id.to_string()).unwrap_or_default();
        self.store(name.as_ref(), SymbolFile { debug_id, release, ..SymbolFile::default() }, content).await
    }

    async fn symbol_files(&mut self, given: &Path) -> Result<()> {
        for (path, file) in
            find_symbol_files(given).with_context(|| format!("cannot use {}", given.display()))?
        {
            let shown = path.display().to_string();
            let result = match file {
                // A build directory contains many object files, which are skipped silently.
                Err(SymbolError::NoBuildId(_) | SymbolError::Empty) if is_object_file(&path) => continue,
                Err(error @ (SymbolError::NoBuildId(_) | SymbolError::Empty)) => {
                    self.progress.note(&format!("{shown}: skipped: {error}"));
                    continue;
                }
                Err(error) => Err(error.into()),
                Ok(file) => self.symbol_file(&path, file.id).await,
            };
            self.finish_file(&shown, result)?;
        }
        Ok(())
    }

    /// Uploads one symbol file. From a universal Mach-O file, only the slice with this id is uploaded.
    async fn symbol_file(&self, path: &Path, id: SymbolId) -> Result<SymbolFile> {
        let content = read_file(path)?;
        let has_id =
            |slice: &&[u8]| inquest_native::SymbolFile::inspect(slice).is_ok_and(|file| file.id == id);
        let slice = slices(&content)?.into_iter().find(has_id).context("it changed during the upload")?;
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
        Ok(self.client.service(SymbolServiceClient::new).create_symbol_file(request).await?.into_inner())
    }

    fn finish_file(&mut self, name: &str, result: Result<SymbolFile>) -> Result<()> {
        match result {
            Err(error) if error.downcast_ref::<tonic::Status>().is_some_and(affects_all_files) => Err(error),
            result => (self.on_file)(name, result),
        }
    }
}

fn affects_all_files(status: &tonic::Status) -> bool {
    status.code() != tonic::Code::InvalidArgument
}

fn is_object_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "o" || extension == "dwo")
}

/// Returns the names of the files with this build id or debug id, including the copies of a mapping that are matched by
/// a release.
pub async fn names_by_id(client: &Client, id: String) -> Result<Vec<String>> {
    let mut files = list(client, id.clone(), String::new(), None).await?;
    ensure!(!files.is_empty() && !id.trim().is_empty(), "no symbol file has the id {id:?}");
    if files.iter().any(|file| is_mapping(file) && file.release.is_none()) {
        let mut copies = list(client, String::new(), String::new(), None).await?;
        copies.retain(|copy| copy.release.is_some() && files.iter().any(|file| file.blob == copy.blob));
        files.extend(copies);
    }
    Ok(files.into_iter().map(|file| file.name).collect())
}

/// Returns the names of the mappings that are matched by this version.
pub async fn names_by_version(
    client: &Client,
    version: String,
    program: Option<String>,
) -> Result<Vec<String>> {
    let mut files = list(client, String::new(), version.clone(), None).await?;
    let is_meant =
        |own: &SymbolRelease| own.version == version && program.as_ref().is_none_or(|it| *it == own.program);
    files.retain(|file| file.release.as_ref().is_some_and(is_meant));
    ensure!(!files.is_empty(), "no mapping is matched by the version {version:?}");
    Ok(files.into_iter().map(|file| file.name).collect())
}

/// Lists the stored files. An empty `id` or `version` matches every file.
pub async fn list(
    client: &Client,
    id: String,
    version: String,
    limit: Option<usize>,
) -> Result<Vec<SymbolFile>> {
    all_pages(limit, async |page_size, page_token| {
        let request = ListSymbolFilesRequest {
            parent: client.project.to_string(),
            id: id.clone(),
            version: version.clone(),
            page_size,
            page_token,
        };
        let page = client.service(SymbolServiceClient::new).list_symbol_files(request).await?.into_inner();
        Ok((page.symbol_files, page.next_page_token))
    })
    .await
}

fn is_mapping(file: &SymbolFile) -> bool {
    MappingFormat::from_name(&file.format).is_some()
}
