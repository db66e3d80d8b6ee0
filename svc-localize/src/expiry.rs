//! Removes sessions and the records of spectra once their blobs have expired.

use std::time::{Duration, SystemTime};

use inquest_platform::{Key, Result, Store, blocking};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::{Session, SpectraSet};
use inquest_proto::{Timestamp, time};

use crate::records::{BLOB_LIFETIME, ORIGINS, SESSIONS, SPECTRA_SETS, UPLOADS, key};

const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);
const SWEEP_BATCH_SIZE: usize = 500;

pub(crate) async fn sweep_periodically(store: Store) -> Result<()> {
    loop {
        sweep(&store, SystemTime::now()).await?;
        tokio::time::sleep(SWEEP_INTERVAL).await;
    }
}

async fn sweep(store: &Store, now: SystemTime) -> Result<()> {
    loop {
        // The transaction starts before the search, so that nothing is labelled or uploaded between the search and the
        // deletion.
        let (reader, mut txn) = (store.clone(), store.begin().await);
        let keys = blocking(move || expired(&reader, now)).await?;
        let is_all = keys.len() < SWEEP_BATCH_SIZE;
        keys.into_iter().for_each(|key| txn.delete(key));
        txn.commit().await?;
        if is_all {
            return Ok(());
        }
    }
}

/// Returns the keys of expired records. A session's age counts from its last change, and a spectra set's from its
/// upload.
fn expired(store: &Store, now: SystemTime) -> Result<Vec<Key>> {
    let is_old =
        |time: Option<Timestamp>| time.and_then(time::system_time).is_some_and(|it| it + BLOB_LIFETIME < now);
    let (mut keys, mut sessions) = (Vec::new(), store.scan_table::<Session>(SESSIONS));
    while keys.len() < SWEEP_BATCH_SIZE
        && let Some((own_key, session)) = sessions.next().transpose()?
    {
        if is_old(session.update_time) {
            let (program, id) = ProgramName::parse_child(&session.name, SESSIONS)?;
            keys.extend([own_key, key(&program, ORIGINS, &id)]);
        }
    }
    let mut sets =
        [SPECTRA_SETS, UPLOADS].into_iter().flat_map(|table| store.scan_table::<SpectraSet>(table));
    while keys.len() < SWEEP_BATCH_SIZE
        && let Some((key, set)) = sets.next().transpose()?
    {
        keys.extend(is_old(set.create_time).then_some(key));
    }
    Ok(keys)
}
