//! A stored variant: the reports that are classified identically.

use std::mem::take;

use inquest_bucket_engine::{BucketId, Classification, NodeId, VariantId};
use inquest_platform::Result;
use inquest_proto::names::ProgramName;
use inquest_proto::v1::{ReportKind, Trace};

use super::ids::{from_numbers, to_numbers};
use super::stored::{attach, missing_row, pack, unpack};
use super::{Counts, Finding, Read, ReportIdentity, Stored, TraceId, keys};

/// How much of a trace is searchable. That text is held in memory for every bucket.
const SEARCHED_FRAMES: usize = 3;
const SEARCHED_BYTES: usize = 100;
const MAX_FORMER_IDS: usize = 64;

#[derive(Default)]
pub(crate) struct Variant {
    pub(crate) bucket: BucketId,
    /// The buckets that held this variant before they were merged away, oldest first.
    pub(crate) former_buckets: Vec<BucketId>,
    /// The nodes of the similarity index that hold this variant.
    pub(crate) index_nodes: Vec<NodeId>,
    /// The most recent ids that this variant had. Stored machine profiles may still use them.
    pub(crate) former_ids: Vec<VariantId>,
    /// The ids of the [`Alias`](super::Alias)es that lead to this variant.
    pub(crate) aliases: Vec<VariantId>,
    pub(crate) record: VariantRecord,
    /// `None` if the variant has always been alone in its bucket, in which case the bucket's counts are its own.
    pub(crate) counts: Option<Counts>,
}

/// The stored form of a [`Variant`]. The private fields are unpacked into the variant when it is loaded.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct VariantRecord {
    #[prost(fixed64, tag = "1")]
    bucket: u64,
    #[prost(message, required, tag = "2")]
    pub(crate) title: Title,
    /// How the variant came into its bucket. Empty if it started the bucket.
    #[prost(string, tag = "3")]
    pub(crate) reason: String,
    #[prost(double, optional, tag = "4")]
    pub(crate) likeness: Option<f64>,
    #[prost(bool, tag = "5")]
    pub(crate) is_pinned: bool,

    #[prost(fixed64, repeated, tag = "6")]
    former_buckets: Vec<u64>,

    #[prost(fixed64, repeated, tag = "7")]
    index_nodes: Vec<u64>,
    #[prost(bytes = "vec", optional, tag = "8")]
    packed: Option<Vec<u8>>,

    #[prost(fixed64, repeated, tag = "9")]
    former_ids: Vec<u64>,
    /// The report that the variant's trace came from. An earlier release did not record it.
    #[prost(message, optional, tag = "10")]
    pub(crate) source: Option<ReportIdentity>,

    #[prost(fixed64, repeated, tag = "11")]
    aliases: Vec<u64>,
    /// The result of the latest investigation that found something.
    #[prost(message, optional, tag = "12")]
    pub(crate) finding: Option<Finding>,
    #[prost(bytes = "vec", optional, tag = "13")]
    packed_details: Option<Vec<u8>>,
}

/// The stored part of a variant's classification. A bucket has the title of its first variant.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Title {
    #[prost(string, tag = "1")]
    pub(crate) signature: String,
    #[prost(string, tag = "2")]
    pub(crate) explanation: String,
    #[prost(enumeration = "ReportKind", tag = "3")]
    pub(crate) kind: i32,
    /// The searchable text, in addition to the signature.
    #[prost(string, tag = "4")]
    pub(crate) words: String,
    /// The id of the stored trace.
    #[prost(uint64, tag = "5")]
    trace: u64,
    /// The stack does not show the cause, so an investigation would find nothing.
    #[prost(bool, tag = "6")]
    pub(crate) has_misleading_stack: bool,
    /// The trace was erased. The variant's next report will supply a new one.
    #[prost(bool, tag = "7")]
    pub(crate) is_erased: bool,
}

impl Variant {
    pub(crate) fn remember_ids(&mut self, ids: &[VariantId]) {
        self.former_ids.extend(ids);
        self.former_ids.drain(..self.former_ids.len().saturating_sub(MAX_FORMER_IDS));
    }
}

impl Title {
    pub(crate) fn new(classification: &Classification, trace: &Trace, trace_id: TraceId) -> Self {
        let frames = trace.frames.iter().skip(classification.blamed_frame.unwrap_or(0)).take(SEARCHED_FRAMES);
        let places =
            frames.clone().flat_map(|it| [&it.file, &it.module]).map(|it| inquest_stacktrace::file_name(it));
        let mut words = String::new();
        for word in frames.map(|it| it.function.as_str()).chain(places).chain([trace.message.as_str()]) {
            let word = &word[..word.floor_char_boundary(SEARCHED_BYTES)];
            if !words.contains(word) && !classification.signature.contains(word) {
                words.extend([word, "\n"]);
            }
        }
        let kind = Some(trace.report_kind()).filter(|kind| *kind != ReportKind::Unspecified);
        Self {
            signature: classification.signature.clone(),
            explanation: classification.explanation.clone(),
            kind: kind.unwrap_or(ReportKind::Crash).into(),
            words,
            trace: trace_id.0,
            has_misleading_stack: classification.has_misleading_stack(),
            is_erased: false,
        }
    }

    /// The placeholder that replaces this title once its trace has been erased.
    pub(crate) fn erased(&self) -> Self {
        Self {
            signature: "erased report".into(),
            explanation: "Its only sample was erased. Its next report will give it a title again.".into(),
            words: String::new(),
            has_misleading_stack: true,
            is_erased: true,
            ..*self
        }
    }

    pub(crate) fn trace_id(&self) -> TraceId {
        TraceId(self.trace)
    }

    pub(crate) fn load_trace(&self, store: &impl Read, program: &ProgramName) -> Result<Trace> {
        store.read(&keys::trace(program, self.trace_id()))?.ok_or_else(|| missing_row("traces", self.trace))
    }
}

impl Stored for Variant {
    type Id = VariantId;
    type Record = VariantRecord;
    const TABLE: &str = "variants";

    fn unpack(mut record: VariantRecord) -> Result<Self> {
        let mut counts: Option<Counts> = record.packed.take().map(unpack).transpose()?;
        let details = record.packed_details.take();
        counts.as_mut().map(|counts| attach(&mut counts.tally, details)).transpose()?;
        Ok(Self {
            bucket: BucketId(record.bucket),
            former_buckets: from_numbers(take(&mut record.former_buckets), BucketId),
            index_nodes: from_numbers(take(&mut record.index_nodes), NodeId),
            former_ids: from_numbers(take(&mut record.former_ids), VariantId),
            aliases: from_numbers(take(&mut record.aliases), VariantId),
            record,
            counts,
        })
    }

    fn pack(self) -> VariantRecord {
        let packed_details = self.counts.as_ref().map(|counts| pack(&counts.tally.details));
        VariantRecord {
            bucket: self.bucket.0,
            former_buckets: to_numbers(self.former_buckets),
            index_nodes: to_numbers(self.index_nodes),
            former_ids: to_numbers(self.former_ids),
            aliases: to_numbers(self.aliases),
            packed_details,
            packed: self.counts.as_ref().map(pack),
            ..self.record
        }
    }
}
