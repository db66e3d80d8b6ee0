//! The state that the notification API and the senders share.

use std::sync::Arc;

use inquest_platform::{Result, SecretCipher};
use tokio::sync::{Mutex, OnceCell};

use super::NotificationConfig;
use crate::Service;

#[derive(Clone)]
pub(super) struct Notifier {
    pub(super) service: Service,
    cipher: Arc<OnceCell<SecretCipher>>,
    /// These locks stop two notifications with the same repository from each opening an issue for one bucket.
    pub(super) issue_locks: Arc<[Mutex<()>; 32]>,
}

impl Notifier {
    pub(super) fn new(service: Service) -> Self {
        Self { service, cipher: Arc::default(), issue_locks: Arc::default() }
    }

    pub(super) fn config(&self) -> &NotificationConfig {
        &self.service.config.notifications
    }

    pub(super) fn now(&self) -> u64 {
        self.service.now()
    }

    pub(super) async fn cipher(&self) -> Result<&SecretCipher> {
        let load =
            || SecretCipher::load(self.service.platform.registry(), self.config().secrets_key.as_deref());
        self.cipher.get_or_try_init(load).await
    }
}
