//! Limits what each project may send in a minute or a day. Only stored messages count, and each counts once.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use inquest_platform::{Appended, Rate, RateLimiter, RecentIds, lock};
use inquest_proto::{
    names::ProjectName,
    time,
    v1::{Quota, refusal::Reason},
};

use crate::refusal::Refusal;

const DAY: Duration = Duration::from_secs(24 * 3600);

pub(crate) struct Quotas {
    /// The default for a project that has no upload quota of its own.
    blob_bytes_per_day: u64,
    reports: RateLimiter,
    crash_keys: RateLimiter,
    blobs: RateLimiter,
    /// The ids of stored messages that were charged. A retry of such a message is accepted even if the quota is used
    /// up.
    charged: Mutex<RecentIds>,
}

/// The quota that one message has used.
pub(crate) struct Charge<'a> {
    quotas: &'a Quotas,
    project: &'a ProjectName,
    quota: Quota,
    reports: f64,
    crash_keys: f64,
    blobs: f64,
}

impl Quotas {
    pub(crate) fn new(blob_bytes_per_day: usize) -> Self {
        let (reports, crash_keys, blobs, charged) = Default::default();
        Self { blob_bytes_per_day: blob_bytes_per_day as u64, reports, crash_keys, blobs, charged }
    }

    /// Whether a message with this id has been charged for and stored.
    pub(crate) fn is_charged(&self, id: &str) -> bool {
        lock(&self.charged).contains(id, time::now().seconds as u64)
    }

    pub(crate) fn charge<'a>(&'a self, project: &'a ProjectName, quota: Quota) -> Charge<'a> {
        Charge { quotas: self, project, quota, reports: 0.0, crash_keys: 0.0, blobs: 0.0 }
    }
}

impl Charge<'_> {
    pub(crate) fn add_report(&mut self) -> Result<(), Refusal> {
        let rate = self.quota.reports_per_minute.map(Rate::per_minute);
        self.reports += self.spend(&self.quotas.reports, 1.0, rate, "reports per minute")?;
        Ok(())
    }

    pub(crate) fn add_crash_keys(&mut self, count: usize) -> Result<(), Refusal> {
        let rate = self.quota.labels_per_minute.map(Rate::per_minute);
        self.crash_keys +=
            self.spend(&self.quotas.crash_keys, count as f64, rate, "crash keys (labels) per minute")?;
        Ok(())
    }

    /// Charges for a blob. It counts once for each day of its lifetime, whether or not its report becomes a sample.
    pub(crate) fn add_blob(&mut self, bytes: usize, lifetime: Duration) -> Result<(), Refusal> {
        let own = self.quota.upload_mib_per_day.map(|mib| u64::from(mib) << 20);
        let rate = Rate::per_day(own.unwrap_or(self.quotas.blob_bytes_per_day));
        let cost = bytes as f64 * lifetime.div_duration_f64(DAY);
        let share = "dumps, attachments and long texts per day";
        self.blobs +=
            self.spend(&self.quotas.blobs, cost, Some(rate), share).map_err(Refusal::for_uploads_only)?;
        Ok(())
    }

    /// Refunds the charge for a message that was not queued. `appended` is `None` after a failure.
    ///
    /// A duplicate that is new to this process still pays for its blobs, because they were stored and may be new.
    pub(crate) fn settle(self, id: &str, appended: Option<Appended>) {
        if self.reports + self.crash_keys + self.blobs == 0.0 {
            return;
        }
        if appended != Some(Appended::New) {
            self.quotas.reports.refund(self.project, self.reports);
            self.quotas.crash_keys.refund(self.project, self.crash_keys);
        }
        match appended {
            // A batch of crash keys must not be remembered for longer than the memo of its answers.
            Some(Appended::Duplicate) if self.crash_keys > 0.0 => {}
            Some(_) => lock(&self.quotas.charged).insert(id, time::now().seconds as u64),
            None => self.quotas.blobs.refund(self.project, self.blobs),
        }
    }

    /// Charges `cost` and returns the amount charged, which is zero if there is no quota.
    fn spend(&self, used: &RateLimiter, cost: f64, rate: Option<Rate>, share: &str) -> Result<f64, Refusal> {
        match rate {
            None => Ok(0.0),
            Some(rate) if used.spend(self.project, cost, rate, Instant::now()) => Ok(cost),
            Some(_) => Err(Refusal::new(
                Reason::Quota,
                format_args!("the project has used up its quota of {share}; retry later"),
            )),
        }
    }
}
