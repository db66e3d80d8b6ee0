//! The options that limit how much data the bucket service stores, and for how long.

use clap::value_parser;
use inquest_bucket::Retention;

use super::values;

const MAX_DAYS: i64 = 3650;
const MAX_MIB: u64 = 1 << 30;

#[derive(Clone, clap::Args)]
pub(crate) struct RetentionArgs {
    /// How many days to keep samples, with their dumps and attachments
    #[arg(long, env = "INQUEST_SAMPLE_DAYS", value_name = "N", default_value_t = defaults().sample_days, value_parser = days())]
    sample_days: u32,
    /// The space for the samples of all projects, in MiB. When it is full, the oldest samples are deleted early
    #[arg(long, env = "INQUEST_SAMPLE_MIB", value_name = "N", default_value_t = defaults().sample_mib, value_parser = value_parser!(u64).range(1..=MAX_MIB))]
    sample_mib: u64,
    /// The space for each project's dumps, attachments and long texts, in MiB. When it is full, the oldest are deleted
    /// early
    #[arg(long, env = "INQUEST_ATTACHMENT_MIB", value_name = "N", default_value_t = defaults().attachment_mib, value_parser = value_parser!(u64).range(..=MAX_MIB))]
    attachment_mib: u64,
    /// How many days to keep daily counts. Hourly counts are kept for a week
    #[arg(long, env = "INQUEST_SERIES_DAYS", value_name = "N", default_value_t = defaults().series_days, value_parser = days())]
    series_days: u32,
    /// How many days to remember a crash key after it was last received
    #[arg(long = "label-days", env = "INQUEST_LABEL_DAYS", value_name = "N", default_value_t = defaults().crash_key_days, value_parser = days())]
    crash_key_days: u32,
    /// How many days to keep a bucket after its last hit or change, and a finished investigation. A bucket that someone
    /// has triaged is kept four times as long
    #[arg(long, env = "INQUEST_BUCKET_DAYS", value_name = "N", default_value_t = defaults().bucket_days, value_parser = days())]
    bucket_days: u32,
    /// The maximum number of buckets in all projects. Beyond it, the buckets that have been idle longest are deleted
    #[arg(long, env = "INQUEST_MAX_BUCKETS", value_name = "N", default_value_t = defaults().max_buckets, value_parser = values::count)]
    max_buckets: usize,
}

fn defaults() -> RetentionArgs {
    Retention::default().into()
}

fn days() -> clap::builder::RangedI64ValueParser<u32> {
    value_parser!(u32).range(1..=MAX_DAYS)
}

impl From<Retention> for RetentionArgs {
    fn from(retention: Retention) -> Self {
        let Retention { sample_days, series_days, crash_key_days, bucket_days, max_buckets, .. } = retention;
        let (sample_mib, attachment_mib) = (retention.sample_bytes >> 20, retention.attachment_bytes >> 20);
        Self {
            sample_days,
            sample_mib,
            attachment_mib,
            series_days,
            crash_key_days,
            bucket_days,
            max_buckets,
        }
    }
}

impl From<RetentionArgs> for Retention {
    fn from(settings: RetentionArgs) -> Self {
        let RetentionArgs { sample_days, series_days, crash_key_days, bucket_days, max_buckets, .. } =
            settings;
        let (sample_bytes, attachment_bytes) = (settings.sample_mib << 20, settings.attachment_mib << 20);
        Self {
            sample_days,
            sample_bytes,
            attachment_bytes,
            series_days,
            crash_key_days,
            bucket_days,
            max_buckets,
        }
    }
}
