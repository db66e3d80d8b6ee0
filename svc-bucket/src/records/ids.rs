//! The ids that only the service knows, and the conversions between ids, numbers and text.

use inquest_bucket_engine::{BucketId, VariantId};
use inquest_platform::ids;

/// A hash of a crash key's fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CrashKeyId(pub(crate) u64);

/// The serial number of a stored trace within its program. It stays the same when its variant gets a new id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TraceId(pub(crate) u64);

/// A hash of the commit or the failure that the findings of several variants may share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SharedFindingId(pub(crate) u64);

impl From<CrashKeyId> for u64 {
    fn from(id: CrashKeyId) -> u64 {
        id.0
    }
}

impl From<TraceId> for u64 {
    fn from(id: TraceId) -> u64 {
        id.0
    }
}

impl From<SharedFindingId> for u64 {
    fn from(id: SharedFindingId) -> u64 {
        id.0
    }
}

pub(super) fn from_numbers<I>(numbers: Vec<u64>, id: impl Fn(u64) -> I) -> Vec<I> {
    numbers.into_iter().map(id).collect()
}

pub(super) fn to_numbers(ids: Vec<impl Into<u64>>) -> Vec<u64> {
    ids.into_iter().map(Into::into).collect()
}

pub(crate) fn parse_bucket_id(text: &str) -> Option<BucketId> {
    parse_hex(text).map(BucketId)
}

pub(crate) fn parse_variant_id(text: &str) -> Option<VariantId> {
    parse_hex(text).map(VariantId)
}

/// Parses a number of 16 hex digits.
pub(crate) fn parse_hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok().filter(|_| text.len() == 16)
}

/// A hash that is the same in every release, so that it can be stored.
pub(crate) fn digest(parts: &[&str]) -> u64 {
    parse_hex(&ids::derived(parts)).unwrap_or_default()
}

/// The hash that identifies a build in references to samples and crash keys.
pub(crate) fn build_digest(version: &str, build_id: &str) -> u32 {
    digest(&[version, build_id]) as u32
}
