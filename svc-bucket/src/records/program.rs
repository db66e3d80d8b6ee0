//! What is counted for a whole program: the background against which its buckets are judged.

use inquest_bucket_engine::stats::{BASELINE_SIZE, Panel, Releases, Tally};
use inquest_platform::Result;

use super::stored::{attach, pack, unpack};
use super::{Stored, TraceId};

#[derive(Default)]
pub(crate) struct Program {
    pub(crate) record: ProgramRecord,
    pub(crate) tally: Tally,
    pub(crate) baseline: Panel<BASELINE_SIZE>,
    pub(crate) releases: Releases,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct ProgramRecord {
    /// Its resource name.
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    /// The number of its latest stored trace.
    #[prost(uint64, tag = "2")]
    last_trace: u64,
    /// Hits of labels that were not known.
    #[prost(uint64, tag = "3")]
    pub(crate) unattributed: u64,
    /// When its present hour of alerts ends, and how many were due in it.
    #[prost(uint64, tag = "4")]
    pub(crate) alerts_end_time: u64,
    #[prost(uint32, tag = "5")]
    pub(crate) alerts: u32,
    #[prost(bytes = "vec", tag = "6")]
    packed: Vec<u8>,
    /// When its first hit arrived. The time that a hit gives may come from a wrong clock.
    #[prost(uint64, optional, tag = "7")]
    pub(crate) watched_since: Option<u64>,
    /// The version of the grouping that its index and its aliases are for.
    #[prost(uint32, tag = "8")]
    pub(crate) grouping_version: u32,
    /// Some of its variants are found by their very stacks, since they are now classified like others.
    #[prost(bool, tag = "9")]
    pub(crate) has_stack_aliases: bool,
    #[prost(bytes = "vec", optional, tag = "10")]
    packed_details: Option<Vec<u8>>,
}

impl Program {
    /// A program has one record, under this id.
    pub(crate) const ID: u64 = 0;

    /// Reserves the id for a new trace.
    pub(crate) fn next_trace_id(&mut self) -> TraceId {
        self.record.last_trace += 1;
        TraceId(self.record.last_trace)
    }

    /// Whether the program has ever stored a trace.
    pub(crate) fn has_traces(&self) -> bool {
        self.record.last_trace > 0
    }
}

impl Stored for Program {
    type Id = u64;
    type Record = ProgramRecord;
    const TABLE: &str = "programs";

    fn unpack(mut record: ProgramRecord) -> Result<Self> {
        let (mut tally, baseline, releases) = unpack(std::mem::take(&mut record.packed))?;
        attach(&mut tally, record.packed_details.take())?;
        Ok(Self { record, tally, baseline, releases })
    }

    fn pack(self) -> ProgramRecord {
        let packed_details = Some(pack(&self.tally.details));
        ProgramRecord {
            packed_details,
            packed: pack(&(self.tally, self.baseline, self.releases)),
            ..self.record
        }
    }
}
