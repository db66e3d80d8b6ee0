//! Queues checked reports. Every way of sending a report ends here.

use std::{
    borrow::Cow,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use bytes::Bytes;
use inquest_ingest_engine::{
    ReadError, encoding,
    pressure::{Pressure, Strain},
};
use inquest_platform::{Appended, Error, Platform, Store, blocking, lock, metrics};
use inquest_proto::{
    internal::v1::{AcceptedReport, Work},
    names::ProjectName,
    v1::{Blob, Dump, Receipt, attachment, dump, refusal::Reason, report::Content},
};
use tokio::sync::Semaphore;

use crate::{
    Config,
    admission::{Admission, Ticket},
    advice::Advisor,
    check::{self, Checked, Offer},
    outcomes::Outcomes,
    quotas::Quotas,
    refusal::Refusal,
    senders::{Sender, Senders},
};

/// A longer text travels as a blob.
const MAX_INLINE_TEXT_BYTES: usize = 64 << 10;
/// Bucketing extends the lives of the blobs of the reports that it keeps.
const BLOB_LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// An investigation may come long after the input that it starts from.
const INPUT_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);
/// Work on fewer bytes takes less time than handing it to another thread.
const INLINE_BYTES: usize = 32 << 10;
/// Work on more bytes has a lane of its own, so that dumps cannot hold up traces.
const LIGHT_BYTES: usize = 4 << 20;
const STRANGERS_PART: usize = 8;
const LIGHT_TURNS: usize = 8;
/// Each may take several times its bytes in memory.
const HEAVY_TURNS: usize = 2;

#[derive(Clone)]
pub(crate) struct Intake(Arc<Parts>);

pub(crate) struct Parts {
    pub(crate) platform: Platform,
    pub(crate) admission: Admission,
    /// For requests whose key is not known until they have been read, so that they cannot crowd out the others.
    pub(crate) strangers: Admission,
    pub(crate) quotas: Quotas,
    pub(crate) advisor: Advisor,
    pub(crate) outcomes: Outcomes,
    pub(crate) senders: Senders,
    light: Arc<Semaphore>,
    heavy: Arc<Semaphore>,
    pressure: Mutex<Pressure>,
}

impl std::ops::Deref for Intake {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl Intake {
    pub(crate) fn new(platform: Platform, store: Store, config: &Config) -> Self {
        Self(Arc::new(Parts {
            admission: Admission::new(config.max_requests, config.max_bytes),
            strangers: Admission::new(
                config.max_requests.div_ceil(STRANGERS_PART),
                config.max_bytes / STRANGERS_PART,
            ),
            quotas: Quotas::new(platform.projects(), config.blob_bytes_a_day),
            advisor: Advisor::new(store),
            outcomes: Outcomes::default(),
            senders: Senders::new(platform.clone()),
            light: Arc::new(Semaphore::new(LIGHT_TURNS)),
            heavy: Arc::new(Semaphore::new(HEAVY_TURNS)),
            pressure: Mutex::default(),
            platform,
        }))
    }

    /// Checks and queues a report that took about this many bytes.
    pub(crate) async fn accept(
        &self,
        sender: Sender,
        offer: Offer,
        bytes: usize,
    ) -> Result<Receipt, Refusal> {
        self.check_room()?;
        self.queue(self.compute(bytes, move || check::report(&sender, offer)).await?).await
    }

    /// Returns once the report is stored.
    pub(crate) async fn queue(&self, checked: Checked) -> Result<Receipt, Refusal> {
        let Checked { program, mut accepted, message_id } = checked;
        self.quotas.spend_report(program.project()).await?;
        self.shelve(program.project(), &mut accepted).await?;
        let label = accepted.report.as_ref().and_then(|report| report.label.as_ref());
        let solution = label.map(|label| self.advisor.solution(&program, label)).transpose()?.flatten();
        let report_id = accepted.report_id.clone();
        let started = Instant::now();
        let appended = self.platform.submit_work(&program, &message_id, &Work::from(accepted)).await;
        let now = Instant::now();
        match appended {
            Err(Error::Full) => lock(&self.pressure).note_full(now),
            _ => lock(&self.pressure).note_stored(now - started, self.admission.under_way(), now),
        }
        let duplicate = appended? == Appended::Duplicate;
        metrics::ACCEPTED.with_label_values(&[if duplicate { "repeat" } else { "report" }]).inc();
        Ok(Receipt { report_id, duplicate, solution })
    }

    /// Refuses if more came a moment ago than could be stored.
    pub(crate) fn check_room(&self) -> Result<(), Refusal> {
        match lock(&self.pressure).pause(Instant::now()) {
            Some((Strain::Full, _)) => Err(Error::Full.into()),
            Some((Strain::Slow, _)) => Err(Refusal::new(
                Reason::TooManyRequests,
                "requests come faster than they are stored; retry later",
            )),
            None => Ok(()),
        }
    }

    /// Waits for that moment to pass. A stream does so, since refusing all that its client could send meanwhile
    /// would cost both sides more.
    pub(crate) async fn await_room(&self) {
        let pause = lock(&self.pressure).pause(Instant::now());
        if let Some((_, end)) = pause {
            tokio::time::sleep_until(end.into()).await;
        }
    }

    /// Runs work whose time grows with `bytes`, on another thread where that pays.
    pub(crate) async fn compute<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        if bytes <= INLINE_BYTES {
            return work();
        }
        let turn =
            (if bytes <= LIGHT_BYTES { &self.light } else { &self.heavy }).clone().acquire_owned().await;
        // The work goes on if its caller hangs up, so it is the work that holds the turn.
        blocking(move || {
            let _turn = turn;
            work()
        })
        .await
    }

    /// Undoes a `Content-Encoding`, and charges what that adds.
    pub(crate) async fn unpack(
        &self,
        coding: &str,
        body: Bytes,
        limit: usize,
        ticket: &mut Ticket,
    ) -> Result<Bytes, Refusal> {
        if !encoding::is_packed(coding, &body) {
            return Ok(body);
        }
        let attempt = async |limit| {
            let (coding, body) = (coding.to_owned(), body.clone());
            self.compute(limit, move || encoding::decode(&coding, &body, limit).map(Cow::into_owned)).await
        };
        // Its size is not known until it is unpacked, and most bodies are small.
        let unpacked = match attempt(limit.min(LIGHT_BYTES)).await {
            Err(ReadError::TooLarge { .. }) if limit > LIGHT_BYTES => attempt(limit).await,
            unpacked => unpacked,
        }?;
        ticket.charge(unpacked.len())?;
        Ok(unpacked.into())
    }

    async fn put(
        &self,
        project: &ProjectName,
        content: Vec<u8>,
        lifetime: Duration,
    ) -> Result<Blob, Refusal> {
        self.quotas.spend_blob(project, content.len(), lifetime).await?;
        Ok(self.platform.blobs().put(project, content, lifetime).await?)
    }

    /// Moves a report's large parts into blobs.
    async fn shelve(&self, project: &ProjectName, accepted: &mut AcceptedReport) -> Result<(), Refusal> {
        let Some(report) = &mut accepted.report else { return Ok(()) };
        match &mut report.content {
            Some(Content::Text(text)) if text.len() > MAX_INLINE_TEXT_BYTES => {
                let start = text[..MAX_INLINE_TEXT_BYTES].to_vec();
                accepted.full_text =
                    Some(self.put(project, std::mem::replace(text, start), BLOB_LIFETIME).await?);
            }
            Some(Content::Dump(Dump { data, .. })) => {
                if let Some(dump::Data::Content(content)) = data.take() {
                    *data = Some(dump::Data::Blob(self.put(project, content, BLOB_LIFETIME).await?));
                }
            }
            _ => {}
        }
        for attachment in &mut report.attachments {
            let lifetime = if attachment.is_input() { INPUT_LIFETIME } else { BLOB_LIFETIME };
            if let Some(attachment::Data::Content(content)) = attachment.data.take() {
                attachment.data = Some(attachment::Data::Blob(self.put(project, content, lifetime).await?));
            }
        }
        Ok(())
    }
}
