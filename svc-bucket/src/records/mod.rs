//! What the service stores, and under which keys. Times are in seconds since 1970.
//!
//! Ids are plain numbers in protobuf records. Those fields are private to this module, and the rest of the service sees
//! only typed ids.

mod bucket;
mod counts;
mod crash_key;
mod finding;
mod grouping;
mod ids;
mod investigation;
mod keys;
mod program;
mod references;
mod report_blobs;
mod report_identity;
mod stored;
mod term;
#[cfg(test)]
mod tests;
mod usage;
mod variant;

pub(crate) use bucket::{Bucket, BucketRecord, Inherited};
pub(crate) use counts::Counts;
pub(crate) use crash_key::CrashKey;
pub(crate) use finding::{Finding, SharedFinding};
pub(crate) use grouping::{Alias, Grouping};
pub(crate) use ids::{
    CrashKeyId, SharedFindingId, TraceId, build_digest, digest, parse_bucket_id, parse_hex, parse_variant_id,
};
pub(crate) use investigation::InvestigationEntry;
pub(crate) use keys::*;
pub(crate) use program::Program;
pub(crate) use references::{CrashKeyRef, InputRef, SampleRef};
pub(crate) use report_blobs::{REPORT_BLOBS, ReportBlobs, blobs_of};
pub(crate) use report_identity::ReportIdentity;
pub(crate) use stored::{Read, Stored, missing_row, pack};
pub(crate) use term::{TERM_ENTRIES, TermEntry, report_term, user_term};
pub(crate) use usage::Usage;
pub(crate) use variant::{Title, Variant};
