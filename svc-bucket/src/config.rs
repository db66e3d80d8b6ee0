//! The service's settings.

use std::time::Duration;

use inquest_bucket_engine::stats::DAY_SECONDS;
use inquest_platform::Engine;
use tokio::sync::watch;

use crate::NotificationConfig;

#[derive(Debug, Clone)]
pub struct Config {
    /// How many investigations may open automatically in a project each hour. 0 turns that off.
    pub investigations_per_hour: u32,
    /// The time for generating tests, unless a request sets its own.
    pub budget: Duration,
    /// The time for everything else: queues, builds and verification. An investigation's deadline is this plus the
    /// budget.
    pub extra_time: Duration,
    /// How many spikes and correlations may be announced for a program within an hour.
    pub alerts_per_hour: u32,
    pub retention: Retention,
    /// The storage engine. If the records are in the other engine, they are migrated at start-up.
    pub engine: Engine,
    pub clock: Clock,
    /// The URL of the web console, without a trailing slash.
    pub console_url: Option<String>,
    pub notifications: NotificationConfig,
}

impl Config {
    /// The URL of a resource's page in the console, or an empty string if there is no console.
    pub(crate) fn page(&self, name: &str) -> String {
        self.console_url.as_ref().map(|url| format!("{url}/{name}")).unwrap_or_default()
    }
}

/// The limits on what the service stores.
#[derive(Debug, Clone, Copy)]
pub struct Retention {
    /// How long samples, their blobs and machine profiles are stored.
    pub sample_days: u32,
    /// The disk space for all samples and profiles. When it is full, the oldest are deleted early.
    pub sample_bytes: u64,
    /// The disk space for each project's dumps and attachments. When it is full, the oldest are deleted early.
    pub attachment_bytes: u64,
    /// How long daily counts are stored.
    pub series_days: u32,
    /// A crash key that has not been received for this long is forgotten.
    pub crash_key_days: u32,
    /// A bucket that has not been hit or changed for this long is deleted, and so is a finished investigation.
    pub bucket_days: u32,
    /// Beyond this many buckets, the ones that have been idle longest are deleted.
    pub max_buckets: usize,
}

/// The clock for expiry and alerts. Tests can advance it.
#[derive(Debug, Clone, Default)]
pub struct Clock {
    lead_seconds: watch::Sender<u64>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            investigations_per_hour: 20,
            budget: Duration::from_secs(60),
            extra_time: Duration::from_secs(2 * 3600),
            alerts_per_hour: 10,
            retention: Retention::default(),
            engine: Engine::Fjall,
            clock: Clock::default(),
            console_url: None,
            notifications: NotificationConfig::default(),
        }
    }
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            sample_days: 30,
            sample_bytes: 4 << 30,
            attachment_bytes: 8 << 30,
            series_days: 90,
            crash_key_days: 30,
            bucket_days: 90,
            max_buckets: 500_000,
        }
    }
}

impl Clock {
    /// The time in seconds since 1970.
    pub fn now(&self) -> u64 {
        inquest_proto::time::now().seconds as u64 + *self.lead_seconds.borrow()
    }

    pub fn advance(&self, by: Duration) {
        self.lead_seconds.send_modify(|lead| *lead += by.as_secs());
    }

    pub(crate) fn clock_changes(&self) -> watch::Receiver<u64> {
        self.lead_seconds.subscribe()
    }
}

pub(crate) fn days(count: u32) -> u64 {
    u64::from(count) * DAY_SECONDS
}
