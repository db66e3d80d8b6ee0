//! Deletes the per-report rows that have expired.

use std::time::Duration;

use inquest_platform::{Key, Result, Txn, blocking};

use crate::Service;
use crate::config::days;
use crate::records::{REPORT_BLOBS, ReportBlobs, TERM_ENTRIES, TermEntry};

/// How long ingest stores an input.
const INPUT_DAYS: u32 = 30;
const SWEEP_INTERVAL: Duration = Duration::from_secs(6 * 3600);
const SWEPT_AT_ONCE: usize = 2000;

/// Deletes the records of expired report blobs, and the term entries that are older than any sample.
pub(crate) async fn sweep_regularly(service: Service) -> Result<()> {
    loop {
        let sample_days = service.config.retention.sample_days;
        sweep(&service, REPORT_BLOBS, sample_days.max(INPUT_DAYS) + 2, |it: &ReportBlobs| it.time).await?;
        sweep(&service, TERM_ENTRIES, sample_days, |it: &TermEntry| it.time).await?;
        tokio::time::sleep(SWEEP_INTERVAL).await;
    }
}

async fn sweep<M: prost::Message + Default + 'static>(
    service: &Service,
    table: &'static str,
    lifetime_days: u32,
    time: fn(&M) -> u64,
) -> Result<()> {
    let (store, oldest) = (service.store.clone(), service.now().saturating_sub(days(lifetime_days)));
    let old = blocking(move || {
        let keys = store
            .scan_table::<M>(table)
            .map(|entry| entry.map(|(key, it)| (time(&it) < oldest).then_some(key)));
        keys.filter_map(Result::transpose).collect::<Result<Vec<_>>>()
    });
    for keys in old.await?.chunks(SWEPT_AT_ONCE).map(<[Key]>::to_vec) {
        let remove = move |_: &Service, txn: &mut Txn| {
            keys.into_iter().for_each(|key| txn.delete(key));
            Result::<()>::Ok(())
        };
        service.write(remove).await?;
    }
    Ok(())
}
