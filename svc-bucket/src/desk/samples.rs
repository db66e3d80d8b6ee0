//! Decides which reports are kept whole.

use inquest_bucket_engine::stats::day_of;
use inquest_platform::{Place, Result, Txn};
use inquest_proto::v1::attachment::{Data, Kind};
use inquest_proto::v1::{Attachment, Blob, Report, Sample, event, report::Origin};
use prost::Message;

use super::{Change, Desk};
use crate::records::{BucketRecord, InputRef, SampleRef, Source};

/// How many of a bucket's first reports are kept.
const FIRST_SAMPLES: usize = 5;
/// Beyond those, the first of each build, variant, environment and day is kept, up to this many in all. As many again may
/// hold data that was asked for.
const MAX_SAMPLES: usize = 20;
/// A full bucket gives up a sample for a fresh one at most this often, so that it settles even when it
/// is hit in more builds than it has room for.
const REPLACEMENT_SECONDS: u64 = 600;
const MAX_INPUTS: usize = 4;

impl BucketRecord {
    /// Whether it would keep a report from this build. Samples before `start` have expired.
    pub(super) fn wants_sample(&self, build: u32, start: Place, now: u64) -> bool {
        let kept = || self.samples.iter().filter(|sample| sample.place >= start);
        kept().count() < FIRST_SAMPLES || (kept().all(|it| it.build != Some(build)) && self.has_room(now))
    }

    fn has_room(&self, now: u64) -> bool {
        let usual = || self.samples.iter().filter(|sample| !sample.is_requested);
        usual().count() < MAX_SAMPLES || usual().all(|sample| sample.time + REPLACEMENT_SECONDS <= now)
    }

    /// The first samples stay, and of the others the latest.
    pub(super) fn trim_samples(&mut self, start: Place) {
        self.samples.retain(|sample| sample.place >= start);
        self.samples.sort_by_key(|sample| sample.place);
        for (is_requested, spared) in [(false, FIRST_SAMPLES), (true, 0)] {
            let count = self.samples.iter().filter(|sample| sample.is_requested == is_requested).count();
            let (surplus, mut position) = (spared..spared + count.saturating_sub(MAX_SAMPLES), 0);
            self.samples.retain(|sample| {
                position += usize::from(sample.is_requested == is_requested);
                sample.is_requested != is_requested || !surplus.contains(&(position - 1))
            });
        }
        self.inputs.sort_by_key(|input| std::cmp::Reverse(input.time));
        self.inputs.truncate(MAX_INPUTS);
    }
}

impl Desk {
    pub(super) fn offer_sample(
        &mut self,
        txn: &Txn,
        sample: Sample,
        variant: u64,
        build: u32,
        is_first_of_its_kind: bool,
    ) -> Result<()> {
        let Some(report) = &sample.report else { return Ok(()) };
        let (id, now) = (self.variants.get(txn, variant)?.record.bucket, self.now);
        let is_requested = self.fulfil_request(txn, id, report)?;
        let record = &mut self.buckets.edit(txn, id)?.record;
        let is_usual = report.origin() != Origin::Generated
            && record.wants_sample(build, self.service.samples.start(), now);
        let is_first_today = report.origin() != Origin::Generated
            && record.samples.iter().all(|sample| day_of(sample.time) < day_of(now));
        let mut inputs: Vec<&Attachment> = report.attachments.iter().filter(|it| it.is_input()).collect();
        inputs.retain(|input| record.inputs.iter().all(|known| known.attachment.data != input.data));
        let has_input = !inputs.is_empty() && record.inputs.len() < MAX_INPUTS;
        if !(is_usual
            || is_requested
            || has_input
            || ((is_first_of_its_kind || is_first_today) && record.has_room(now)))
        {
            return Ok(());
        }
        let inputs = inputs.into_iter().map(|it| InputRef {
            attachment: it.clone(),
            variant,
            time: now,
            source: Some(Source::of(&sample)),
        });
        record.inputs.splice(..0, inputs);
        let place = self.service.samples.append(&self.name, &sample.encode_to_vec(), now)?;
        record.samples.push(SampleRef { place, variant, build: Some(build), time: now, is_requested });
        let attached = report.attachments.iter().filter_map(blob_of);
        attached.chain(report.dump_blob()).chain(&sample.full_text).for_each(|blob| self.keep_blob(blob));
        Ok(())
    }

    /// Counts a report that brings what was asked for against the request.
    fn fulfil_request(&mut self, txn: &Txn, id: u64, report: &Report) -> Result<bool> {
        let record = &mut self.buckets.edit(txn, id)?.record;
        let Some(request) = &mut record.data_request else { return Ok(false) };
        let is_wanted = |attachment: &Attachment| match (attachment.kind(), &request.wanted_data) {
            (Kind::FullDump, Some(wanted)) => wanted.full_dump,
            (Kind::WantedFile, Some(wanted)) => !wanted.files.is_empty(),
            _ => false,
        };
        if !report.attachments.iter().any(is_wanted) {
            return Ok(false);
        }
        request.remaining_count = request.remaining_count.saturating_sub(1);
        record.has_requested_dump |= report.attachments.iter().any(|it| it.kind() == Kind::FullDump);
        if request.remaining_count > 0 {
            return Ok(true);
        }
        let summary =
            match request.wanted_data.as_mut().filter(|it| it.full_dump && !record.has_requested_dump) {
                Some(wanted) => {
                    (wanted.files, request.remaining_count) = (Vec::new(), 1);
                    "Enough reports with files have come, but no full dump. One is still asked for."
                }
                None => {
                    record.data_request = None;
                    "The last report with data that was asked for has come."
                }
            };
        self.advise_again(txn, id)?;
        self.announce(id, Change::new(event::Data::BucketUpdated, summary));
        Ok(true)
    }
}

fn blob_of(attachment: &Attachment) -> Option<&Blob> {
    match &attachment.data {
        Some(Data::Blob(blob)) => Some(blob),
        _ => None,
    }
}
