//! The state that the service's handlers and tasks share.

use std::sync::Arc;

use inquest_platform::{CancellationToken, Platform, SecretCipher, Store};

use crate::alerts::WebhookSender;
use crate::repositories::Repositories;

#[derive(Clone)]
pub(crate) struct Service {
    pub(crate) platform: Platform,
    pub(crate) store: Store,
    pub(crate) repositories: Repositories,
    pub(crate) webhook_sender: WebhookSender,
    pub(crate) history: usize,
    pub(crate) secrets_key: Option<String>,
    pub(crate) cipher: Arc<tokio::sync::OnceCell<SecretCipher>>,
    /// Limits the number of fix checks that run at once.
    pub(crate) fix_checks: Arc<tokio::sync::Semaphore>,
    /// Fires once the secrets of the stored programs are sealed and the owners of their repositories are recorded.
    pub(crate) ready: CancellationToken,
}
