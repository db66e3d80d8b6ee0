//! The reports that are classified exactly alike.

use inquest_bucket_engine::Classification;
use inquest_platform::Result;
use inquest_proto::names::ProgramName;
use inquest_proto::v1::{ReportKind, Trace};

use super::{Counts, Finding, Read, Source, Stored, attach, pack, unpack};

/// How much of a trace a search sees. It is kept in memory for every bucket.
const SEARCHED_FRAMES: usize = 3;
const SEARCHED_BYTES: usize = 100;
const MAX_FORMER_IDS: usize = 64;

pub(crate) struct Variant {
    pub(crate) record: VariantRecord,
    /// `None` while it has always been alone in its bucket, whose counts are then its own.
    pub(crate) counts: Option<Counts>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct VariantRecord {
    #[prost(fixed64, tag = "1")]
    pub(crate) bucket: u64,
    #[prost(message, required, tag = "2")]
    pub(crate) title: Title,
    /// How it came into its bucket. Empty if it started it.
    #[prost(string, tag = "3")]
    pub(crate) reason: String,
    #[prost(double, optional, tag = "4")]
    pub(crate) likeness: Option<f64>,
    #[prost(bool, tag = "5")]
    pub(crate) is_pinned: bool,
    /// The buckets that were merged away under it, the latest last.
    #[prost(fixed64, repeated, tag = "6")]
    pub(crate) former_buckets: Vec<u64>,
    /// Where it lies in the index.
    #[prost(fixed64, repeated, tag = "7")]
    pub(crate) index_nodes: Vec<u64>,
    #[prost(bytes = "vec", optional, tag = "8")]
    pub(crate) packed: Option<Vec<u8>>,
    /// The latest of the ids that it had, and that the profiles of its machines may still have.
    #[prost(fixed64, repeated, tag = "9")]
    pub(crate) former_ids: Vec<u64>,
    /// The report that its trace came from. An earlier release did not note it.
    #[prost(message, optional, tag = "10")]
    pub(crate) source: Option<Source>,
    /// The ids of the [`super::Alias`]es that lead to it.
    #[prost(fixed64, repeated, tag = "11")]
    pub(crate) aliases: Vec<u64>,
    /// What its latest fruitful investigation has established.
    #[prost(message, optional, tag = "12")]
    pub(crate) finding: Option<Finding>,
    #[prost(bytes = "vec", optional, tag = "13")]
    pub(crate) packed_details: Option<Vec<u8>>,
}

/// What the rules made of a variant's trace. A bucket has that of its first variant.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Title {
    #[prost(string, tag = "1")]
    pub(crate) signature: String,
    #[prost(string, tag = "2")]
    pub(crate) explanation: String,
    #[prost(enumeration = "ReportKind", tag = "3")]
    pub(crate) kind: i32,
    /// What a search sees beside the signature.
    #[prost(string, tag = "4")]
    pub(crate) words: String,
    /// The number of the stored trace.
    #[prost(uint64, tag = "5")]
    pub(crate) trace: u64,
    /// The stack does not show the cause, so an investigation would find nothing.
    #[prost(bool, tag = "6")]
    pub(crate) has_misleading_stack: bool,
    /// The trace was erased, and the next report of the variant takes its place.
    #[prost(bool, tag = "7")]
    pub(crate) is_erased: bool,
}

impl VariantRecord {
    pub(crate) fn remember_ids(&mut self, ids: &[u64]) {
        self.former_ids.extend(ids);
        self.former_ids.drain(..self.former_ids.len().saturating_sub(MAX_FORMER_IDS));
    }
}

impl Title {
    pub(crate) fn new(classification: &Classification, trace: &Trace, trace_number: u64) -> Self {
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
            trace: trace_number,
            has_misleading_stack: classification.has_misleading_stack(),
            is_erased: false,
        }
    }

    /// What stands in for this title once its trace has been erased.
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

    pub(crate) fn load_trace(&self, store: &impl Read, program: &ProgramName) -> Result<Trace> {
        store.read(&super::trace(program, self.trace))?.ok_or_else(|| super::missing("traces", self.trace))
    }
}

impl Stored for Variant {
    type Record = VariantRecord;
    const TABLE: &str = "variants";

    fn unpack(mut record: VariantRecord) -> Result<Self> {
        let mut counts: Option<Counts> = record.packed.take().map(unpack).transpose()?;
        let details = record.packed_details.take();
        counts.as_mut().map(|counts| attach(&mut counts.tally, details)).transpose()?;
        Ok(Self { counts, record })
    }

    fn pack(self) -> VariantRecord {
        let packed_details = self.counts.as_ref().map(|counts| pack(&counts.tally.details));
        VariantRecord { packed_details, packed: self.counts.as_ref().map(pack), ..self.record }
    }
}
