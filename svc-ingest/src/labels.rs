//! The first phase: hits are counted by their labels, or their reports are asked for.
//!
//! A hit whose report is asked for is not queued, so it counts once, when the report comes. A retry
//! may meet other advice than the first try did. A single hit shares its id with its report, which
//! settles that. For a batch, the positions that were asked for are noted, for all replicas,
//! before the rest is queued.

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
    v1::{Answer, Hit, Label, answer::Action},
};
use prost::Message;

use crate::{check, intake::Intake, outcomes::Protocol, refusal::Refusal, senders::Sender};

/// Hits of about this many bytes make one message of the bus.
const PIECE_BYTES: usize = 512 << 10;

/// Checked hits of one program, which one message can hold.
pub(crate) struct Piece {
    program: ProgramName,
    /// Each label's hits, with their positions in the request.
    labels: Vec<(Label, Vec<(u32, CountedHit)>)>,
    bytes: usize,
}

/// A batch's hits, sorted for queueing.
pub(crate) struct Sorted {
    pieces: Vec<Piece>,
    refused: Vec<(u32, Refusal)>,
    count: usize,
}

/// The hits of a piece whose reports were asked for.
#[derive(Clone, PartialEq, Message)]
struct Asked {
    /// In order.
    #[prost(uint32, repeated, tag = "1")]
    positions: Vec<u32>,
}

/// Checks and scrubs hits. The same hits always give the same pieces.
pub(crate) fn sort(sender: &Sender, hits: Vec<Hit>) -> Sorted {
    let (now, count) = (SystemTime::now(), hits.len());
    let (mut by_label, mut refused) = (HashMap::<Label, Vec<_>>::new(), Vec::new());
    for (position, Hit { label, user, event_time, attributes }) in (0..).zip(hits) {
        match check::attributes(attributes) {
            Ok(attributes) => {
                let (user_hash, event_time) = (sender.user_hash(&user), check::past(event_time, now));
                let hits = by_label.entry(label.unwrap_or_default()).or_default();
                let environment = inquest_proto::v1::Report::environment_in(&attributes).to_owned();
                let attributes = Attributes { values: attributes }.encode_to_vec();
                hits.push((position, CountedHit { user_hash, event_time, attributes, environment }));
            }
            Err(refusal) => refused.push((position, refusal.in_field("attributes"))),
        }
    }
    let mut labels = Vec::from_iter(by_label);
    labels.sort_by_key(|(_, hits)| hits[0].0);

    let (mut pieces, mut open) = (Vec::new(), BTreeMap::new());
    for (mut label, hits) in labels {
        match check::label(sender, &mut label) {
            Ok(program) => {
                let piece = open.entry(program.clone()).or_insert_with(|| Piece::new(program));
                pieces.extend(piece.add(&label, hits));
            }
            Err(refusal) => refused.extend(hits.into_iter().map(|(position, _)| (position, refusal.clone()))),
        }
    }
    pieces.extend(open.into_values());
    Sorted { pieces, refused, count }
}

impl Intake {
    pub(crate) async fn answer_hit(
        &self,
        sender: &Sender,
        hit: Hit,
        request_id: &str,
    ) -> Result<Answer, Refusal> {
        let mut sorted = sort(sender, vec![hit]);
        let Some(piece) = sorted.pieces.pop() else { return Err(sorted.refused.swap_remove(0).1) };
        let (_, answer) = self.advise(&piece)?.swap_remove(0);
        if answer.action() == Action::Counted {
            let id = if request_id.is_empty() {
                String::new()
            } else {
                check::report_id(&piece.program, request_id)
            };
            self.queue_hits(piece, &id, &[]).await?;
        }
        Ok(answer)
    }

    pub(crate) async fn answer_batch(
        &self,
        sorted: Sorted,
        request_id: &str,
    ) -> Result<Vec<Answer>, Refusal> {
        let mut answers = vec![Answer::default(); sorted.count];
        let pieces = sorted.pieces.into_iter().enumerate().map(|(number, piece)| {
            let id = || ids::long_for_request(&format!("{}/batches/{number}", piece.program), request_id);
            let id = if request_id.is_empty() { String::new() } else { id() };
            self.answer_piece(piece, id)
        });
        for (position, answer) in try_join_all(pieces).await?.into_iter().flatten() {
            answers[position as usize] = answer;
        }
        for (position, refusal) in sorted.refused {
            self.outcomes.refused(Protocol::Grpc, &refusal);
            answers[position as usize].refusal = Some(refusal.into());
        }
        Ok(answers)
    }

    async fn answer_piece(&self, piece: Piece, id: String) -> Result<Vec<(u32, Answer)>, Refusal> {
        let mut answers = self.advise(&piece)?;
        let to_ask = answers.iter().filter(|(_, answer)| answer.action() != Action::Counted);
        let mut asked: Vec<u32> = to_ask.map(|(position, _)| *position).collect();
        asked.sort_unstable();
        if id.is_empty() {
            if asked.len() < answers.len() {
                self.queue_hits(piece, "", &asked).await?;
            }
            return Ok(answers);
        }

        let memos = self.platform.memos();
        let earlier: Option<Asked> = memos.get(&id).await?;
        let is_first_to_ask = earlier.is_none() && !asked.is_empty();
        if is_first_to_ask {
            memos.put(&id, &Asked { positions: asked.clone() }).await?;
        }
        let mut asked = earlier.map_or(asked, |earlier| earlier.positions);
        if self.queue_hits(piece, &id, &asked).await? == Appended::Duplicate && is_first_to_ask {
            // An earlier try left no record, so it counted every hit.
            asked.clear();
            memos.put(&id, &Asked::default()).await?;
        }
        for (position, answer) in &mut answers {
            match (asked.binary_search(position).is_ok(), answer.action()) {
                (true, Action::Counted) => answer.set_action(Action::SendReport),
                (true, _) => {}
                (false, _) => (answer.action, answer.wanted_data) = (Action::Counted.into(), None),
            }
        }
        Ok(answers)
    }

    fn advise(&self, piece: &Piece) -> Result<Vec<(u32, Answer)>, Refusal> {
        let mut answers = Vec::new();
        for (label, hits) in &piece.labels {
            let positions = hits.iter().map(|(position, _)| *position);
            answers.extend(positions.zip(self.advisor.answers(&piece.program, label, hits.len())?));
        }
        Ok(answers)
    }

    /// Queues all of a piece but the hits at the positions `asked`.
    async fn queue_hits(&self, piece: Piece, id: &str, asked: &[u32]) -> Result<Appended, Refusal> {
        let labels = piece.labels.into_iter().map(|(label, hits)| {
            let counted = hits.into_iter().filter(|(position, _)| asked.binary_search(position).is_err());
            LabelHits { label: Some(label), hits: counted.map(|(_, hit)| hit).collect() }
        });
        let batch = HitBatch {
            project: piece.program.project().id().into(),
            program: piece.program.id().into(),
            labels: labels.filter(|label| !label.hits.is_empty()).collect(),
            receive_time: Some(time::now()),
        };
        let count = batch.labels.iter().map(|label| label.hits.len()).sum();
        let mut appended = Appended::Duplicate;
        if !self.quotas.is_paid(id) {
            let mut charge = self.charge(piece.program.project()).await?;
            charge.add_labels(count)?;
            let stored = self.submit(&piece.program, id, &Work::from(batch)).await;
            charge.settle(id, stored.as_ref().ok().copied());
            appended = stored?;
        }
        let kind = if appended == Appended::New { "label" } else { "repeat" };
        metrics::ACCEPTED.with_label_values(&[kind]).inc_by(count as u64);
        Ok(appended)
    }
}

impl Piece {
    fn new(program: ProgramName) -> Self {
        Self { program, labels: Vec::new(), bytes: 0 }
    }

    /// Adds a label's hits, and gives back the pieces that they have filled.
    fn add(&mut self, label: &Label, hits: Vec<(u32, CountedHit)>) -> Vec<Piece> {
        // The most that a hit takes beside its attributes. Its time's length may differ in a retry.
        const HIT_BYTES: usize = 40;
        let (mut full, mut is_listed) = (Vec::new(), false);
        for (position, hit) in hits {
            if self.bytes >= PIECE_BYTES {
                full.push(std::mem::replace(self, Self::new(self.program.clone())));
                is_listed = false;
            }
            if !std::mem::replace(&mut is_listed, true) {
                self.bytes += label.encoded_len();
                self.labels.push((label.clone(), Vec::new()));
            }
            self.bytes += HIT_BYTES + hit.attributes.len() + hit.environment.len();
            self.labels.last_mut().expect("the label is listed").1.push((position, hit));
        }
        full
    }
}
