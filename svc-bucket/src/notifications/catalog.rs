//! Stores a project's notifications, with their URLs and secrets encrypted.

use inquest_platform::{Key, Result, SecretCipher, Txn};
use inquest_proto::internal::v1::StoredNotification;
use inquest_proto::names::ProjectName;
use inquest_proto::v1::Notification;

use super::records::{NOTIFICATIONS, notification_key, window_key};
use crate::records::Read;

/// The key prefix of a project's notifications.
pub(super) fn table(project: &ProjectName) -> Key {
    Key::of_project(project, NOTIFICATIONS)
}

pub(super) fn find(store: &impl Read, name: &str) -> Result<Option<StoredNotification>> {
    store.read(&notification_key(name)?)
}

pub(crate) fn add(txn: &mut Txn, stored: &StoredNotification) -> Result<()> {
    txn.put(notification_key(&public(stored).name)?, stored);
    Ok(())
}

/// Deletes a notification. The sweep deletes its deliveries later, and until then they are neither sent nor listed.
pub(crate) fn remove(txn: &mut Txn, name: &str) -> Result<()> {
    txn.delete(notification_key(name)?);
    txn.delete(window_key(name)?);
    Ok(())
}

/// The notification without its URL and its secret.
pub(super) fn public(stored: &StoredNotification) -> Notification {
    stored.notification.clone().unwrap_or_default()
}

pub(super) fn seal(cipher: &SecretCipher, mut notification: Notification) -> StoredNotification {
    let [sealed_uri, sealed_secret] = [&mut notification.uri, &mut notification.secret]
        .map(std::mem::take)
        .map(|text| if text.is_empty() { Vec::new() } else { cipher.seal(&notification.name, &text) });
    StoredNotification { notification: Some(notification), sealed_uri, sealed_secret }
}

/// Decrypts a notification's URL and secret. Returns `None` if this installation does not have the key.
pub(super) fn unseal(cipher: &SecretCipher, stored: &StoredNotification) -> Option<Notification> {
    let notification = public(stored);
    let open = |sealed: &[u8]| match sealed {
        [] => Some(String::new()),
        sealed => cipher.open(&notification.name, sealed),
    };
    let (uri, secret) = (open(&stored.sealed_uri)?, open(&stored.sealed_secret)?);
    Some(Notification { uri, secret, ..notification })
}

/// Re-encrypts with the current key whatever was encrypted with an earlier one, for example after the operator has set
/// `--secrets-key`.
pub(super) fn reseal(txn: &mut Txn, cipher: &SecretCipher, project: &ProjectName) -> Result<()> {
    for (key, stored) in txn.scan::<StoredNotification>(&table(project))? {
        let is_current =
            stored.sealed_uri.is_empty() || cipher.is_current(&public(&stored).name, &stored.sealed_uri);
        if let Some(notification) = unseal(cipher, &stored).filter(|_| !is_current) {
            txn.put(key, &seal(cipher, notification));
        }
    }
    Ok(())
}
