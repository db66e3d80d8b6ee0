//! Implements `SymbolService`.

use std::{cmp::Reverse, time::Duration};

use inquest_mappings::{MappingFormat, Need};
use inquest_native::SymbolId;
use inquest_platform::{
    Caller, Error, Page, Store, Txn, blocking, failed_precondition, invalid_field, not_found,
};
use inquest_proto::{
    Empty,
    internal::v1::project_change::Change,
    names::{Programs, ProjectName},
    v1::{
        Blob, CreateSymbolFileRequest, DeleteSymbolFileRequest, ListMissingSymbolsRequest,
        ListMissingSymbolsResponse, ListSymbolFilesRequest, ListSymbolFilesResponse, MissingSymbols,
        SymbolFile, symbol_service_server::SymbolService, token::Scope,
    },
};
use tonic::{Request, Response, Status};

use super::{
    catalog::{self, COLLECTION, SymbolFiles},
    mappings,
    missing::MISSING,
    upload,
};
use crate::{Service, peers, records::Read};

/// In effect, a symbol file is stored until someone deletes it.
const LIFETIME: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
const MAX_FILES_OF_ID: usize = 8;
/// A release's id is shared by all scripts with the same file name, such as `page.js`, across programs and dists.
const MAX_FILES_OF_RELEASE_ID: usize = 2000;
const MAX_FILE_NAME_BYTES: usize = 255;

#[tonic::async_trait]
impl SymbolService for Service {
    async fn create_symbol_file(
        &self,
        request: Request<CreateSymbolFileRequest>,
    ) -> Result<Response<SymbolFile>, Status> {
        let (caller, request) = Caller::of(request)?;
        let project = ProjectName::parse(&request.parent)?;
        caller.authorize(Scope::Write, &project)?;
        let given = request.symbol_file.unwrap_or_default();
        let blob = given.blob.clone().ok_or_else(|| invalid_field("symbol_file.blob", "is required"))?;
        if given.file_name.len() > MAX_FILE_NAME_BYTES {
            return Err(invalid_field("symbol_file.file_name", "is longer than 255 bytes"));
        }

        let content = self.platform.blobs().get(&project, &blob).await?;
        let blob = Blob { size_bytes: content.len() as u64, ..blob };
        let (service, owner, described) = (self.clone(), project.clone(), blob.clone());
        let files = blocking(move || upload::describe(&service, &owner, given, described, &content)).await?;
        files.iter().try_for_each(|file| check_room(&self.store, &project, file))?;

        let _guard = self.symbols.changing.lock().await;
        self.platform.blobs().extend(&project, &blob, LIFETIME).await?;
        let owner = project.clone();
        let add = move |_: &Service, txn: &mut Txn| {
            let (mut added, mut unused) = (Vec::new(), Vec::new());
            for file in files {
                check_room(txn, &owner, &file)?;
                peers::publish(txn, &owner, Change::AddedSymbols(file.clone()))?;
                let (file, replaced) = catalog::add(txn, &owner, file)?;
                added.push(file);
                unused.extend(
                    replaced.map(|old| catalog::unused_blob(txn, &owner, old)).transpose()?.flatten(),
                );
            }
            Ok::<_, Status>((added.swap_remove(0), unused))
        };
        let (file, unused) = self.write(add).await?;
        self.delete_blobs(&project, unused).await?;
        Ok(Response::new(file))
    }

    async fn list_symbol_files(
        &self,
        request: Request<ListSymbolFilesRequest>,
    ) -> Result<Response<ListSymbolFilesResponse>, Status> {
        let (caller, request) = Caller::of(request)?;
        let project = ProjectName::parse(&request.parent)?;
        caller.authorize(Scope::Read, &project)?;
        let page = Page::new(request.page_size, &request.page_token)?;
        let prefix = match request.id.as_str() {
            "" => SymbolFiles::table(&project),
            text => {
                let id = text.parse().map_err(|problem| invalid_field("id", problem))?;
                // Without its hyphens, a UUID looks like an ELF build id, which has a different byte order.
                let is_known = !SymbolFiles::load(&self.store, &project, id)?.files.is_empty();
                SymbolFiles::key(&project, SymbolId::of_uuid(text).filter(|_| !is_known).unwrap_or(id))
            }
        };
        let (store, version) = (self.store.clone(), request.version);
        let is_wanted = move |file: &SymbolFile| {
            version.is_empty() || file.release.as_ref().is_some_and(|it| it.version == version)
        };
        let (symbol_files, next_page_token) = blocking(move || {
            let files = store.scan::<SymbolFiles>(&prefix).flat_map(|entry| match entry {
                Ok((_, known)) => known.files.into_iter().filter(&is_wanted).map(Ok).collect(),
                Err(error) => vec![Err(error)],
            });
            page.cut_with(files, |file| file)
        })
        .await?;
        Ok(Response::new(ListSymbolFilesResponse { symbol_files, next_page_token }))
    }

    async fn delete_symbol_file(
        &self,
        request: Request<DeleteSymbolFileRequest>,
    ) -> Result<Response<Empty>, Status> {
        let (caller, DeleteSymbolFileRequest { name }) = Caller::of(request)?;
        let (project, _) = ProjectName::parse_child(&name, COLLECTION)?;
        caller.authorize(Scope::Write, &project)?;
        let owner = project.clone();
        let remove = move |_: &Service, txn: &mut Txn| {
            let file = catalog::remove(txn, &owner, &name)?.ok_or_else(|| not_found("symbol file", &name))?;
            peers::publish(txn, &owner, Change::RemovedSymbols(name))?;
            Ok::<_, Status>(catalog::unused_blob(txn, &owner, file)?)
        };
        let _guard = self.symbols.changing.lock().await;
        self.delete_blobs(&project, self.write(remove).await?).await?;
        Ok(Response::new(Empty {}))
    }

    async fn list_missing_symbols(
        &self,
        request: Request<ListMissingSymbolsRequest>,
    ) -> Result<Response<ListMissingSymbolsResponse>, Status> {
        let (caller, request) = Caller::of(request)?;
        let programs = Programs::parse(&request.parent)?;
        caller.authorize(Scope::Read, programs.project())?;
        let (page, store) = (Page::new(request.page_size, &request.page_token)?, self.store.clone());
        let (missing_symbols, next_page_token) = blocking(move || {
            let mut missing = Vec::new();
            for entry in store.scan_programs::<MissingSymbols>(&programs, MISSING) {
                let (_, entry) = entry?;
                missing.extend((!is_uploaded(&store, programs.project(), &entry)?).then_some(entry));
            }
            missing.sort_by_key(|entry| Reverse(entry.report_count));
            Ok::<_, Error>(page.cut(missing))
        })
        .await?;
        Ok(Response::new(ListMissingSymbolsResponse { missing_symbols, next_page_token }))
    }
}

impl Service {
    async fn delete_blobs(
        &self,
        project: &ProjectName,
        blobs: impl IntoIterator<Item = Blob>,
    ) -> Result<(), Error> {
        for blob in blobs.into_iter().collect::<Vec<_>>() {
            self.symbols.native.remove(&blob.name);
            self.symbols.mappings.remove(&blob.name);
            self.platform.blobs().delete(project, &blob).await?;
        }
        Ok(())
    }
}

fn is_uploaded(store: &Store, project: &ProjectName, missing: &MissingSymbols) -> Result<bool, Error> {
    let known = |id| SymbolFiles::load(store, project, id);
    let Some(format) = MappingFormat::from_name(&missing.format) else {
        let known = known(missing.debug_id.parse().map_err(Error::Corrupt)?)?;
        return Ok(known.files.iter().any(|file| file.has_debug_info));
    };
    let release = missing.release.clone().unwrap_or_default();
    let debug_id = SymbolId::of_uuid(&missing.debug_id);
    let need = Need { format, debug_id, script: release.url.clone(), is_evident: true };
    Ok(!mappings::files(&need, &release, known)?.is_empty())
}

fn check_room(store: &impl Read, project: &ProjectName, file: &SymbolFile) -> Result<(), Status> {
    let known = SymbolFiles::load(store, project, file.debug_id.parse().map_err(Error::Invalid)?)?;
    let limit = if file.release.is_some() { MAX_FILES_OF_RELEASE_ID } else { MAX_FILES_OF_ID };
    if known.files.iter().filter(|old| old.name != file.name && !catalog::replaces(file, old)).count() < limit
    {
        return Ok(());
    }
    let message = format!("{} has {limit} symbol files already; delete one", file.debug_id);
    Err(failed_precondition("TOO_MANY_SYMBOL_FILES", message))
}
