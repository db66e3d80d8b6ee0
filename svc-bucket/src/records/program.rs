//! The counts of a whole program, which are the baseline that its buckets are compared with.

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
    /// The program's resource name.
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    /// The id of the most recently stored trace.
    #[prost(uint64, tag = "2")]
    last_trace: u64,
    /// The hits whose crash keys were unknown.
    #[prost(uint64, tag = "3")]
    pub(crate) unattributed: u64,
    /// When the current hour of the alert budget ends, and how many alerts were raised in it.
    #[prost(uint64, tag = "4")]
    pub(crate) alerts_end_time: u64,
    #[prost(uint32, tag = "5")]
    pub(crate) alerts: u32,
    #[prost(bytes = "vec", tag = "6")]
    packed: Vec<u8>,
    /// When the first hit arrived. The hit's own time is not used, because the client's clock may be wrong.
    #[prost(uint64, optional, tag = "7")]
    pub(crate) watched_since: Option<u64>,
    /// The grouping version that the index and the aliases were built for.
    #[prost(uint32, tag = "8")]
    pub(crate) grouping_version: u32,
    /// Some variants are found by their exact stacks, because they now classify like other variants.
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
