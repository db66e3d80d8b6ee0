//! Opens an investigation of a bucket.

use std::time::{Duration, SystemTime};

use inquest_bucket_engine::{VariantId, stats};
use inquest_platform::{Result, Txn};
use inquest_proto::names::ProgramName;
use inquest_proto::time;
use inquest_proto::v1::investigation::{State, Trigger};
use inquest_proto::v1::{
    Attachment, Build, Investigation, InvestigationOpened, InvestigationOptions, StageOutcome, TestCommand,
    Trace, event::Data,
};

use super::timeline;
use crate::records::{
    self, Bucket, INVESTIGATION_ENTRIES, INVESTIGATIONS, InvestigationEntry, RUNNING, ReportIdentity, Stored,
    Variant, build_digest,
};
use crate::{Service, present};

/// What an investigation should look at, and its options.
pub(crate) struct Plan {
    pub(crate) id: String,
    pub(crate) trigger: Trigger,
    pub(crate) build: Build,
    /// The same build as the bucket's reports name it, if any of them came from it.
    pub(crate) seen: Option<stats::Build>,
    /// The variant that the request named.
    pub(crate) variant: Option<VariantId>,
    pub(crate) budget: Duration,
    pub(crate) good: String,
    pub(crate) test: Option<TestCommand>,
    pub(crate) random_seed: Option<u64>,
    pub(crate) skip_fix: bool,
    /// Inputs to try before those that came with the bucket's reports.
    pub(crate) inputs: Vec<Attachment>,
}

/// Stores a new investigation and publishes `investigation.opened`. The caller must store the changed bucket.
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
    timeline::add(&mut investigation, "investigation.opened", 1, Some(StageOutcome::succeeded(summary)));

    let listing =
        InvestigationEntry::new(name, txn.next_number()?, deadline, sources, stored.record.title.trace_id());
    txn.put(records::row(program, INVESTIGATION_ENTRIES, &plan.id), &listing);
    txn.put(records::row(program, RUNNING, &plan.id), &listing);
    txn.put(records::row(program, INVESTIGATIONS, &plan.id), &investigation);
    txn.put(records::program_of_key(program, &plan.id), &program.id().to_owned());
    txn.emit(Data::InvestigationOpened(InvestigationOpened { investigation: Some(investigation.clone()) }))?;
    Ok(investigation)
}

/// The variant, trace and source of a sample from the plan's build, so that the line numbers match that build.
fn trace_from(
    service: &Service,
    bucket: &Bucket,
    plan: &Plan,
) -> Result<Option<(VariantId, Trace, ReportIdentity)>> {
    let Some(seen) = &plan.seen else { return Ok(None) };
    let build = Some(build_digest(&seen.version, &seen.build_id));
    let mut samples =
        bucket.record.samples.iter().filter(|it| plan.variant.is_none_or(|id| it.variant() == id));
    let Some(reference) = samples.find(|sample| sample.build == build) else { return Ok(None) };
    let sample = reference.read(&service.samples)?;
    Ok(sample
        .and_then(|sample| Some((reference.variant(), sample.trace.clone()?, ReportIdentity::of(&sample)))))
}
