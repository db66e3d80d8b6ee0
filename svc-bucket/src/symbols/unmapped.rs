//! The traces that wait for a source map or a ProGuard mapping.
//!
//! Reports of several builds may share a variant, but a mapping fits only the positions of its own build. So a variant
//! stores one trace for each of its latest builds, in addition to the trace that it is shown with.

use inquest_mappings::{MappingFormat, Need};
use inquest_platform::{Error, Result};
use inquest_proto::v1::{SymbolRelease, Trace};
use prost::Message;

use super::mappings;
use crate::records::ReportIdentity;

/// How many ids a variant waits for. These are the first ones that its reports were missing.
pub(super) const MAX_IDS: usize = 32;
const MAX_BUILDS: usize = 8;
/// The total size of a variant's traces. One trace is always stored, whatever its size.
const MAX_BYTES: usize = 128 << 10;
/// When more builds are in use than there is room for, a trace is replaced at most this often.
const REPLACEMENT_SECONDS: u64 = 600;

#[derive(Clone, PartialEq, Message)]
pub(super) struct UnmappedTrace {
    /// The ids under which the trace's mappings may be uploaded.
    #[prost(string, repeated, tag = "1")]
    pub(super) ids: Vec<String>,
    #[prost(message, required, tag = "2")]
    pub(super) release: SymbolRelease,
    /// The trace stays encoded, because every report of the variant reads this record.
    #[prost(bytes = "vec", tag = "3")]
    trace: Vec<u8>,
    #[prost(message, required, tag = "4")]
    pub(super) source: ReportIdentity,
    /// When the trace was stored, in seconds since 1970.
    #[prost(uint64, tag = "5")]
    time: u64,
}

/// Whether to wait for a mapping. Nearly every JVM trace could have one, so such a trace waits only if it is evidently
/// obfuscated.
pub(super) fn is_awaited(need: &Need) -> bool {
    need.is_evident || need.format == MappingFormat::SourceMap
}

pub(super) fn awaited_ids(unmet: &[Need], release: &SymbolRelease) -> Vec<String> {
    let awaited = unmet.iter().filter(|need| is_awaited(need));
    awaited.flat_map(|need| mappings::ids(need, release)).take(MAX_IDS).map(|id| id.to_string()).collect()
}

/// Whether a report with these ids is from a build that is not stored yet, and may be stored now.
pub(super) fn has_room(kept: &[UnmappedTrace], ids: &[String], release: &SymbolRelease, now: u64) -> bool {
    let is_known = kept.iter().any(|it| it.release == *release && it.ids.first() == ids.first());
    let is_full = kept.len() >= MAX_BUILDS || bytes(kept) > MAX_BYTES / 2;
    let is_too_soon = is_full && kept.last().is_some_and(|latest| latest.time + REPLACEMENT_SECONDS > now);
    !(ids.is_empty() || is_known || is_too_soon)
}

/// Adds a trace, and drops the oldest ones if there is no room.
pub(super) fn keep(kept: &mut Vec<UnmappedTrace>, new: UnmappedTrace) {
    kept.retain(|old| (&old.release, &old.ids) != (&new.release, &new.ids));
    kept.push(new);
    while kept.len() > MAX_BUILDS || (kept.len() > 1 && bytes(kept) > MAX_BYTES) {
        kept.remove(0);
    }
}

fn bytes(kept: &[UnmappedTrace]) -> usize {
    kept.iter().map(|it| it.trace.len()).sum()
}

impl UnmappedTrace {
    /// `trace` must already be stripped by `Trace::without_data`.
    pub(super) fn new(
        ids: Vec<String>,
        release: SymbolRelease,
        trace: &Trace,
        source: ReportIdentity,
        time: u64,
    ) -> Self {
        Self { ids, release, trace: trace.encode_to_vec(), source, time }
    }

    pub(super) fn trace(&self) -> Result<Trace> {
        Trace::decode(&*self.trace).map_err(|error| Error::Corrupt(error.to_string()))
    }
}
