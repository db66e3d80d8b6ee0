//! Passes uploaded files to the symbol service.

use std::time::Duration;

use bytes::Bytes;
use inquest_mappings::{Artifacts, MAX_SOURCE_MAP_BYTES, MappingError, MappingFile, MappingFormat, url};
use inquest_native::{SymbolError, SymbolFormat};
use inquest_platform::Connection;
use inquest_proto::{
    names::ProjectName,
    v1::{CreateSymbolFileRequest, SymbolFile, SymbolRelease, symbol_service_client::SymbolServiceClient},
};

use super::{
    call::{Call, ReleaseName, Target},
    error::{ApiError, ApiResult},
};
use crate::{admission::Owner, intake::Intake, workers::Cost};

/// A short lifetime is enough, because the symbol service extends it for the files that it stores.
const BLOB_LIFETIME: Duration = Duration::from_secs(3600);
const MAX_FILE_NAME_BYTES: usize = 255;
const MAX_NAMED_PROBLEMS: usize = 5;
/// The first bytes of the formats that sentry-cli uploads with debug files, but that Inquest does not use.
const UNUSED_FORMATS: [(&[u8], &str); 7] = [
    (b"SYSB", "source bundles, since it reads source from the repository"),
    (b"BSJB", "portable PDBs"),
    (b"\0asm", "WebAssembly"),
    (b"BCSymbolMap", "BCSymbolMaps"),
    (b"<?xml", "property lists"),
    (b"{", "the line maps of IL2CPP"),
    (b"[", "the symbol maps of Dart"),
];

/// One caller's access to one project's symbol files.
#[derive(Clone)]
pub(super) struct SymbolStore {
    intake: Intake,
    connection: Connection,
    pub(super) target: Target,
    /// The program that the token is restricted to, if any.
    own_program: Option<String>,
}

pub(super) enum StoreResult {
    Stored(Box<SymbolFile>),
    /// The file was skipped for this reason. This does not fail the pipeline that uploaded it.
    Skipped(String),
}

impl SymbolStore {
    pub(super) fn new(call: &Call, target: Target) -> Self {
        let own_program = call.caller.program().map(Into::into);
        Self { intake: call.intake.clone(), connection: call.connection.clone(), target, own_program }
    }

    pub(super) fn project(&self) -> &ProjectName {
        &self.target.project
    }

    pub(super) fn service(&self) -> SymbolServiceClient<Connection> {
        SymbolServiceClient::new(self.connection.clone())
    }

    /// Runs work whose memory and time are proportional to `bytes`.
    pub(super) async fn work<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        self.intake.workers.run(Owner::project(self.project().id()), Cost::times(1, bytes), work).await
    }

    /// Returns the programs to whose reports a release's mappings apply. An empty name means any program. That is
    /// needed when the release is only a version, because its reports then get their program from their DSN.
    pub(super) fn programs(&self, release: &ReleaseName) -> Vec<String> {
        match self.own_program.as_ref().or(release.program.as_ref()) {
            Some(program) => vec![program.clone()],
            None => self.target.program.iter().cloned().chain([String::new()]).collect(),
        }
    }

    /// Stores a native debug file or a ProGuard mapping. For a universal binary, it stores all slices and returns the
    /// last.
    pub(super) async fn add_debug_file(
        &self,
        name: &str,
        debug_id: Option<&str>,
        content: Bytes,
    ) -> ApiResult<StoreResult> {
        let file = SymbolFile { file_name: short_name(name), ..SymbolFile::default() };
        if MappingFormat::of(&content) == Some(MappingFormat::Proguard) {
            let debug_id =
                MappingFile::uuid_in_name(name).map(|id| id.to_string()).or(debug_id.map(Into::into));
            let file = SymbolFile { debug_id: debug_id.unwrap_or_default(), ..file };
            return Ok(StoreResult::Stored(self.add(file, content).await?.into()));
        }
        let unused = UNUSED_FORMATS.iter().find(|(start, _)| content.starts_with(start));
        if let Some((_, what)) = unused.filter(|_| SymbolFormat::of(&content).is_none()) {
            return Ok(StoreResult::Skipped(format!("Inquest does not use {what}")));
        }
        let inspect = move || {
            let slices = inquest_native::slices(&content)?.into_iter();
            Ok(slices
                .map(|it| inquest_native::SymbolFile::inspect(it).map(|_| content.slice_ref(it)))
                .collect())
        };
        let slices: Result<Vec<_>, SymbolError> = self.work(MAX_SOURCE_MAP_BYTES / 8, inspect).await;
        let mut stored = StoreResult::Skipped(SymbolError::Empty.to_string());
        for slice in slices.map_err(ApiError::invalid)? {
            stored = match slice {
                Ok(slice) => StoreResult::Stored(self.add(file.clone(), slice).await?.into()),
                Err(error @ (SymbolError::NoBuildId(_) | SymbolError::Empty)) => {
                    StoreResult::Skipped(error.to_string())
                }
                Err(error) => return Err(ApiError::invalid(error)),
            };
        }
        Ok(stored)
    }

    /// Stores all usable source maps, and then fails with a list of any unusable ones. Returns the last file stored.
    pub(super) async fn add_source_maps(
        &self,
        mut artifacts: Artifacts,
        release: Option<&ReleaseName>,
        dist: &str,
    ) -> ApiResult<Option<SymbolFile>> {
        let (mut saved, mut unmatchable, mut problems) = (None, 0, Vec::new());
        loop {
            let next;
            (next, artifacts) = self.work(MAX_SOURCE_MAP_BYTES, move || (artifacts.next(), artifacts)).await;
            let Some((name, file)) = next else { break };
            let added = match file {
                Err(MappingError::NotAMapping) => continue,
                Err(error) => Err(error.into()),
                Ok(file) => self.add_source_map(file, release, dist).await,
            };
            match added {
                Ok(Some(file)) => saved = Some(file),
                Ok(None) => unmatchable += 1,
                Err(error) if error.is_retryable() => return Err(error),
                Err(error) => problems.push(format!("{name}: {}", error.detail)),
            }
        }
        if !problems.is_empty() {
            let named = problems[..problems.len().min(MAX_NAMED_PROBLEMS)].join("\n");
            return Err(ApiError::invalid(format_args!(
                "{} of the source maps cannot be used:\n{named}",
                problems.len()
            )));
        }
        if saved.is_none() && unmatchable > 0 {
            let hint = "run `sentry-cli sourcemaps inject` first, or give --release";
            return Err(ApiError::invalid(format_args!(
                "no report could be matched to these source maps; {hint}"
            )));
        }
        Ok(saved)
    }

    /// Stores one source map. Returns `None` if the map has neither a debug id nor a release to be matched by.
    async fn add_source_map(
        &self,
        map: MappingFile,
        release: Option<&ReleaseName>,
        dist: &str,
    ) -> ApiResult<Option<SymbolFile>> {
        let MappingFile { debug_id, url, content, .. } = map;
        let debug_id = debug_id.map(|id| id.to_string()).unwrap_or_default();
        // Bundler plug-ins name each script by its debug id. No frame has such a URL, so the release would never match.
        let release = release.filter(|_| debug_id.is_empty() || !url::file_name(&url).starts_with(&debug_id));
        let of_program = |release: &ReleaseName, program| {
            Some(SymbolRelease {
                program,
                version: release.version.clone(),
                dist: dist.to_owned(),
                url: url.clone(),
            })
        };
        let releases = match release {
            Some(release) => {
                self.programs(release).into_iter().map(|program| of_program(release, program)).collect()
            }
            None => Vec::from_iter((!debug_id.is_empty()).then_some(None)),
        };
        let (content, mut saved) = (Bytes::from(content), None);
        for release in releases {
            let file = SymbolFile {
                file_name: short_name(&url),
                debug_id: debug_id.clone(),
                release,
                ..Default::default()
            };
            saved = Some(self.add(file, content.clone()).await?);
        }
        Ok(saved)
    }

    async fn add(&self, file: SymbolFile, content: Bytes) -> ApiResult<SymbolFile> {
        let blob = self.intake.platform.blobs().put(self.project(), content, BLOB_LIFETIME).await?;
        self.create(SymbolFile { blob: Some(blob), ..file }).await
    }

    pub(super) async fn create(&self, file: SymbolFile) -> ApiResult<SymbolFile> {
        let request = CreateSymbolFileRequest { parent: self.project().to_string(), symbol_file: Some(file) };
        Ok(self.service().create_symbol_file(request).await?.into_inner())
    }
}

fn short_name(path: &str) -> String {
    let name = url::file_name(path);
    name[..name.floor_char_boundary(MAX_FILE_NAME_BYTES)].to_owned()
}
