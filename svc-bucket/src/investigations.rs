//! The life of an investigation: it is opened, gains a part with each stage's event, and finishes once.

use std::time::{Duration, SystemTime};

use inquest_bucket_engine::{VariantId, stats};
use inquest_platform::{Error, Result, Store, Txn};
use inquest_proto::names::ProgramName;
use inquest_proto::stages::Stage;
use inquest_proto::time;
use inquest_proto::v1::investigation::{State, Trigger};
use inquest_proto::v1::{
    Attachment, Build, Investigation, InvestigationFinished, InvestigationOpened, InvestigationOptions,
    StageOutcome, TestCommand, TimelineEntry, Trace, VerificationProgressed, event::Data,
};

use crate::buckets::{Followups, UnitOfWork, commit, findings};
use crate::classifier::Classifier;
use crate::records::{
    self, Bucket, INVESTIGATION_ENTRIES, INVESTIGATIONS, InvestigationEntry, RUNNING, Source, Stored,
    Variant, build_digest,
};
use crate::{Service, present, verdict};

/// A longer timeline loses its oldest entries after the first revision's.
const MAX_TIMELINE_ENTRIES: usize = 100;
/// The opening, the stages and the end.
const FIRST_REVISION_ENTRIES: usize = Stage::ALL.len() + 2;

/// What an investigation of a bucket is to look at.
pub(crate) struct Plan {
    pub(crate) id: String,
    pub(crate) trigger: Trigger,
    pub(crate) build: Build,
    /// That build as the bucket's reports name it, if it has any from there.
    pub(crate) seen: Option<stats::Build>,
    /// The variant that was asked for.
    pub(crate) variant: Option<VariantId>,
    pub(crate) budget: Duration,
    pub(crate) good: String,
    pub(crate) test: Option<TestCommand>,
    pub(crate) random_seed: Option<u64>,
    pub(crate) skip_fix: bool,
    /// Inputs to try before those that came with the bucket's reports.
    pub(crate) inputs: Vec<Attachment>,
}

/// The caller stores the bucket.
pub(crate) fn open(
    service: &Service,
    txn: &mut Txn,
    program: &ProgramName,
    stored: &mut Bucket,
    plan: Plan,
) -> Result<Investigation> {
    let name = program.child(INVESTIGATIONS, &plan.id);
    stored.record.investigation.clone_from(&name);
    stored.record.investigated_version.clone_from(&plan.build.version);
    if stored.record.trigger() != Trigger::Regression || plan.trigger == Trigger::Regression {
        stored.record.set_trigger(Trigger::Unspecified);
    }

    let now = SystemTime::now();
    let deadline = time::timestamp(now + plan.budget + service.config.extra_time);
    let summary = format!("{} in version {}", stored.record.title.signature, plan.build.version);
    let mut bucket = present::bucket(txn, program, stored, &service.config)?;
    bucket.match_command.clear();
    let (variant, trace, source) = match trace_from(service, stored, &plan)? {
        Some((variant, trace, source)) => (Some(variant), trace, Some(source)),
        None => {
            let title = match plan.variant {
                Some(variant) => Variant::require(txn, program, variant)?.record.title,
                None => stored.record.title.clone(),
            };
            (plan.variant.or(stored.variants.first().copied()), title.load_trace(txn, program)?, None)
        }
    };
    let variant_source = plan.variant.map(|id| Variant::require(txn, program, id)).transpose()?;
    let source = source.or(variant_source.and_then(|variant| variant.record.source));
    let own_inputs =
        || stored.record.inputs.iter().filter(|it| plan.variant.is_none_or(|id| it.variant() == id));
    let sources = own_inputs().filter_map(|input| input.source.clone()).chain(source).collect();
    let attached = own_inputs().map(|input| input.attachment.clone());
    let inputs = plan.inputs.into_iter().chain(attached).take(Attachment::MAX_COUNT).collect();
    let mut investigation = Investigation {
        name: name.clone(),
        console_uri: service.config.page(&name),
        revision: 1,
        state: State::Running.into(),
        trigger: plan.trigger.into(),
        options: Some(InvestigationOptions {
            budget: Some(plan.budget.into()),
            good: plan.good,
            inputs,
            test: plan.test,
            random_seed: plan.random_seed,
            skip_fix: plan.skip_fix,
        }),
        bucket: Some(bucket),
        build: Some(plan.build),
        trace: Some(trace),
        variant: variant.map(|id| id.to_string()).unwrap_or_default(),
        create_time: Some(time::timestamp(now)),
        deadline_time: Some(deadline),
        ..Investigation::default()
    };
    add_to_timeline(&mut investigation, "investigation.opened", 1, Some(StageOutcome::succeeded(summary)));

    let listing =
        InvestigationEntry::new(name, txn.next_number()?, deadline, sources, stored.record.title.trace_id());
    txn.put(records::row(program, INVESTIGATION_ENTRIES, &plan.id), &listing);
    txn.put(records::row(program, RUNNING, &plan.id), &listing);
    txn.put(records::row(program, INVESTIGATIONS, &plan.id), &investigation);
    txn.put(records::program_of_key(program, &plan.id), &program.id().to_owned());
    txn.emit(Data::InvestigationOpened(InvestigationOpened { investigation: Some(investigation.clone()) }))?;
    Ok(investigation)
}

/// The variant and the trace of a sample from the case's build, whose line numbers are the build's own.
fn trace_from(service: &Service, bucket: &Bucket, plan: &Plan) -> Result<Option<(VariantId, Trace, Source)>> {
    let Some(seen) = &plan.seen else { return Ok(None) };
    let build = Some(build_digest(&seen.version, &seen.build_id));
    let mut samples =
        bucket.record.samples.iter().filter(|it| plan.variant.is_none_or(|id| it.variant() == id));
    let Some(reference) = samples.find(|sample| sample.build == build) else { return Ok(None) };
    let sample = reference.read(&service.samples)?;
    Ok(sample.and_then(|sample| Some((reference.variant(), sample.trace.clone()?, Source::of(&sample)))))
}

/// Removes the finished investigations whose deadlines were before this time, unless a bucket still needs them.
pub(crate) fn remove_older(store: &Store, txn: &mut Txn, time: u64) -> Result<()> {
    for entry in store.scan_table::<InvestigationEntry>(INVESTIGATION_ENTRIES) {
        let (key, listing) = entry?;
        let (program, id) = ProgramName::parse_child(&listing.investigation, INVESTIGATIONS)?;
        if listing.deadline.seconds < time as i64
            && txn.get::<InvestigationEntry>(&records::row(&program, RUNNING, &id))?.is_none()
            && !is_needed(txn, &program, &id)?
        {
            txn.delete(key);
            txn.delete(records::row(&program, INVESTIGATIONS, &id));
            txn.delete(records::program_of_key(&program, &id));
        }
    }
    Ok(())
}

/// A bucket needs the investigation that it names. While it is open, it also needs any that verified a commit.
fn is_needed(txn: &Txn, program: &ProgramName, id: &str) -> Result<bool> {
    let Some(investigation) = txn.get::<Investigation>(&records::row(program, INVESTIGATIONS, id))? else {
        return Ok(false);
    };
    let Some(id) = investigation.bucket.as_ref().and_then(|bucket| records::parse_bucket_id(&bucket.id))
    else {
        return Ok(false);
    };
    let Some(Bucket { record: bucket, .. }) = Bucket::load_following_merge(txn, program, id)? else {
        return Ok(false);
    };
    let is_verified = investigation.verification.is_some_and(|it| it.culprit.is_some());
    Ok(bucket.investigation == investigation.name || (is_verified && bucket.is_open()))
}

/// Folds a stage's event into its investigation. Other events change nothing.
pub(crate) fn handle_event(service: &Service, txn: &mut Txn, data: Data) -> Result<()> {
    if let Data::VerificationProgressed(VerificationProgressed { investigation: Some(received) }) = data {
        return handle_progress(txn, received);
    }
    let (Some(stage), Some(received)) = (Stage::ended_by(&data), data.investigation()) else { return Ok(()) };
    let (program, id) = ProgramName::parse_child(&received.name, INVESTIGATIONS)?;
    let key = records::row(&program, INVESTIGATIONS, &id);
    let Some(mut investigation) = txn.get::<Investigation>(&key)? else { return Ok(()) };
    let event = stage.event();
    let is_repeat =
        investigation.timeline.iter().any(|it| it.event == event && it.revision == received.revision);
    // A cancelled investigation builds nothing more, but labels still rank its lines and commits.
    let is_cancelled = investigation.state() == State::Cancelled;
    if is_repeat || (is_cancelled && received.revision <= 1) {
        return Ok(());
    }

    // A label may start a new ranking while the stages of the old one are still at work. Their rankings are
    // then out of date, but what their runs proved holds.
    let is_current = received.revision >= investigation.revision;
    // A proof outlasts a later verification that finds none, and replaces such a one.
    let proves = |it: &Investigation| it.verification.as_ref().is_some_and(|it| it.culprit.is_some());
    let follows_proof = stage >= Stage::Verification;
    let replaces = if follows_proof && proves(&investigation) != proves(received) {
        proves(received)
    } else {
        is_current
    };
    let is_wanted = !(is_cancelled && follows_proof);
    if is_wanted && stage.has_part(received) && (replaces || !stage.has_part(&investigation)) {
        stage.copy_part(received, &mut investigation);
    }
    if stage == Stage::Localization && is_current {
        // These lines have the latest labels, and those that were ranked with the cause do not.
        investigation.cause_localization.iter_mut().for_each(|part| part.lines.clear());
    }
    investigation.verification_progress.take_if(|_| investigation.verification.is_some());
    investigation.revision = investigation.revision.max(received.revision);
    add_to_timeline(&mut investigation, event, received.revision, stage.outcome(received).cloned());

    if stage == Stage::Verification {
        record_finding(service, txn, &program, &investigation)?;
    }
    if is_cancelled {
        let reason = format!("Cancelled during {}.", Stage::awaited_by(&investigation).noun());
        verdict::set_cancelled(&mut investigation, &reason);
    } else if investigation.state() != State::Running {
        verdict::set(&mut investigation);
    } else if stage == Stage::LAST {
        verdict::set(&mut investigation);
        let outcome = StageOutcome::succeeded(summary(&investigation));
        return finish(txn, investigation, outcome).map(drop);
    }
    txn.put(key, &investigation);
    Ok(())
}

fn record_finding(
    service: &Service,
    txn: &mut Txn,
    program: &ProgramName,
    investigation: &Investigation,
) -> Result<()> {
    let (mut work, mut followups) = (UnitOfWork::open(txn, program, service.now())?, Followups::default());
    // Committing would create the record of a program that has been erased or has expired.
    if !work.program.has_traces() {
        return Ok(());
    }
    let classifier = Classifier::load(&service.rules, txn, program)?;
    findings::record(&mut work, txn, &mut followups.history, &classifier, investigation)?;
    commit(service, txn, work, followups)
}

/// Keeps the commits that a proof has tried so far, for those who watch or cancel the investigation.
fn handle_progress(txn: &mut Txn, received: Investigation) -> Result<()> {
    let (program, id) = ProgramName::parse_child(&received.name, INVESTIGATIONS)?;
    let key = records::row(&program, INVESTIGATIONS, &id);
    if let Some(known) = txn.get::<Investigation>(&key)?.filter(|it| it.state() == State::Running) {
        txn.put(key, &Investigation { verification_progress: received.verification_progress, ..known });
    }
    Ok(())
}

/// Stops an investigation, keeping what its stages have found.
pub(crate) fn cancel(txn: &mut Txn, mut investigation: Investigation) -> Result<Investigation> {
    if investigation.state() != State::Running {
        return Ok(investigation);
    }
    let summary = format!("Cancelled during {}.", Stage::awaited_by(&investigation).noun());
    verdict::set_cancelled(&mut investigation, &summary);
    finish(txn, investigation, StageOutcome::skipped(summary))
}

/// Finishes the investigations that have passed their deadline with what they have.
pub(crate) async fn finish_overdue(store: &Store) -> Result<()> {
    let now = time::now().seconds;
    let running: Vec<_> = store.scan_table::<InvestigationEntry>(RUNNING).collect::<Result<_>>()?;
    for (_, listing) in running.into_iter().filter(|(_, listing)| listing.deadline.seconds < now) {
        let (program, id) = ProgramName::parse_child(&listing.investigation, INVESTIGATIONS)?;
        let mut txn = store.begin().await;
        let stored: Option<Investigation> = txn.get(&records::row(&program, INVESTIGATIONS, &id))?;
        if let Some(mut investigation) = stored.filter(|it| it.state() == State::Running) {
            let reason = format!("The deadline passed during {}.", Stage::awaited_by(&investigation).noun());
            verdict::set(&mut investigation);
            let summary = format!("{reason} {}", summary(&investigation));
            investigation.verdict.get_or_insert_default().summary = summary;
            finish(&mut txn, investigation, StageOutcome::partial(reason))?;
        }
        txn.commit().await?;
    }
    Ok(())
}

/// Stores an investigation that has just got its final state, and announces it.
fn finish(txn: &mut Txn, mut investigation: Investigation, outcome: StageOutcome) -> Result<Investigation> {
    let (program, id) = ProgramName::parse_child(&investigation.name, INVESTIGATIONS)?;
    let revision = investigation.revision;
    add_to_timeline(&mut investigation, "investigation.finished", revision, Some(outcome));
    investigation.end_time = Some(time::now());
    txn.delete(records::row(&program, RUNNING, &id));
    txn.put(records::row(&program, INVESTIGATIONS, &id), &investigation);
    let event = |investigation| {
        Data::InvestigationFinished(InvestigationFinished { investigation: Some(investigation) })
    };
    match txn.emit(event(investigation.clone())) {
        // The end must be announced even if the stages' parts and the verdict do not fit one event.
        Err(Error::TooLarge { .. }) => txn.emit(event(abridged(investigation.clone())))?,
        emitted => emitted?,
    }
    Ok(investigation)
}

/// An investigation as lists show it: without its trace and parts, and with the head of its verdict.
pub(crate) fn abridged(mut investigation: Investigation) -> Investigation {
    if let Some(verdict) = &mut investigation.verdict {
        verdict.lines.truncate(1);
        verdict.commits.truncate(1);
    }
    Stage::ALL.iter().for_each(|stage| stage.clear_part(&mut investigation));
    Investigation { trace: None, verification_progress: None, ..investigation }
}

fn add_to_timeline(
    investigation: &mut Investigation,
    event: &str,
    revision: u32,
    outcome: Option<StageOutcome>,
) {
    let timeline = &mut investigation.timeline;
    if timeline.len() == MAX_TIMELINE_ENTRIES {
        timeline.remove(FIRST_REVISION_ENTRIES);
    }
    timeline.push(TimelineEntry { event: event.to_owned(), time: Some(time::now()), revision, outcome });
}

fn summary(investigation: &Investigation) -> &str {
    investigation.verdict.as_ref().map_or("", |verdict| &verdict.summary)
}
