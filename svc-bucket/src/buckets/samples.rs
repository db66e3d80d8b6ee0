//! Decides which reports are stored in full as samples.

use inquest_bucket_engine::{BucketId, VariantId, stats::day_of};
use inquest_platform::{Archive, Result, Txn};
use inquest_proto::v1::{Attachment, Report, Sample, attachment::Kind, event, report::Origin};
use prost::Message;

use super::UnitOfWork;
use super::crash_keys::Advice;
use super::history::{Change, History};
use super::sample_limits::{MAX_INPUTS, has_room, wants_sample};
use crate::records::{InputRef, ReportIdentity, SampleRef};

/// A counted report that may become a sample.
pub(super) struct OfferedSample<'s> {
    pub(super) sample: &'s Sample,
    pub(super) variant: VariantId,
    pub(super) build: u32,
    /// The report is the first of its variant, or the first of its version in its environment.
    pub(super) is_first_of_its_kind: bool,
}

/// Stores a report as a sample if its bucket wants it. Returns whether it was stored.
pub(super) fn offer(
    work: &mut UnitOfWork,
    txn: &Txn,
    history: &mut History,
    advice: &mut Advice,
    archive: &Archive,
    candidate: OfferedSample<'_>,
) -> Result<bool> {
    let OfferedSample { sample, variant, build, is_first_of_its_kind } = candidate;
    let Some(report) = &sample.report else { return Ok(false) };
    let (id, now) = (work.variants.get(txn, variant)?.bucket, work.now);
    let is_requested = fulfil_request(work, txn, history, advice, id, report)?;
    let record = &mut work.buckets.edit(txn, id)?.record;
    let is_from_field = report.origin() != Origin::Generated;
    let is_wanted = is_from_field && wants_sample(record, build, archive.start(), now);
    let is_first_today =
        is_from_field && record.samples.iter().all(|sample| day_of(sample.time) < day_of(now));
    let mut inputs: Vec<&Attachment> = report.attachments.iter().filter(|it| it.is_input()).collect();
    inputs.retain(|input| record.inputs.iter().all(|known| known.attachment.data != input.data));
    let has_new_input = !inputs.is_empty() && record.inputs.len() < MAX_INPUTS;
    let is_first = is_first_of_its_kind || is_first_today;
    if !(is_wanted || is_requested || has_new_input || (is_first && has_room(record, now))) {
        return Ok(false);
    }
    let inputs =
        inputs.into_iter().map(|it| InputRef::new(it.clone(), variant, now, ReportIdentity::of(sample)));
    record.inputs.splice(..0, inputs);
    let position = archive.append(&work.name, &sample.encode_to_vec(), now)?;
    record.samples.push(SampleRef::new(position, variant, build, now, is_requested));
    Ok(true)
}

/// Counts a report against the bucket's data request. Returns whether the report has any of the requested data.
fn fulfil_request(
    work: &mut UnitOfWork,
    txn: &Txn,
    history: &mut History,
    advice: &mut Advice,
    id: BucketId,
    report: &Report,
) -> Result<bool> {
    let record = &mut work.buckets.edit(txn, id)?.record;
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
    let summary = match request.wanted_data.as_mut().filter(|it| it.full_dump && !record.has_requested_dump) {
        Some(wanted) => {
            (wanted.files, request.remaining_count) = (Vec::new(), 1);
            "Enough reports with the requested files have arrived, but no full dump. A dump is still requested."
        }
        None => {
            record.data_request = None;
            "All requested data has arrived."
        }
    };
    advice.refresh_bucket(work, txn, id)?;
    history.announce(id, Change::new(event::Data::BucketUpdated, summary));
    Ok(true)
}
