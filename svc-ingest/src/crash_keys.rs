//! Handles the first phase of reporting, in which a client sends only a crash key (`Label` in the API). Each hit is
//! either counted at once, or the client is asked for the full report.
//!
//! A hit whose report is requested is not queued, so it counts only once, when the report arrives. The cached answer
//! may change between a request and its retry, which must not count a hit twice. A single hit has the same id as its
//! report, so the bus drops the duplicate. For a batch, the positions of the requested reports are saved in a memo that
//! all replicas share, before the other hits are queued.

use std::{
    collections::{BTreeMap, HashMap},
    time::SystemTime,
};

use futures_util::future::try_join_all;
use inquest_platform::{Appended, ids, metrics};
use inquest_proto::{
    internal::v1::{Attributes, CountedHit, HitBatch, LabelHits, Work},
    names::ProgramName,
    time,
    v1::{Answer, Hit, Label as CrashKey, answer::Action},
};
use prost::Message;

use crate::{check, drops::Protocol, intake::Intake, refusal::Refusal, senders::Sender};

/// The approximate size of one message of hits on the bus.
const CHUNK_BYTES: usize = 512 << 10;

/// Checked hits of one program, few enough to fit in one message.
pub(crate) struct Chunk {
    program: ProgramName,
    /// Each crash key's hits, with their positions in the request.
    crash_keys: Vec<(CrashKey, Vec<(u32, CountedHit)>)>,
    bytes: usize,
}

/// A batch's hits, grouped for queueing.
pub(crate) struct GroupedHits {
    chunks: Vec<Chunk>,
    refused: Vec<(u32, Refusal)>,
    count: usize,
}

/// The hits of a chunk whose full reports were requested.
#[derive(Clone, PartialEq, Message)]
struct RequestedReports {
    /// The hits' positions in the request, ascending.
    #[prost(uint32, repeated, tag = "1")]
    positions: Vec<u32>,
}

/// Checks, scrubs and groups hits. The same hits always produce the same chunks, which retries rely on.
pub(crate) fn group_hits(sender: &Sender, hits: Vec<Hit>) -> GroupedHits {
    let (now, count) = (SystemTime::now(), hits.len());
    let (mut by_crash_key, mut refused) = (HashMap::<CrashKey, Vec<_>>::new(), Vec::new());
    for (position, Hit { label: crash_key, user, event_time, attributes }) in (0..).zip(hits) {
        match check::attributes(attributes) {
            Ok(attributes) => {
                let (user_hash, event_time) = (sender.user_hash(&user), check::clamp_to_now(event_time, now));
                let hits = by_crash_key.entry(crash_key.unwrap_or_default()).or_default();
                let environment = inquest_proto::v1::Report::environment_in(&attributes).to_owned();
                let attributes = Attributes { values: attributes }.encode_to_vec();
                hits.push((position, CountedHit { user_hash, event_time, attributes, environment }));
            }
            Err(refusal) => refused.push((position, refusal.in_field("attributes"))),
        }
    }
    let mut crash_keys = Vec::from_iter(by_crash_key);
    crash_keys.sort_by_key(|(_, hits)| hits[0].0);

    let (mut chunks, mut open) = (Vec::new(), BTreeMap::new());
    for (mut crash_key, hits) in crash_keys {
        match check::crash_key(sender, &mut crash_key) {
            Ok(program) => {
                let chunk = open.entry(program.clone()).or_insert_with(|| Chunk::new(program));
                chunks.extend(chunk.add(&crash_key, hits));
            }
            Err(refusal) => refused.extend(hits.into_iter().map(|(position, _)| (position, refusal.clone()))),
        }
    }
    chunks.extend(open.into_values());
    GroupedHits { chunks, refused, count }
}

impl Intake {
    pub(crate) async fn answer_hit(
        &self,
        sender: &Sender,
        hit: Hit,
        request_id: &str,
    ) -> Result<Answer, Refusal> {
        let mut grouped = group_hits(sender, vec![hit]);
        let Some(chunk) = grouped.chunks.pop() else { return Err(grouped.refused.swap_remove(0).1) };
        let (_, answer) = self.cached_answers(&chunk)?.swap_remove(0);
        if answer.action() == Action::Counted {
            let id = if request_id.is_empty() {
                String::new()
            } else {
                check::report_id(&chunk.program, request_id)
            };
            self.queue_hits(chunk, &id, &[]).await?;
        }
        Ok(answer)
    }

    pub(crate) async fn answer_batch(
        &self,
        grouped: GroupedHits,
        request_id: &str,
    ) -> Result<Vec<Answer>, Refusal> {
        let mut answers = vec![Answer::default(); grouped.count];
        let chunks = grouped.chunks.into_iter().enumerate().map(|(number, chunk)| {
            let id = || ids::long_for_request(&format!("{}/batches/{number}", chunk.program), request_id);
            let id = if request_id.is_empty() { String::new() } else { id() };
            self.answer_chunk(chunk, id)
        });
        for (position, answer) in try_join_all(chunks).await?.into_iter().flatten() {
            answers[position as usize] = answer;
        }
        for (position, refusal) in grouped.refused {
            self.drops.refused(Protocol::Grpc, &refusal);
            answers[position as usize].refusal = Some(refusal.into());
        }
        Ok(answers)
    }

    async fn answer_chunk(&self, chunk: Chunk, id: String) -> Result<Vec<(u32, Answer)>, Refusal> {
        let mut answers = self.cached_answers(&chunk)?;
        let to_request = answers.iter().filter(|(_, answer)| answer.action() != Action::Counted);
        let mut requested: Vec<u32> = to_request.map(|(position, _)| *position).collect();
        requested.sort_unstable();
        if id.is_empty() {
            if requested.len() < answers.len() {
                self.queue_hits(chunk, "", &requested).await?;
            }
            return Ok(answers);
        }

        let memos = self.platform.memos();
        let earlier: Option<RequestedReports> = memos.get(&id).await?;
        let is_first_to_request = earlier.is_none() && !requested.is_empty();
        if is_first_to_request {
            memos.put(&id, &RequestedReports { positions: requested.clone() }).await?;
        }
        let mut requested = earlier.map_or(requested, |earlier| earlier.positions);
        if self.queue_hits(chunk, &id, &requested).await? == Appended::Duplicate && is_first_to_request {
            // An earlier attempt queued this chunk without saving a memo, so it counted every hit.
            requested.clear();
            memos.put(&id, &RequestedReports::default()).await?;
        }
        for (position, answer) in &mut answers {
            match (requested.binary_search(position).is_ok(), answer.action()) {
                (true, Action::Counted) => answer.set_action(Action::SendReport),
                (true, _) => {}
                (false, _) => (answer.action, answer.wanted_data) = (Action::Counted.into(), None),
            }
        }
        Ok(answers)
    }

    fn cached_answers(&self, chunk: &Chunk) -> Result<Vec<(u32, Answer)>, Refusal> {
        let mut answers = Vec::new();
        for (crash_key, hits) in &chunk.crash_keys {
            let positions = hits.iter().map(|(position, _)| *position);
            answers.extend(positions.zip(self.answer_cache.answers(
                &chunk.program,
                crash_key,
                hits.len(),
            )?));
        }
        Ok(answers)
    }

    /// Queues a chunk's hits, except those at the positions in `requested`.
    async fn queue_hits(&self, chunk: Chunk, id: &str, requested: &[u32]) -> Result<Appended, Refusal> {
        let crash_keys = chunk.crash_keys.into_iter().map(|(crash_key, hits)| {
            let counted = hits.into_iter().filter(|(position, _)| requested.binary_search(position).is_err());
            LabelHits { label: Some(crash_key), hits: counted.map(|(_, hit)| hit).collect() }
        });
        let batch = HitBatch {
            project: chunk.program.project().id().into(),
            program: chunk.program.id().into(),
            labels: crash_keys.filter(|crash_key| !crash_key.hits.is_empty()).collect(),
            receive_time: Some(time::now()),
        };
        let count = batch.labels.iter().map(|crash_key| crash_key.hits.len()).sum();
        let mut appended = Appended::Duplicate;
        if !self.quotas.is_charged(id) {
            let mut charge = self.charge(chunk.program.project()).await?;
            charge.add_crash_keys(count)?;
            let stored = self.submit(&chunk.program, id, &Work::from(batch)).await;
            charge.settle(id, stored.as_ref().ok().copied());
            appended = stored?;
        }
        let kind = if appended == Appended::New { "label" } else { "repeat" };
        metrics::ACCEPTED.with_label_values(&[kind]).inc_by(count as u64);
        Ok(appended)
    }
}

impl Chunk {
    fn new(program: ProgramName) -> Self {
        Self { program, crash_keys: Vec::new(), bytes: 0 }
    }

    /// Adds a crash key's hits, and returns the chunks that became full.
    fn add(&mut self, crash_key: &CrashKey, hits: Vec<(u32, CountedHit)>) -> Vec<Chunk> {
        // The maximum size of a hit without its attributes. It is a constant because the encoded time may have another
        // length in a retry.
        const HIT_BYTES: usize = 40;
        let (mut full, mut is_listed) = (Vec::new(), false);
        for (position, hit) in hits {
            if self.bytes >= CHUNK_BYTES {
                full.push(std::mem::replace(self, Self::new(self.program.clone())));
                is_listed = false;
            }
            if !std::mem::replace(&mut is_listed, true) {
                self.bytes += crash_key.encoded_len();
                self.crash_keys.push((crash_key.clone(), Vec::new()));
            }
            self.bytes += HIT_BYTES + hit.attributes.len() + hit.environment.len();
            self.crash_keys.last_mut().expect("the crash key is listed").1.push((position, hit));
        }
        full
    }
}
