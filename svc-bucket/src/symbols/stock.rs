//! A project's symbol files by id, as a source for the unwinder.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use inquest_native::{SymbolId, SymbolSource, Symbols};
use inquest_platform::{Error, Key, Result, Txn, blocking, lock};
use inquest_proto::{
    names::{ProjectName, id_of},
    v1::SymbolFile,
};
use inquest_stacktrace::Module;
use tokio::runtime::Handle;

use super::late::ARRIVALS;
use crate::{Service, records::Read};

/// The files of one id.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Stock {
    #[prost(message, repeated, tag = "1")]
    pub(super) files: Vec<SymbolFile>,
}

impl Stock {
    pub(super) fn table(project: &ProjectName) -> Key {
        Key::of_project(project, "symbol-files")
    }

    pub(super) fn key(project: &ProjectName, id: SymbolId) -> Key {
        Self::table(project).text(&id.to_string())
    }

    pub(super) fn load(store: &impl Read, project: &ProjectName, id: SymbolId) -> Result<Self> {
        Ok(store.read(&Self::key(project, id))?.unwrap_or_default())
    }

    pub(super) fn blobs(&self) -> impl Iterator<Item = &inquest_proto::v1::Blob> {
        self.files.iter().filter_map(|file| file.blob.as_ref())
    }
}

/// Returns the file as it was first added.
pub(crate) fn add(txn: &mut Txn, project: &ProjectName, file: SymbolFile) -> Result<SymbolFile> {
    let id = file.debug_id.parse().map_err(Error::Invalid)?;
    let mut stock = Stock::load(txn, project, id)?;
    // Also for a file that is known, whose blob may have been lost until now.
    ARRIVALS.enqueue_for_project(txn, project, &file.debug_id, &file)?;
    if let Some(known) = stock.files.iter().find(|known| known.name == file.name) {
        return Ok(known.clone());
    }
    stock.files.push(file.clone());
    txn.put(Stock::key(project, id), &stock);
    Ok(file)
}

/// Returns the file of that name, if there was one.
pub(crate) fn remove(txn: &mut Txn, project: &ProjectName, name: &str) -> Result<Option<SymbolFile>> {
    let Some(id) = id_of(name).split_once('_').and_then(|(id, _)| id.parse().ok()) else { return Ok(None) };
    let mut stock = Stock::load(txn, project, id)?;
    let file = stock.files.extract_if(.., |file| file.name == name).next();
    match stock.files.is_empty() {
        true => txn.delete(Stock::key(project, id)),
        false => txn.put(Stock::key(project, id), &stock),
    }
    Ok(file)
}

/// What a piece of work has been told of the stock.
#[derive(Default)]
pub(super) struct Seen(BTreeMap<SymbolId, Stock>);

impl Seen {
    /// False if a file has come or gone since, which the work's result would miss.
    pub(super) fn is_current(&self, store: &impl Read, project: &ProjectName) -> Result<bool> {
        self.0.iter().try_fold(true, |all, (id, seen)| Ok(all && Stock::load(store, project, *id)? == *seen))
    }
}

/// Runs `work` off the async threads, with the project's symbols.
pub(super) async fn with_symbols<T: Send + 'static>(
    service: &Service,
    project: &ProjectName,
    work: impl FnOnce(&dyn SymbolSource) -> T + Send + 'static,
) -> Result<(T, Seen)> {
    let (service, project) = (service.clone(), project.clone());
    let source =
        Source { service, project, runtime: Handle::current(), seen: Mutex::new(Ok(Seen::default())) };
    blocking(move || {
        let value = work(&source);
        Ok((value, std::mem::replace(&mut *lock(&source.seen), Ok(Seen::default()))?))
    })
    .await
}

struct Source {
    service: Service,
    project: ProjectName,
    runtime: Handle,
    /// Or the failure of storage, after which the work must be done again.
    seen: Mutex<Result<Seen>>,
}

impl Source {
    fn load(&self, id: SymbolId) -> Result<Vec<Arc<Symbols>>> {
        let stock = Stock::load(&self.service.store, &self.project, id)?;
        let mut found = Vec::new();
        for blob in stock.blobs() {
            let convert = || {
                let content =
                    self.runtime.block_on(self.service.platform.blobs().get(&self.project, blob))?;
                Symbols::convert(&content).map_err(|error| Error::Corrupt(error.to_string()))
            };
            match self.service.symbols.get_or_convert(&blob.name, convert) {
                Ok(symbols) => found.push(symbols),
                // No retry would help, and the report is worth counting without it.
                Err(error @ (Error::BlobMissing(_) | Error::Corrupt(_))) => {
                    tracing::warn!(%id, %error, "a symbol file is lost; upload it again");
                }
                Err(error) => return Err(error),
            }
        }
        if let Ok(seen) = &mut *lock(&self.seen) {
            seen.0.insert(id, stock);
        }
        Ok(found)
    }
}

impl SymbolSource for Source {
    fn find(&self, id: SymbolId, _: &Module) -> Vec<Arc<Symbols>> {
        self.load(id).unwrap_or_else(|error| {
            *lock(&self.seen) = Err(error);
            Vec::new()
        })
    }
}
