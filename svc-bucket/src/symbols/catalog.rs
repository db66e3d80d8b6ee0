//! A project's symbol files and mappings by id, and as a source for the naming of frames.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use inquest_mappings::{Mapping, MappingFormat};
use inquest_native::{Cached, SymbolCache, SymbolId, SymbolSource, Symbols};
use inquest_platform::{Error, Key, Result, TaskQueue, Txn, blocking, lock};
use inquest_proto::{
    names::{ProjectName, id_of},
    v1::{Blob, SymbolFile},
};
use inquest_stacktrace::Module;
use tokio::runtime::Handle;

use crate::{Service, records::Read};

pub(super) const COLLECTION: &str = "symbolFiles";

/// One task for each file. It can be done again from the start, since a variant that is done lacks the id no
/// longer, or gets the same trace.
pub(super) static ARRIVALS: TaskQueue<SymbolFile> = TaskQueue::new("late-symbols");

/// The files of one id.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct SymbolFiles {
    #[prost(message, repeated, tag = "1")]
    pub(super) files: Vec<SymbolFile>,
}

impl SymbolFiles {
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
    let mut known = SymbolFiles::load(txn, project, id)?;
    // Also for a file that is known, whose blob may have been lost until now.
    ARRIVALS.enqueue_for_project(txn, project, &id_of(&file.name), &file)?;
    if let Some(same) = known.files.iter().find(|it| it.name == file.name) {
        return Ok((same.clone(), None));
    }
    let replaced = known.files.extract_if(.., |old| replaces(&file, old)).next();
    replaced.iter().try_for_each(|old| count_use(txn, project, old, -1))?;
    count_use(txn, project, &file, 1)?;
    known.files.push(file.clone());
    txn.put(SymbolFiles::key(project, id), &known);
    Ok((file, replaced))
}

/// Returns the file of that name, if there was one.
pub(crate) fn remove(txn: &mut Txn, project: &ProjectName, name: &str) -> Result<Option<SymbolFile>> {
    let Some(id) = id_of(name).split_once('_').and_then(|(id, _)| id.parse().ok()) else { return Ok(None) };
    let mut known = SymbolFiles::load(txn, project, id)?;
    let file = known.files.extract_if(.., |file| file.name == name).next();
    file.iter().try_for_each(|file| count_use(txn, project, file, -1))?;
    match known.files.is_empty() {
        true => txn.delete(SymbolFiles::key(project, id)),
        false => txn.put(SymbolFiles::key(project, id), &known),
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
pub(super) struct FilesRead(BTreeMap<SymbolId, SymbolFiles>);

impl FilesRead {
    /// False if a file has come or gone since, which the work's result would miss.
    pub(super) fn is_current(&self, store: &impl Read, project: &ProjectName) -> Result<bool> {
        self.0.iter().try_fold(true, |all, (id, files_read)| {
            Ok(all && SymbolFiles::load(store, project, *id)? == *files_read)
        })
    }
}

/// Runs `work` off the async threads, with the project's symbols.
pub(super) async fn with_symbols<T: Send + 'static>(
    service: &Service,
    project: &ProjectName,
    work: impl FnOnce(&SymbolLoader) -> T + Send + 'static,
) -> Result<(T, FilesRead)> {
    let (service, project) = (service.clone(), project.clone());
    let loader = SymbolLoader {
        service,
        project,
        runtime: Handle::current(),
        files_read: Mutex::new(Ok(FilesRead::default())),
    };
    blocking(move || {
        let value = work(&loader);
        Ok((value, std::mem::replace(&mut *lock(&loader.files_read), Ok(FilesRead::default()))?))
    })
    .await
}

pub(super) struct SymbolLoader {
    service: Service,
    project: ProjectName,
    runtime: Handle,
    /// Or the failure of storage, after which the work must be done again.
    files_read: Mutex<Result<FilesRead>>,
}

impl SymbolLoader {
    pub(super) fn files_of(&self, id: SymbolId) -> Result<SymbolFiles> {
        let known = SymbolFiles::load(&self.service.store, &self.project, id)?;
        if let Ok(files_read) = &mut *lock(&self.files_read) {
            files_read.0.entry(id).or_insert_with(|| known.clone());
        }
        Ok(known)
    }

    pub(super) fn mapping(&self, blob: &Blob) -> Result<Option<Arc<Mapping>>> {
        self.open(&self.service.symbols.mappings, blob, Mapping::convert)
    }

    /// After a failure the work goes on without the value, and [`with_symbols`] gives the error.
    pub(super) fn or_record_failure<T: Default>(&self, value: Result<T>) -> T {
        value.unwrap_or_else(|error| {
            *lock(&self.files_read) = Err(error);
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

impl SymbolSource for SymbolLoader {
    fn find(&self, id: SymbolId, _: &Module) -> Vec<Arc<Symbols>> {
        let known = self.or_record_failure(self.files_of(id));
        let open = |blob| self.open(&self.service.symbols.native, blob, Symbols::convert).transpose();
        self.or_record_failure(known.native_blobs().filter_map(open).collect())
    }
}
