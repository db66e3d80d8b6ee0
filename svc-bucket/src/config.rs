//! The service's settings.

use std::time::Duration;

use inquest_bucket_engine::stats::DAY_SECONDS;
use inquest_platform::Engine;
use tokio::sync::watch;

use crate::NotificationConfig;

#[derive(Debug, Clone)]
pub struct Config {
    /// How many investigations the policy may open for a project within an hour. 0 turns it off.
    pub investigations_per_hour: u32,
    /// The time for generating tests, unless a request names another.
    pub budget: Duration,
    /// The time for all else: queues, builds and verification. With the budget it gives the deadline.
    pub extra_time: Duration,
    /// How many spikes and correlations may be announced for a program within an hour.
    pub alerts_per_hour: u32,
    pub retention: Retention,
    /// What keeps the records. They are moved at the start if they lie in the other engine.
    pub engine: Engine,
    pub clock: Clock,
    /// Where the web console is served, without a last slash.
    pub console_url: Option<String>,
    pub notifications: NotificationConfig,
}

impl Config {
    /// A resource's page in the console, or nothing.
    pub(crate) fn page(&self, name: &str) -> String {
        self.console_url.as_ref().map(|url| format!("{url}/{name}")).unwrap_or_default()
    }
}

/// What bounds the disk.
#[derive(Debug, Clone, Copy)]
pub struct Retention {
    /// For samples, their blobs, and the profiles of machines.
    pub sample_days: u32,
    /// The room for all samples and profiles. When it is full, the oldest go early.
    pub sample_bytes: u64,
    /// The room for each project's dumps and attachments. When it is full, new ones are not kept.
    pub attachment_bytes: u64,
    /// For counts by day.
    pub series_days: u32,
    /// A label that has not come for this long is forgotten.
    pub label_days: u32,
    /// A bucket that has not been hit or changed for this long is removed, as is a finished investigation.
    pub bucket_days: u32,
    /// Beyond this many buckets, those that have been idle longest are removed.
    pub max_buckets: usize,
}

/// The time by which things expire and alerts are judged. A test may move it on.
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
            label_days: 30,
            bucket_days: 90,
            max_buckets: 500_000,
        }
    }
}

impl Clock {
    /// In seconds since 1970.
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
