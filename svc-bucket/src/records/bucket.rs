//! A stored bucket: its variants, the sum of their counts, and its triage state.

use std::mem::take;

use inquest_bucket_engine::stats::{Fix, Spike};
use inquest_bucket_engine::{BucketId, VariantId};
use inquest_platform::Result;
use inquest_proto::names::ProgramName;
use inquest_proto::v1::{DataRequest, Replay, Solution, bucket::State, investigation::Trigger};

use super::ids::{from_numbers, to_numbers};
use super::stored::{attach, pack, unpack};
use super::{BUCKETS, Counts, CrashKeyRef, InputRef, Read, SampleRef, Stored, Title};

#[derive(Default)]
pub(crate) struct Bucket {
    pub(crate) id: BucketId,
    /// Empty once the bucket is merged into another.
    pub(crate) variants: Vec<VariantId>,
    /// The bucket that this one was merged into, which is never itself merged away.
    pub(crate) merged_into: Option<BucketId>,
    /// The buckets that were merged into this one.
    pub(crate) merged_ids: Vec<BucketId>,
    pub(crate) record: BucketRecord,
    pub(crate) counts: Counts,
    pub(crate) spike: Option<Spike>,
    /// Set while the bucket is resolved or regressed.
    pub(crate) fix: Option<Fix>,
}

/// The stored form of a [`Bucket`]. The private fields are unpacked into the bucket when it is loaded.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct BucketRecord {
    #[prost(fixed64, tag = "1")]
    id: u64,
    #[prost(message, required, tag = "2")]
    pub(crate) title: Title,

    #[prost(fixed64, repeated, tag = "3")]
    variants: Vec<u64>,

    #[prost(fixed64, optional, tag = "4")]
    merged_into: Option<u64>,
    #[prost(fixed64, repeated, tag = "5")]
    merged_ids: Vec<u64>,
    #[prost(uint64, tag = "6")]
    pub(crate) create_time: u64,
    /// When the bucket last received a report or was changed by a person.
    #[prost(uint64, tag = "7")]
    pub(crate) active_time: u64,
    #[prost(uint64, tag = "8")]
    pub(crate) change_count: u64,

    #[prost(enumeration = "State", tag = "9")]
    pub(crate) state: i32,
    #[prost(uint64, optional, tag = "10")]
    pub(crate) ignore_end_time: Option<u64>,
    #[prost(string, repeated, tag = "11")]
    pub(crate) tickets: Vec<String>,
    #[prost(message, optional, tag = "12")]
    pub(crate) data_request: Option<DataRequest>,
    #[prost(message, optional, tag = "13")]
    pub(crate) solution: Option<Solution>,
    /// A person has merged or split the bucket.
    #[prost(bool, tag = "14")]
    pub(crate) has_pins: bool,

    /// Oldest first.
    #[prost(message, repeated, tag = "15")]
    pub(crate) samples: Vec<SampleRef>,
    /// Newest first.
    #[prost(message, repeated, tag = "16")]
    pub(crate) inputs: Vec<InputRef>,
    #[prost(message, repeated, tag = "17")]
    pub(crate) crash_keys: Vec<CrashKeyRef>,

    /// The name of the latest investigation, and the version of its build.
    #[prost(string, tag = "18")]
    pub(crate) investigation: String,
    #[prost(string, tag = "19")]
    pub(crate) investigated_version: String,
    /// Set while the bucket waits for a build or for the hourly budget before it can be investigated.
    #[prost(enumeration = "Trigger", tag = "20")]
    pub(crate) trigger: i32,
    /// The version in which the bucket regressed.
    #[prost(string, tag = "21")]
    pub(crate) regressed_version: String,

    /// When the bucket's machines were last compared with the baseline, and how many there were.
    #[prost(uint64, tag = "22")]
    pub(crate) compare_time: u64,
    #[prost(uint32, tag = "23")]
    pub(crate) compared_machines: u32,
    /// Digests of the correlations that have been announced.
    #[prost(fixed64, repeated, tag = "24")]
    pub(crate) correlations: Vec<u64>,

    #[prost(bytes = "vec", tag = "25")]
    packed: Vec<u8>,
    /// A digest of the request id of the latest triage call.
    #[prost(fixed64, optional, tag = "26")]
    pub(crate) last_request: Option<u64>,
    #[prost(message, optional, tag = "27")]
    pub(crate) inherited: Option<Inherited>,
    /// A full dump has arrived since data was last requested.
    #[prost(bool, tag = "28")]
    pub(crate) has_requested_dump: bool,
    #[prost(bytes = "vec", optional, tag = "29")]
    packed_details: Option<Vec<u8>>,
    /// The signatures of the buckets that were merged into this one, for searches.
    #[prost(string, repeated, tag = "30")]
    pub(crate) merged_signatures: Vec<String>,
    #[prost(string, repeated, tag = "31")]
    pub(crate) owners: Vec<String>,
    #[prost(string, tag = "32")]
    pub(crate) assignee: String,
    #[prost(uint64, tag = "33")]
    pub(crate) comment_count: u64,
    /// The environments for which the current regression, and the current spike, have been announced.
    #[prost(string, repeated, tag = "34")]
    pub(crate) regressed_in: Vec<String>,
    #[prost(string, repeated, tag = "35")]
    pub(crate) spiking_in: Vec<String>,
    /// The results of replaying the reproducer in the latest builds, oldest first. They are stored without the bucket's
    /// name and signature.
    #[prost(message, repeated, tag = "36")]
    pub(crate) replays: Vec<Replay>,
}

/// What the surviving bucket of a merge inherited from the merged bucket. It is stored in the merged bucket, and is
/// removed from the survivor if the merge is undone.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Inherited {
    #[prost(string, repeated, tag = "1")]
    pub(crate) tickets: Vec<String>,
    #[prost(message, optional, tag = "2")]
    pub(crate) solution: Option<Solution>,
    #[prost(message, optional, tag = "3")]
    pub(crate) data_request: Option<DataRequest>,
    /// The survivor's earlier [decision](Bucket::decision), if the merge turned it into a regression.
    #[prost(bytes = "vec", optional, tag = "4")]
    pub(crate) decision: Option<Vec<u8>>,
}

impl Bucket {
    /// An open bucket that has no variants yet.
    pub(crate) fn new(id: BucketId, title: Title, now: u64) -> Self {
        let record = BucketRecord {
            title,
            state: State::Open.into(),
            trigger: Trigger::NewBucket.into(),
            create_time: now,
            active_time: now,
            ..BucketRecord::default()
        };
        Self { id, record, ..Self::default() }
    }

    /// Loads a bucket, or the bucket that it was merged into.
    pub(crate) fn load_following_merge(
        store: &impl Read,
        program: &ProgramName,
        id: BucketId,
    ) -> Result<Option<Self>> {
        let Some(bucket) = Self::load(store, program, id)? else { return Ok(None) };
        let survivor = bucket.merged_into.map(|id| Self::load(store, program, id)).transpose()?;
        Ok(Some(survivor.flatten().unwrap_or(bucket)))
    }

    /// Packs the bucket's state, the time until which it is ignored, and its fix.
    pub(crate) fn decision(&self) -> Vec<u8> {
        pack(&(self.record.state, self.record.ignore_end_time, &self.fix))
    }

    pub(crate) fn restore_decision(&mut self, decision: Vec<u8>) -> Result<()> {
        (self.record.state, self.record.ignore_end_time, self.fix) = unpack(decision)?;
        Ok(())
    }
}

impl BucketRecord {
    /// Whether the bucket may raise alerts and open investigations.
    pub(crate) fn is_open(&self) -> bool {
        matches!(self.state(), State::Open | State::Regressed)
    }

    /// Whether deleting the bucket would lose a person's work.
    pub(crate) fn is_triaged(&self) -> bool {
        self.state() != State::Open
            || self.has_pins
            || self.solution.is_some()
            || !self.tickets.is_empty()
            || !self.assignee.is_empty()
            || self.comment_count > 0
    }
}

impl Stored for Bucket {
    type Id = BucketId;
    type Record = BucketRecord;
    const TABLE: &str = BUCKETS;

    fn unpack(mut record: BucketRecord) -> Result<Self> {
        let (mut counts, spike, fix): (Counts, _, _) = unpack(take(&mut record.packed))?;
        attach(&mut counts.tally, record.packed_details.take())?;
        Ok(Self {
            id: BucketId(record.id),
            variants: from_numbers(take(&mut record.variants), VariantId),
            merged_into: record.merged_into.map(BucketId),
            merged_ids: from_numbers(take(&mut record.merged_ids), BucketId),
            record,
            counts,
            spike,
            fix,
        })
    }

    fn pack(self) -> BucketRecord {
        let packed_details = Some(pack(&self.counts.tally.details));
        BucketRecord {
            id: self.id.0,
            variants: to_numbers(self.variants),
            merged_into: self.merged_into.map(u64::from),
            merged_ids: to_numbers(self.merged_ids),
            packed_details,
            packed: pack(&(self.counts, self.spike, self.fix)),
            ..self.record
        }
    }
}
