//! Prepares buckets for a change in how reports are classified, so that each bucket keeps receiving its reports.
//!
//! There are two such changes: a release of Inquest with a new grouping version, and a build that adds packages to a
//! program's repository. Changes to a project's rules are handled by `rules` instead.

use std::cmp::Reverse;
use std::sync::Arc;

use inquest_bucket_engine::{BucketId, GROUPING_VERSION, OwnPackages, Rules};
use inquest_platform::{Error, Result, Task, TaskQueue, Txn};
use inquest_proto::names::{ProgramName, Programs};
use inquest_proto::v1::Sample;
use inquest_stacktrace::{Format, RelatedStack, Role, Trace};
use tonic::Status;

use crate::Service;
use crate::buckets::terms::TermWriter;
use crate::buckets::{Followups, UnitOfWork, aliases, commit};
use crate::classifier::Classifier;
use crate::records::{self, Grouping, Program, Stored};

const BUCKETS_PER_TRANSACTION: usize = 200;
const MAX_PACKAGES: usize = 512;

/// Each task names a program that has new packages waiting to be adopted.
pub(crate) static PREPARATIONS: TaskQueue<String> = TaskQueue::new("package-preparations");

/// Prepares the programs that were grouped by an earlier release. No report may be counted meanwhile. If this is
/// interrupted, it safely starts from scratch.
pub(crate) async fn upgrade(service: &Service) -> Result<()> {
    for program in service.ranking.each(|name, _| Some(name.clone())) {
        let stored = Program::load(&service.store, &program, Program::ID)?;
        let Some(version) = stored.map(|it| it.record.grouping_version).filter(|it| *it != GROUPING_VERSION)
        else {
            continue;
        };
        tracing::info!(%program, "preparing buckets for this release's grouping");
        let packages = Grouping::load(&service.store, &program, Grouping::ID)?.unwrap_or_default().packages;
        prepare(service, &program, OwnPackages(packages), Some(version)).await?;
        let finish = move |service: &Service, txn: &mut Txn| {
            let mut work = UnitOfWork::open(txn, &program, service.now())?;
            work.program.record.grouping_version = GROUPING_VERSION;
            commit(service, txn, work, Followups::default())
        };
        service.write(finish).await?;
    }
    Ok(())
}

/// Adds a build's packages to its program's. The packages of older builds stay, because those builds still send
/// reports.
pub(crate) fn add_packages(txn: &mut Txn, program: &ProgramName, packages: &[String]) -> Result<()> {
    let mut grouping = Grouping::load(txn, program, Grouping::ID)?.unwrap_or_default();
    let mut all =
        if grouping.next_packages.is_empty() { &grouping.packages } else { &grouping.next_packages }.clone();
    let known = all.len();
    let new: Vec<String> = packages.iter().filter(|it| !all.contains(it)).cloned().collect();
    all.extend(new.into_iter().take(MAX_PACKAGES.saturating_sub(known)));
    if all.len() == known {
        return Ok(());
    }
    if Program::load(txn, program, Program::ID)?.is_some() {
        grouping.next_packages = all;
        PREPARATIONS.enqueue(txn, program, "", &program.to_string())?;
    } else {
        (grouping.packages, grouping.next_packages) = (all, Vec::new());
    }
    txn.put(Grouping::key(program, Grouping::ID), &grouping);
    Ok(())
}

/// Prepares a program's buckets for its next packages, and then switches to them. A variant that is created meanwhile
/// is prepared when it is created.
pub(crate) async fn adopt_packages(service: Service, task: Task<String>) -> Result<(), Status> {
    let program = ProgramName::parse(&task.input)?;
    let next = Grouping::load(&service.store, &program, Grouping::ID)?.unwrap_or_default().next_packages;
    prepare(&service, &program, OwnPackages(next.clone()), None).await?;
    let finish = move |_: &Service, txn: &mut Txn| {
        let key = Grouping::key(&program, Grouping::ID);
        let is_current = txn.get::<Grouping>(&key)?.is_some_and(|it| it.next_packages == next);
        if task.finish(txn)? && is_current && !next.is_empty() {
            txn.put(key, &Grouping { packages: next, next_packages: Vec::new() });
        }
        Ok::<_, Error>(())
    };
    Ok(service.write(finish).await?)
}

/// Adds aliases for all of a program's buckets. `earlier` is the grouping version that created them, if it is not the
/// current one.
async fn prepare(
    service: &Service,
    program: &ProgramName,
    packages: OwnPackages,
    earlier: Option<u32>,
) -> Result<()> {
    // If the reports of two buckets now classify alike, the bucket that comes first in this order receives the new
    // ones.
    let programs = Programs::One(program.clone());
    let buckets = service.ranking.lowest(Some(&programs), usize::MAX, |row| {
        Some((row.is_ignored(), Reverse((row.is_triaged, row.count))))
    });
    let packages = Arc::new(packages);
    for (program, ids) in buckets {
        for ids in ids.chunks(BUCKETS_PER_TRANSACTION) {
            let (program, ids, packages) = (program.clone(), ids.to_vec(), packages.clone());
            let step = move |service: &Service, txn: &mut Txn| {
                let (mut work, mut terms) =
                    (UnitOfWork::open(txn, &program, service.now())?, TermWriter::default());
                let classifier = Classifier::load(&service.rules, txn, &program)?;
                let change = GroupingChange { rules: classifier.rules(), packages: &packages, earlier };
                for id in ids {
                    match prepare_bucket(service, &mut work, txn, &mut terms, change, id) {
                        // One corrupt bucket must not stop the others from receiving their reports.
                        Err(error @ Error::Corrupt(_)) => {
                            tracing::error!(%error, "a bucket could not be prepared")
                        }
                        result => result?,
                    }
                }
                terms.save(&mut work, txn)?;
                commit(service, txn, work, Followups::default())
            };
            service.write(step).await?;
        }
    }
    Ok(())
}

/// How reports will be classified from now on.
#[derive(Clone, Copy)]
struct GroupingChange<'a> {
    rules: &'a Rules,
    packages: &'a OwnPackages,
    /// The grouping version that created the buckets, if it is not the current one.
    earlier: Option<u32>,
}

fn prepare_bucket(
    service: &Service,
    work: &mut UnitOfWork,
    txn: &mut Txn,
    terms: &mut TermWriter,
    GroupingChange { rules, packages, earlier }: GroupingChange<'_>,
    bucket: BucketId,
) -> Result<()> {
    let Some(bucket) = work.buckets.find(txn, bucket)? else { return Ok(()) };
    let samples = bucket.record.samples.clone();
    for id in bucket.variants.clone() {
        let title = work.variants.get(txn, id)?.record.title.clone();
        if title.is_erased {
            continue;
        }
        let mut traces = vec![Trace::from(&title.load_trace(txn, &work.name)?)];
        // A sample without a build has a trace that new symbols have made out of date.
        for reference in samples.iter().filter(|it| it.variant() == id && it.build.is_some()) {
            let Some(sample) = reference.read(&service.samples)? else { continue };
            if earlier.is_some() {
                terms.add_sample(work, txn, id, &sample)?;
            }
            traces.push(reparsed(sample, earlier.is_some()));
        }
        if let Some(version) = earlier {
            let nodes = std::mem::take(&mut work.variants.edit(txn, id)?.index_nodes);
            nodes.into_iter().for_each(|node| txn.delete(records::index_node(&work.name, version, node)));
            let others: Vec<Trace> = traces.iter().flat_map(alternative_parses).collect();
            traces.extend(others);
        }
        traces.dedup();
        aliases::add_for_traces(work, txn, rules, packages, id, &traces)?;
    }
    Ok(())
}

/// The trace that a sample's report would have if it arrived now.
fn reparsed(sample: Sample, has_parser_changed: bool) -> Trace {
    let (report, stored) =
        (sample.report.unwrap_or_default(), Trace::from(&sample.trace.unwrap_or_default()));
    let fingerprint = report.expand_fingerprint(&stored.fingerprint);
    // If symbols supplied the stored frames' names, parsing the text again would lose them.
    let is_plain = stored.frames.iter().all(|frame| frame.offset.is_none() || frame.line.is_none());
    let text = Some(report.text()).filter(|_| has_parser_changed && is_plain && sample.full_text.is_none());
    match text.and_then(|text| inquest_stacktrace::parse(&inquest_text::decode(text)).ok()) {
        Some(read) => {
            let (kind, message) =
                if read.kind.is_empty() { (stored.kind, stored.message) } else { (read.kind, read.message) };
            Trace { kind, message, fingerprint, report_kind: stored.report_kind, ..read }
        }
        None => Trace { fingerprint, ..stored },
    }
}

/// The other traces that the report behind a stored trace might be parsed into now. They must be guessed, because an
/// SDK's event is not stored, and the trace does not show how its exceptions were linked.
fn alternative_parses(trace: &Trace) -> Vec<Trace> {
    let formats = [Format::Php, Format::Erlang].into_iter().filter(|_| trace.format == Format::Other);
    let mut readings: Vec<Trace> = formats.map(|format| Trace { format, ..trace.clone() }).collect();
    let mut reading = trace.clone();
    // Each exception in turn may have been merely handled or suppressed, in which case the next one is the failure.
    while matches!(trace.format, Format::Python | Format::Java)
        && reading.related.first().is_some_and(|stack| stack.role == Role::Wrapper)
    {
        let mut next = reading.related.remove(0);
        std::mem::swap(&mut reading.kind, &mut next.title);
        std::mem::swap(&mut reading.message, &mut next.message);
        std::mem::swap(&mut reading.frames, &mut next.frames);
        let wrappers = reading.related.iter().take_while(|stack| stack.role == Role::Wrapper).count();
        reading.related.insert(wrappers, RelatedStack { role: Role::Other, ..next });
        readings.push(reading.clone());
    }
    readings
}
