//! Puts a report into its bucket, counts it and keeps it if it is among the first.

use inquest_bucket_engine::{Classification, Index, Rules, Shelf, ShelfKey, VariantId};
use inquest_platform::{Error, Result, Txn};
use inquest_proto::Timestamp;
use inquest_proto::internal::v1::AcceptedReport;
use inquest_proto::names::{ProgramName, ProjectName};
use inquest_proto::v1::{Bucket, BucketCreated, Report, Sample, Trace, event::Data, report::Origin};

use crate::records::{self, BUCKETS, BucketRecord, Inputs, Sighting};
use crate::{Config, buckets, policy};

/// How many of a bucket's first reports from the field are kept whole.
const FIRST_SAMPLES: u64 = 5;
/// Beyond those, the first report of each new build is kept, up to this many samples in all.
const MAX_SAMPLES: u64 = 20;
/// How many of the builds that it was seen in most lately a bucket remembers.
const MAX_SIGHTINGS: usize = 16;
/// How many of the inputs that came with its latest reports a bucket remembers.
const MAX_INPUTS: usize = 4;

pub(crate) fn take(txn: &mut Txn, config: &Config, accepted: AcceptedReport) -> Result<()> {
    let AcceptedReport { project, report_id, report, full_text, trace, receive_time, .. } = accepted;
    let (report, trace) =
        report.zip(trace).ok_or_else(|| Error::Invalid("a report lacks its trace".into()))?;
    let program = ProjectName::new(&project)?.program(&report.program)?;
    let classification = Rules::built_in().classify(&(&trace).into());
    let id = assign(txn, &program, &classification)?;

    let key = records::row(&program, BUCKETS, &id);
    let stored: Option<BucketRecord> = txn.get(&key)?;
    let is_new = stored.is_none();
    let mut record = stored.unwrap_or_else(|| new_bucket(&program, &id, classification));
    let is_field = report.origin() != Origin::Generated;
    count(&mut record.bucket, &report, receive_time);
    let is_new_build = note_sighting(txn, &program, &mut record, &report, &trace);
    let has_first_input = note_inputs(txn, &program, &id, &report)?;

    let is_wanted =
        is_new || has_first_input || (is_field && (record.bucket.count <= FIRST_SAMPLES || is_new_build));
    if is_wanted && record.sample_count < MAX_SAMPLES {
        let name = format!("{}/samples/{report_id}", record.bucket.name);
        let sample = Sample {
            name,
            report: Some(report),
            full_text,
            trace: Some(trace.clone()),
            receive_time,
            variant: String::new(),
        };
        txn.put(records::samples(&program, &id).number(record.sample_count), &sample);
        record.sample_count += 1;
    }
    txn.put(key, &record);

    if is_new {
        records::note_owner(txn, &program, BUCKETS, &id)?;
        let bucket = Bucket { trace: Some(trace), ..buckets::describe(txn, &record)? };
        txn.emit(Data::BucketCreated(BucketCreated { bucket: Some(bucket) }))?;
    }
    if is_field && is_new_build { policy::consider(txn, config, &program, record) } else { Ok(()) }
}

/// Gives the id of the report's bucket, and stores what the index has learnt.
fn assign(txn: &mut Txn, program: &ProgramName, classification: &Classification) -> Result<String> {
    let row = |variant: VariantId| records::row(program, "variants", &variant.to_string());
    if let Some(bucket) = txn.get(&row(classification.variant(program.id())))? {
        return Ok(bucket);
    }
    let mut index = Index::new(Rules::built_in(), program.id());
    index.load(classification, |ShelfKey(key)| {
        let bytes: Option<Vec<u8>> = txn.get(&records::shelf(program, key))?;
        bytes.map(|bytes| Shelf::from_bytes(&bytes).map_err(|it| Error::Corrupt(it.to_string()))).transpose()
    })?;
    let assignment = index.assign(classification);
    for (ShelfKey(key), shelf) in index.changed() {
        txn.put(records::shelf(program, key), &shelf.to_bytes());
    }
    let joined = assignment.near.map(|near| txn.get(&row(near.variant))).transpose()?.flatten();
    let bucket = joined.unwrap_or_else(|| assignment.variant.to_string());
    txn.put(row(assignment.variant), &bucket);
    Ok(bucket)
}

fn new_bucket(program: &ProgramName, id: &str, classification: Classification) -> BucketRecord {
    let bucket = Bucket {
        name: program.child(BUCKETS, id),
        id: id.to_owned(),
        program: program.id().to_owned(),
        signature: classification.signature,
        explanation: classification.explanation,
        ..Bucket::default()
    };
    BucketRecord { bucket, ..BucketRecord::default() }
}

/// Reports may arrive in another order than they happened in.
fn count(bucket: &mut Bucket, report: &Report, receive_time: Option<Timestamp>) {
    match report.origin() {
        Origin::Generated => bucket.generated_count += 1,
        Origin::Field | Origin::Unspecified => bucket.count += 1,
    }
    let time = report.event_time.or(receive_time);
    let order = |time: &Timestamp| (time.seconds, time.nanos);
    bucket.first_seen_time = bucket.first_seen_time.into_iter().chain(time).min_by_key(order);
    bucket.last_seen_time = bucket.last_seen_time.into_iter().chain(time).max_by_key(order);
    if !report.version.is_empty() && (bucket.last_seen_time == time || bucket.last_version.is_empty()) {
        bucket.last_version.clone_from(&report.version);
    }
}

/// Remembers the report's inputs for the bucket's investigations, and says whether they are its first.
fn note_inputs(txn: &mut Txn, program: &ProgramName, bucket: &str, report: &Report) -> Result<bool> {
    let mut attachments: Vec<_> = report.attachments.iter().filter(|it| it.is_input()).cloned().collect();
    if attachments.is_empty() {
        return Ok(false);
    }
    let known: Inputs = txn.get(&records::inputs(program, bucket))?.unwrap_or_default();
    let is_first = known.attachments.is_empty();
    for earlier in known.attachments {
        if attachments.iter().all(|it| it.data != earlier.data) {
            attachments.push(earlier);
        }
    }
    attachments.truncate(MAX_INPUTS);
    txn.put(records::inputs(program, bucket), &Inputs { attachments });
    Ok(is_first)
}

/// Moves the report's build to the front, and says whether it had no hit from the field before.
fn note_sighting(
    txn: &mut Txn,
    program: &ProgramName,
    record: &mut BucketRecord,
    report: &Report,
    trace: &Trace,
) -> bool {
    let BucketRecord { bucket, sightings, .. } = record;
    let seen =
        Sighting { version: report.version.clone(), build_id: report.build_id.to_lowercase(), count: 0 };
    let known = sightings.iter().position(|it| it.version == seen.version && it.build_id == seen.build_id);
    let mut sighting = known.map_or(seen, |position| sightings.remove(position));
    let is_first = sighting.count == 0;
    if is_first {
        txn.put(records::trace(program, &bucket.id, &sighting), trace);
    }
    sighting.count += u64::from(report.origin() != Origin::Generated);
    sightings.insert(0, sighting);
    for forgotten in sightings.drain(sightings.len().min(MAX_SIGHTINGS)..) {
        txn.delete(records::trace(program, &bucket.id, &forgotten));
    }
    is_first
}
