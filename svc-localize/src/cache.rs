//! The sessions and spectra that stay in memory between calls.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use inquest_localize_engine::Spectra;
use inquest_platform::lock;
use tokio::sync::Mutex;

use crate::live_session::LiveSession;

/// So many sessions can be in memory, and be changed at the same moment.
const SLOTS: usize = 8;

/// A session is always changed at the same desk, one call at a time, so no label overwrites
/// another. The desk keeps its latest session's board, which saves replaying the labels.
#[derive(Default)]
pub(crate) struct SessionCache([Mutex<Option<(String, LiveSession)>>; SLOTS]);

impl SessionCache {
    /// Drops the boards that are in memory.
    pub(crate) async fn clear(&self) {
        for slot in &self.0 {
            *slot.lock().await = None;
        }
    }

    pub(crate) fn slot(&self, session: &str) -> &Mutex<Option<(String, LiveSession)>> {
        let mut hasher = DefaultHasher::new();
        session.hash(&mut hasher);
        &self.0[hasher.finish() as usize % SLOTS]
    }
}

/// The matrix that was used last, by its blob's name. The next call most often wants the same one.
#[derive(Default)]
pub(crate) struct LastSpectra(std::sync::Mutex<Option<(String, Arc<Spectra>)>>);

impl LastSpectra {
    pub(crate) fn clear(&self) {
        *lock(&self.0) = None;
    }

    pub(crate) fn get(&self, blob_name: &str) -> Option<Arc<Spectra>> {
        lock(&self.0).as_ref().filter(|(name, _)| name == blob_name).map(|(_, matrix)| matrix.clone())
    }

    pub(crate) fn set(&self, blob_name: &str, matrix: Arc<Spectra>) {
        *lock(&self.0) = Some((blob_name.to_owned(), matrix));
    }
}
