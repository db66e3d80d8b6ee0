//! `SymbolService`.

use std::{cmp::Reverse, time::Duration};

use inquest_native::Symbols;
use inquest_platform::{
    Caller, Error, Page, Txn, blocking, failed_precondition, ids, invalid_field, not_found,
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
    lacking::MISSING,
    stock::{self, Stock},
};
use crate::{Service, peers, present};

pub(super) const COLLECTION: &str = "symbolFiles";
/// Until it is deleted.
const LIFETIME: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
const MAX_FILES_OF_ID: usize = 8;
const MAX_FILE_NAME_BYTES: usize = 255;

#[tonic::async_trait]
impl SymbolService for Service {
    async fn create_symbol_file(
        &self,
        request: Request<CreateSymbolFileRequest>,
    ) -> Result<Response<SymbolFile>, Status> {
        let (caller, request) = Caller::of(request)?;
        let project = ProjectName::parse(&request.parent)?;
        caller.may(Scope::Write, &project)?;
        let SymbolFile { blob, file_name, .. } = request.symbol_file.unwrap_or_default();
        let blob = blob.ok_or_else(|| invalid_field("symbol_file.blob", "is required"))?;
        if file_name.len() > MAX_FILE_NAME_BYTES {
            return Err(invalid_field("symbol_file.file_name", "is longer than 255 bytes"));
        }

        let content = self.platform.blobs().get(&project, &blob).await?;
        let blob = Blob { size_bytes: content.len() as u64, ..blob };
        let (service, name) = (self.clone(), blob.name.clone());
        let converted =
            blocking(move || service.symbols.get_or_convert(&name, || Symbols::convert(&content))).await;
        let found = converted.map_err(|error| invalid_field("symbol_file.blob", error))?.file().clone();
        let file = SymbolFile {
            name: project.child(COLLECTION, &format!("{}_{}", found.id, ids::derived(&[&blob.name]))),
            blob: Some(blob.clone()),
            file_name,
            debug_id: found.id.to_string(),
            build_id: found.build_id,
            format: found.format.name().into(),
            cpu: found.cpu.into(),
            has_debug_info: found.has_debug_info,
            has_unwind_tables: found.has_unwind_tables,
            create_time: present::time(self.config.clock.now()),
        };
        check_room(Stock::load(&self.store, &project, found.id)?, &file)?;
        self.platform.blobs().extend(&project, &blob, LIFETIME).await?;
        let add = move |_: &Service, txn: &mut Txn| {
            check_room(Stock::load(txn, &project, found.id)?, &file)?;
            peers::tell(txn, &project, Change::AddedSymbols(file.clone()))?;
            Ok(stock::add(txn, &project, file)?)
        };
        self.write(add).await.map(Response::new)
    }

    async fn list_symbol_files(
        &self,
        request: Request<ListSymbolFilesRequest>,
    ) -> Result<Response<ListSymbolFilesResponse>, Status> {
        let (caller, request) = Caller::of(request)?;
        let project = ProjectName::parse(&request.parent)?;
        caller.may(Scope::Read, &project)?;
        let page = Page::new(request.page_size, &request.page_token)?;
        let prefix = match request.id.as_str() {
            "" => Stock::table(&project),
            id => Stock::key(&project, id.parse().map_err(|problem| invalid_field("id", problem))?),
        };
        let store = self.store.clone();
        let (symbol_files, next_page_token) = blocking(move || {
            let files = store.scan::<Stock>(&prefix).flat_map(|entry| match entry {
                Ok((_, stock)) => stock.files.into_iter().map(Ok).collect(),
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
        caller.may(Scope::Write, &project)?;
        let owner = project.clone();
        let remove = move |_: &Service, txn: &mut Txn| {
            let file = stock::remove(txn, &owner, &name)?.ok_or_else(|| not_found("symbol file", &name))?;
            peers::tell(txn, &owner, Change::RemovedSymbols(name))?;
            Ok::<_, Status>(file.blob.unwrap_or_default())
        };
        let blob = self.write(remove).await?;
        self.symbols.remove(&blob.name);
        self.platform.blobs().delete(&project, &blob).await?;
        Ok(Response::new(Empty {}))
    }

    async fn list_missing_symbols(
        &self,
        request: Request<ListMissingSymbolsRequest>,
    ) -> Result<Response<ListMissingSymbolsResponse>, Status> {
        let (caller, request) = Caller::of(request)?;
        let programs = Programs::parse(&request.parent)?;
        caller.may(Scope::Read, programs.project())?;
        let (page, store) = (Page::new(request.page_size, &request.page_token)?, self.store.clone());
        let (missing_symbols, next_page_token) = blocking(move || {
            let mut missing = Vec::new();
            for entry in store.scan_programs::<MissingSymbols>(&programs, MISSING) {
                let (_, entry) = entry?;
                let stock =
                    Stock::load(&store, programs.project(), entry.debug_id.parse().map_err(Error::Corrupt)?)?;
                missing.extend((!stock.files.iter().any(|file| file.has_debug_info)).then_some(entry));
            }
            missing.sort_by_key(|entry| Reverse(entry.report_count));
            Ok::<_, Error>(page.cut(missing))
        })
        .await?;
        Ok(Response::new(ListMissingSymbolsResponse { missing_symbols, next_page_token }))
    }
}

fn check_room(stock: Stock, file: &SymbolFile) -> Result<(), Status> {
    if stock.files.iter().filter(|known| known.name != file.name).count() < MAX_FILES_OF_ID {
        return Ok(());
    }
    let message = format!("{} has {MAX_FILES_OF_ID} symbol files already; delete one", file.debug_id);
    Err(failed_precondition("TOO_MANY_SYMBOL_FILES", message))
}
