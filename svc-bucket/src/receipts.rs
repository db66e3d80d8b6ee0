//! Notes whose report each blob came with. Most reports are not kept as samples, and without a receipt an erasure
//! could not find their dumps and attachments, which stay for up to 30 days.

use std::time::Duration;

use inquest_platform::{Key, Result, Txn, blocking};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::{Blob, Sample, attachment::Data};

use crate::Service;
use crate::config::days;
use crate::records::Source;
use crate::search::{TERM_ENTRIES, TermEntry};

pub(crate) const REPORT_BLOBS: &str = "receipts";
/// How long ingest stores an input.
const INPUT_DAYS: u32 = 30;
const SWEEP_INTERVAL: Duration = Duration::from_secs(6 * 3600);
const SWEPT_AT_ONCE: usize = 2000;

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct ReportBlobs {
    #[prost(message, required, tag = "1")]
    pub(crate) source: Source,
    #[prost(fixed64, tag = "2")]
    pub(crate) variant: u64,
    #[prost(message, repeated, tag = "3")]
    pub(crate) blobs: Vec<Blob>,
    /// When the report was counted.
    #[prost(uint64, tag = "4")]
    time: u64,
}

impl ReportBlobs {
    /// `None` for a report without blobs.
    pub(crate) fn of(sample: &Sample, variant: u64, time: u64) -> Option<Self> {
        let report = sample.report.as_ref()?;
        let attached = report.attachments.iter().filter_map(|attachment| match &attachment.data {
            Some(Data::Blob(blob)) => Some(blob),
            _ => None,
        });
        let blobs: Vec<_> = attached.chain(report.dump_blob()).chain(&sample.full_text).cloned().collect();
        (!blobs.is_empty()).then(|| Self { source: Source::of(sample), variant, blobs, time })
    }

    pub(crate) fn key(&self, program: &ProgramName) -> Key {
        Key::new(program, REPORT_BLOBS).text(&self.source.report_id)
    }
}

/// Removes the receipts whose blobs have expired, and the sightings that are as old as the oldest samples.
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
    let (store, oldest) =
        (service.store.clone(), service.config.clock.now().saturating_sub(days(lifetime_days)));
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
