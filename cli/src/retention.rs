//! The settings that bound the bucket service's disk.

use clap::value_parser;
use inquest_bucket::Retention;

const MAX_DAYS: i64 = 3650;
const MAX_MIB: u64 = 1 << 30;

#[derive(Clone, clap::Args)]
pub(crate) struct RetentionSettings {
    /// How long to keep samples, with their dumps and attachments
    #[arg(long, env = "INQUEST_SAMPLE_DAYS", value_name = "N", default_value_t = defaults().sample_days, value_parser = days())]
    sample_days: u32,
    /// The room for samples; when it is full, the oldest go early
    #[arg(long, env = "INQUEST_SAMPLE_MIB", value_name = "N", default_value_t = defaults().sample_mib, value_parser = value_parser!(u64).range(1..=MAX_MIB))]
    sample_mib: u64,
    /// The room for each project's dumps and attachments; when it is full, new ones are not kept
    #[arg(long, env = "INQUEST_ATTACHMENT_MIB", value_name = "N", default_value_t = defaults().attachment_mib, value_parser = value_parser!(u64).range(..=MAX_MIB))]
    attachment_mib: u64,
    /// How long to keep counts by day
    #[arg(long, env = "INQUEST_SERIES_DAYS", value_name = "N", default_value_t = defaults().series_days, value_parser = days())]
    series_days: u32,
    /// How long to remember a label that no longer comes
    #[arg(long, env = "INQUEST_LABEL_DAYS", value_name = "N", default_value_t = defaults().label_days, value_parser = days())]
    label_days: u32,
    /// How long to keep a bucket that is no longer hit, and a finished investigation
    #[arg(long, env = "INQUEST_BUCKET_DAYS", value_name = "N", default_value_t = defaults().bucket_days, value_parser = days())]
    bucket_days: u32,
    /// Beyond this many buckets, those that have been idle longest are removed
    #[arg(long, env = "INQUEST_MAX_BUCKETS", value_name = "N", default_value_t = defaults().max_buckets, value_parser = crate::input::count)]
    max_buckets: usize,
}

fn defaults() -> RetentionSettings {
    Retention::default().into()
}

fn days() -> clap::builder::RangedI64ValueParser<u32> {
    value_parser!(u32).range(1..=MAX_DAYS)
}

impl From<Retention> for RetentionSettings {
    fn from(retention: Retention) -> Self {
        let Retention { sample_days, series_days, label_days, bucket_days, max_buckets, .. } = retention;
        let (sample_mib, attachment_mib) = (retention.sample_bytes >> 20, retention.attachment_bytes >> 20);
        Self { sample_days, sample_mib, attachment_mib, series_days, label_days, bucket_days, max_buckets }
    }
}

impl From<RetentionSettings> for Retention {
    fn from(settings: RetentionSettings) -> Self {
        let RetentionSettings { sample_days, series_days, label_days, bucket_days, max_buckets, .. } =
            settings;
        let (sample_bytes, attachment_bytes) = (settings.sample_mib << 20, settings.attachment_mib << 20);
        Self {
            sample_days,
            sample_bytes,
            attachment_bytes,
            series_days,
            label_days,
            bucket_days,
            max_buckets,
        }
    }
}
