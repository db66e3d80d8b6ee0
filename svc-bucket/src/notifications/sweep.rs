//! Deletes old deliveries, and re-encrypts secrets with the current key.

use std::collections::HashMap;
use std::time::Duration;

use inquest_platform::{Error, Key, Result, Store, blocking, newest_first};
use inquest_proto::names::{ProgramName, ProjectName};
use inquest_proto::v1::{Delivery, delivery::State};

use super::records::{ANNOUNCEMENTS, Announcement, DELIVERIES, ISSUES, PENDING, delivery_key};
use super::{Notifier, catalog};
use crate::config::days;
use crate::records::{BUCKETS, Bucket, Stored, parse_bucket_id};

const INTERVAL: Duration = Duration::from_secs(3600);
const KEPT_DAYS: u32 = 7;
/// How many finished deliveries are stored for each notification.
const MAX_KEPT: usize = 1000;

pub(super) async fn run(notifier: Notifier) -> Result<()> {
    let (service, mut is_resealed) = (&notifier.service, notifier.config().secrets_key.is_none());
    let mut clock_changes = service.config.clock.clock_changes();
    loop {
        if !is_resealed {
            match reseal(&notifier).await {
                Ok(()) => is_resealed = true,
                Err(error) => tracing::warn!(%error, "notifications keep their earlier encryption for now"),
            }
        }
        let (store, now) = (service.store.clone(), notifier.now());
        match blocking(move || outdated(&store, now)).await {
            Ok(keys) if keys.is_empty() => {}
            Ok(keys) => {
                let mut txn = service.store.begin().await;
                keys.into_iter().for_each(|key| txn.delete(key));
                txn.commit().await?;
            }
            // Reports must still be counted if corruption has destroyed a record here.
            Err(error @ Error::Corrupt(_)) => tracing::error!(%error, "old deliveries could not be deleted"),
            Err(error) => return Err(error),
        }
        let _ = tokio::time::timeout(INTERVAL, clock_changes.changed()).await;
    }
}

async fn reseal(notifier: &Notifier) -> Result<()> {
    let (cipher, projects) = (notifier.cipher().await?, notifier.service.platform.projects().list().await?);
    let mut txn = notifier.service.store.begin().await;
    for project in projects {
        catalog::reseal(&mut txn, cipher, &ProjectName::parse(&project.name)?)?;
    }
    txn.commit().await
}

/// The keys of old deliveries, of the deliveries of deleted notifications, and of the announcements and issues of
/// deleted buckets.
fn outdated(store: &Store, now: u64) -> Result<Vec<Key>> {
    let (mut keys, mut kept_counts) = (Vec::new(), HashMap::<String, usize>::new());
    let mut deliveries = store.scan_table::<Delivery>(DELIVERIES).collect::<Result<Vec<_>>>()?;
    deliveries.sort_by_key(|(_, delivery)| newest_first(delivery.last_attempt_time));
    for (key, delivery) in deliveries {
        let has_ended = delivery.state() != State::Pending;
        let is_old =
            delivery.last_attempt_time.is_some_and(|time| time.seconds as u64 + days(KEPT_DAYS) < now);
        let kept = kept_counts.entry(delivery.notification.clone()).or_default();
        *kept += usize::from(has_ended);
        if (has_ended && (is_old || *kept > MAX_KEPT))
            || catalog::find(store, &delivery.notification)?.is_none()
        {
            keys.extend([key, delivery_key(PENDING, &delivery.name)?]);
        }
    }
    for entry in store.scan_table::<Announcement>(ANNOUNCEMENTS).chain(store.scan_table(ISSUES)) {
        let (key, note) = entry?;
        let (program, id) = ProgramName::parse_child(&note.bucket, BUCKETS)?;
        if store.get::<()>(&Bucket::key(&program, parse_bucket_id(&id).unwrap_or_default()))?.is_none() {
            keys.push(key);
        }
    }
    Ok(keys)
}
