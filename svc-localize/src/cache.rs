//! The sessions and spectra that stay in memory between calls.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use inquest_localize_engine::Spectra;
use inquest_platform::lock;
use tokio::sync::Mutex;

use crate::live_session::LiveSession;

/// How many sessions can be cached, and be edited at the same time.
const SLOTS: usize = 8;

/// Caches live sessions, which saves replaying their labels. A session always maps to the same slot, whose lock
/// serialises edits so that no label overwrites another.
#[derive(Default)]
pub(crate) struct SessionCache([Mutex<Option<(String, LiveSession)>>; SLOTS]);

impl SessionCache {
    /// Drops all cached sessions.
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

/// Caches the most recently used matrix by its blob's name. The next call usually needs the same matrix.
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
