//! A project's symbol files and mappings by id, and as a source for the naming of frames.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use inquest_mappings::{Mapping, MappingFormat};
use inquest_native::{Cached, SymbolCache, SymbolId, SymbolSource, Symbols};
use inquest_platform::{Error, Key, Result, Txn, blocking, lock};
use inquest_proto::{
    names::{ProjectName, id_of},
    v1::{Blob, SymbolFile},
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

    pub(super) fn native_blobs(&self) -> impl Iterator<Item = &Blob> {
        self.files.iter().filter(|file| !is_mapping(file)).filter_map(|file| file.blob.as_ref())
    }
}

pub(super) fn is_mapping(file: &SymbolFile) -> bool {
    MappingFormat::from_name(&file.format).is_some()
}

/// Native files of one id add to each other. A mapping is complete, so a later one takes its place.
pub(super) fn replaces(new: &SymbolFile, old: &SymbolFile) -> bool {
    is_mapping(new) && new.format == old.format && new.release == old.release
}

/// Returns the file as it was first added, and the one that it has replaced.
pub(crate) fn add(
    txn: &mut Txn,
    project: &ProjectName,
    file: SymbolFile,
) -> Result<(SymbolFile, Option<SymbolFile>)> {
    let id = file.debug_id.parse().map_err(Error::Invalid)?;
    let mut stock = Stock::load(txn, project, id)?;
    // Also for a file that is known, whose blob may have been lost until now.
    ARRIVALS.enqueue_for_project(txn, project, &id_of(&file.name), &file)?;
    if let Some(known) = stock.files.iter().find(|known| known.name == file.name) {
        return Ok((known.clone(), None));
    }
    let replaced = stock.files.extract_if(.., |old| replaces(&file, old)).next();
    replaced.iter().try_for_each(|old| count_use(txn, project, old, -1))?;
    count_use(txn, project, &file, 1)?;
    stock.files.push(file.clone());
    txn.put(Stock::key(project, id), &stock);
    Ok((file, replaced))
}

/// Returns the file of that name, if there was one.
pub(crate) fn remove(txn: &mut Txn, project: &ProjectName, name: &str) -> Result<Option<SymbolFile>> {
    let Some(id) = id_of(name).split_once('_').and_then(|(id, _)| id.parse().ok()) else { return Ok(None) };
    let mut stock = Stock::load(txn, project, id)?;
    let file = stock.files.extract_if(.., |file| file.name == name).next();
    file.iter().try_for_each(|file| count_use(txn, project, file, -1))?;
    match stock.files.is_empty() {
        true => txn.delete(Stock::key(project, id)),
        false => txn.put(Stock::key(project, id), &stock),
    }
    Ok(file)
}

/// The blob of a file that has been removed, unless another file has it too. One map may serve many releases.
pub(super) fn unused_blob(txn: &Txn, project: &ProjectName, removed: SymbolFile) -> Result<Option<Blob>> {
    let is_unused = txn.get::<i64>(&uses_key(project, &removed))?.is_none();
    Ok(removed.blob.filter(|_| is_unused))
}

fn count_use(txn: &mut Txn, project: &ProjectName, file: &SymbolFile, change: i64) -> Result<()> {
    let key = uses_key(project, file);
    match txn.get::<i64>(&key)?.unwrap_or(0) + change {
        ..=0 => txn.delete(key),
        uses => txn.put(key, &uses),
    }
    Ok(())
}

fn uses_key(project: &ProjectName, file: &SymbolFile) -> Key {
    Key::of_project(project, "symbol-blob-uses")
        .text(&id_of(file.blob.as_ref().map_or("", |blob| &blob.name)))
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
    work: impl FnOnce(&Source) -> T + Send + 'static,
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

pub(super) struct Source {
    service: Service,
    project: ProjectName,
    runtime: Handle,
    /// Or the failure of storage, after which the work must be done again.
    seen: Mutex<Result<Seen>>,
}

impl Source {
    pub(super) fn stock(&self, id: SymbolId) -> Result<Stock> {
        let stock = Stock::load(&self.service.store, &self.project, id)?;
        if let Ok(seen) = &mut *lock(&self.seen) {
            seen.0.entry(id).or_insert_with(|| stock.clone());
        }
        Ok(stock)
    }

    pub(super) fn mapping(&self, blob: &Blob) -> Result<Option<Arc<Mapping>>> {
        self.open(&self.service.symbols.mappings, blob, Mapping::convert)
    }

    /// After a failure the work goes on without the value, and [`with_symbols`] gives the error.
    pub(super) fn or_note_failure<T: Default>(&self, value: Result<T>) -> T {
        value.unwrap_or_else(|error| {
            *lock(&self.seen) = Err(error);
            T::default()
        })
    }

    fn open<T: Cached, E: std::error::Error>(
        &self,
        cache: &SymbolCache<T>,
        blob: &Blob,
        convert: fn(&[u8]) -> Result<T, E>,
    ) -> Result<Option<Arc<T>>> {
        let read = || {
            let content = self.runtime.block_on(self.service.platform.blobs().get(&self.project, blob))?;
            convert(&content).map_err(|error| Error::Corrupt(error.to_string()))
        };
        match cache.get_or_convert(&blob.name, read) {
            // No retry would help, and the report is worth counting without it.
            Err(error @ (Error::BlobMissing(_) | Error::Corrupt(_))) => {
                tracing::warn!(blob = blob.name, %error, "a symbol file is lost; upload it again");
                Ok(None)
            }
            converted => converted.map(Some),
        }
    }
}

impl SymbolSource for Source {
    fn find(&self, id: SymbolId, _: &Module) -> Vec<Arc<Symbols>> {
        let stock = self.or_note_failure(self.stock(id));
        let open = |blob| self.open(&self.service.symbols.native, blob, Symbols::convert).transpose();
        self.or_note_failure(stock.native_blobs().filter_map(open).collect())
    }
}
