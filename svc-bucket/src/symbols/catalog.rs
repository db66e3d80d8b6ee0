//! Stores a project's symbol files and mappings by id, and loads them for symbolication.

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

/// One task for each uploaded file. A task can safely restart, because a variant that it has already handled either no
/// longer waits for the id or gets the same trace again.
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

/// Whether `new` replaces `old`. Native files with the same id complement each other, but a mapping is complete on its
/// own.
pub(super) fn replaces(new: &SymbolFile, old: &SymbolFile) -> bool {
    is_mapping(new) && new.format == old.format && new.release == old.release
}

/// Adds a file. Returns the stored file, which is the earlier one for a repeated upload, and the file that it replaced.
pub(crate) fn add(
    txn: &mut Txn,
    project: &ProjectName,
    file: SymbolFile,
) -> Result<(SymbolFile, Option<SymbolFile>)> {
    let id = file.debug_id.parse().map_err(Error::Invalid)?;
    let mut known = SymbolFiles::load(txn, project, id)?;
    // This is also done for a known file, because its blob may have been missing until now.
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

/// Deletes the file with this name, and returns it if it existed.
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

/// The blob of a deleted file, unless another file still uses it. One source map may serve many releases.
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

/// The files that each id had when a symbolication looked it up.
#[derive(Default)]
pub(super) struct FilesRead(BTreeMap<SymbolId, SymbolFiles>);

impl FilesRead {
    /// Returns false if a file has since been added or deleted, so that the symbolication must be repeated.
    pub(super) fn is_current(&self, store: &impl Read, project: &ProjectName) -> Result<bool> {
        self.0.iter().try_fold(true, |all, (id, files_read)| {
            Ok(all && SymbolFiles::load(store, project, *id)? == *files_read)
        })
    }
}

/// Runs `work` on a blocking thread, with access to the project's symbols.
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

/// Loads a project's files for one symbolication, and records which ids it looked up.
pub(super) struct SymbolLoader {
    service: Service,
    project: ProjectName,
    runtime: Handle,
    /// Holds an error after a storage failure, in which case the work must be repeated.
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

    /// Unwraps a value. After an error, the work continues with the default value, and [`with_symbols`] returns the
    /// error.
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
            // Retrying would not help, and the report should be counted even without this file.
            Err(error @ (Error::BlobMissing(_) | Error::Corrupt(_))) => {
                tracing::warn!(blob = blob.name, %error, "a symbol file is missing; upload it again");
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
