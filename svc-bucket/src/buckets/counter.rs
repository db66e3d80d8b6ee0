//! Counts one program's reports and crash key hits. This is the hot path of intake.

use inquest_bucket_engine::stats::{Hit, Occurrence, Scope, Tally};
use inquest_bucket_engine::{Classification, VariantId};
use inquest_platform::{Error, Result, TracingContext, Txn};
use inquest_proto::Timestamp;
use inquest_proto::internal::v1::{AcceptedReport, Attributes, LabelHits};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::{Report, Sample, Trace, report::Origin};
use prost::Message;

use super::assign::{self, Assigner};
use super::environments::Environments;
use super::history::Change;
use super::samples::{self, OfferedSample};
use super::terms::TermWriter;
use super::{Followups, UnitOfWork, alerts, commit, crash_keys, profiles, tallies};
use crate::Service;
use crate::classifier::Classifier;
use crate::records::{ReportBlobs, ReportIdentity, blobs_of, build_digest, report_term, user_term};
use crate::sample_blobs::KeptBlobs;

/// Bounds a transaction's memory, and the time for which it blocks other writers.
const MAX_ROWS: usize = 4000;
/// This many term entries cost about as much as one other row.
const TERM_ENTRIES_PER_ROW: usize = 16;

/// Passes each report of one transaction through the steps of intake.
pub(crate) struct Counter<'s> {
    service: &'s Service,
    pub(crate) work: UnitOfWork,
    pub(crate) blobs: KeptBlobs,
    followups: Followups,
    assigner: Assigner,
    environments: Environments,
    terms: TermWriter,
}

impl<'s> Counter<'s> {
    pub(crate) fn open(service: &'s Service, txn: &Txn, program: &ProgramName) -> Result<Self> {
        Ok(Self {
            service,
            work: UnitOfWork::open(txn, program, service.now())?,
            blobs: KeptBlobs::default(),
            followups: Followups::default(),
            assigner: Assigner::new(Classifier::load(&service.rules, txn, program)?),
            environments: Environments::new(service.settings.watched_environments(program.project())),
            terms: TermWriter::default(),
        })
    }

    pub(crate) fn classify(&self, trace: &Trace) -> Classification {
        self.assigner.classifier.classify(trace)
    }

    /// The share of one transaction's capacity that this counter uses, where 1 is all of it.
    pub(crate) fn fullness(&self) -> f64 {
        (self.work.changed_rows() + self.terms.len() / TERM_ENTRIES_PER_ROW) as f64 / MAX_ROWS as f64
    }

    /// Assigns a report that has its trace to a variant, counts it, and stores it as a sample if the bucket wants one.
    pub(crate) fn count_report(
        &mut self,
        txn: &mut Txn,
        accepted: AcceptedReport,
        classification: &Classification,
        tracing_context: &TracingContext,
    ) -> Result<VariantId> {
        let AcceptedReport { report_id, report, full_text, trace, receive_time, user_hash, .. } = accepted;
        let (report, trace) =
            report.zip(trace).ok_or_else(|| Error::Invalid("a report has no trace".into()))?;
        let (work, followups) = (&mut self.work, &mut self.followups);
        let (variant, is_new) =
            self.assigner.assign(work, txn, followups, classification, &trace, tracing_context)?;
        let source = || ReportIdentity::new(&report_id, &report, receive_time);
        if is_new {
            work.variants.edit(txn, variant)?.record.source = Some(source());
        } else if work.variants.get(txn, variant)?.record.title.is_erased {
            let (changes, classifier) = (&mut followups.membership, &self.assigner.classifier);
            assign::adopt_trace(work, txn, changes, classifier, variant, trace.without_data(), source())?;
        }
        let bucket = work.variants.get(txn, variant)?.bucket;
        followups.history.record_hit(bucket, tracing_context);

        let build_id = report.build_id.to_lowercase();
        let named = Report::environment_in(&report.attributes);
        let environment = self.environments.resolve(txn, &work.name, named, &report.version)?;
        let hit = Hit {
            time: hit_time(report.event_time.or(receive_time), work.now),
            version: &report.version,
            build_id: &build_id,
            user: user(user_hash),
            ..self.environments.hit_in(&environment)
        };
        let build = build_digest(hit.version, hit.build_id);
        let breakdown = &work.buckets.get(txn, bucket)?.counts.tally.details.breakdown;
        let scope = Scope { version: Some(hit.version), environment: Some(hit.environment), since: None };
        let is_first_in_scope = report.origin() != Origin::Generated && breakdown.last_seen(scope).is_none();
        if report.origin() == Origin::Generated {
            tallies::update(work, txn, variant, |tally| tally.add_generated(&hit))?;
        } else {
            self.count_hit(txn, variant, &hit)?;
            let (work, occurrence) = (&mut self.work, occurrence(&hit, &report_id));
            self.terms.add_attributes(work, txn, variant, &report.attributes, occurrence)?;
            self.terms.add(report_term(&report_id), variant, occurrence);
            profiles::offer(
                work,
                txn,
                &self.service.profiles,
                variant,
                &hit,
                &report.attributes,
                Some(&trace),
            )?;
            if let Some(key) = &report.label {
                let is_vague = classification.blamed_frame != Some(0) && key.stack_digest.is_empty();
                crash_keys::link(work, txn, &mut self.followups.advice, key, variant, build, is_vague)?;
            }
        }
        let sample = Sample {
            name: report_id,
            report: Some(report),
            full_text,
            trace: Some(trace),
            receive_time,
            ..Sample::default()
        };
        if let Some(blobs) = ReportBlobs::of(&sample, variant, self.work.now) {
            txn.put(blobs.key(&self.work.name), &blobs);
        }
        let candidate = OfferedSample {
            sample: &sample,
            variant,
            build,
            is_first_of_its_kind: is_new || is_first_in_scope,
        };
        let Followups { history, advice, .. } = &mut self.followups;
        if samples::offer(&mut self.work, txn, history, advice, &self.service.samples, candidate)? {
            blobs_of(&sample).for_each(|blob| self.blobs.add(blob));
        }
        Ok(variant)
    }

    /// Counts the hits of a crash key for the first variant that was reported with that key.
    pub(crate) fn count_crash_key(
        &mut self,
        txn: &Txn,
        LabelHits { label: key, hits }: LabelHits,
        receive_time: Option<Timestamp>,
        tracing_context: &TracingContext,
    ) -> Result<()> {
        let (key, Followups { history, advice, .. }) = (key.unwrap_or_default(), &mut self.followups);
        let variant = crash_keys::attribute(&mut self.work, txn, advice, &key, hits.len() as u64)?;
        if let Some(variant) = variant {
            history.record_hit(self.work.variants.get(txn, variant)?.bucket, tracing_context);
        }
        for counted in &hits {
            let environment =
                self.environments.resolve(txn, &self.work.name, &counted.environment, &key.version)?;
            let hit = Hit {
                time: hit_time(counted.event_time.or(receive_time), self.work.now),
                version: &key.version,
                build_id: &key.build_id,
                user: user(counted.user_hash),
                ..self.environments.hit_in(&environment)
            };
            let Some(variant) = variant else {
                self.work.program.tally.add(&hit);
                self.work.program.record.unattributed += 1;
                continue;
            };
            self.count_hit(txn, variant, &hit)?;
            if !counted.attributes.is_empty() {
                let attributes = Attributes::decode(&counted.attributes[..]).unwrap_or_default().values;
                self.terms.add_attributes(&mut self.work, txn, variant, &attributes, occurrence(&hit, ""))?;
                profiles::offer(
                    &mut self.work,
                    txn,
                    &self.service.profiles,
                    variant,
                    &hit,
                    &attributes,
                    None,
                )?;
            }
        }
        Ok(())
    }

    pub(crate) fn commit(self, txn: &mut Txn) -> Result<()> {
        let Self { service, mut work, followups, terms, blobs, .. } = self;
        terms.save(&mut work, txn)?;
        blobs.enqueue(service, txn, &work.name)?;
        commit(service, txn, work, followups)
    }

    fn count_hit(&mut self, txn: &Txn, variant: VariantId, hit: &Hit<'_>) -> Result<()> {
        let (work, Followups { history, candidates, membership, .. }) = (&mut self.work, &mut self.followups);
        work.program.tally.add(hit);
        work.program.record.watched_since.get_or_insert(work.now);
        work.program.releases.record(hit.version, work.now);
        if let Some(user) = hit.user {
            self.terms.add(user_term(user), variant, occurrence(hit, ""));
        }
        let has_environment = |tally: &Tally| {
            hit.environment.is_empty() || tally.details.breakdown.has_environment(hit.environment)
        };
        let add = |tally: &mut Tally| (has_environment(tally), tally.add(hit), has_environment(tally));
        let (bucket, (was_known, is_new_build, is_known)) = tallies::update(work, txn, variant, add)?;
        if !was_known && is_known && !membership.created.contains(&bucket) {
            let summary = format!("It was first hit in {}.", hit.environment);
            history.announce(bucket, Change::extending("bucket.created", hit.environment, summary));
        }
        if hit.is_unwatched {
            return Ok(());
        }
        if is_new_build {
            candidates.insert(bucket);
        }
        alerts::reopen_if_due(work, txn, history, candidates, bucket, hit)
    }
}

/// The time of a hit, which is never in the future.
fn hit_time(time: Option<Timestamp>, now: u64) -> u64 {
    time.map_or(now, |time| (time.seconds.max(0) as u64).min(now))
}

fn user(hash: u64) -> Option<u64> {
    (hash != 0).then_some(hash)
}

fn occurrence(hit: &Hit<'_>, report_id: &str) -> Occurrence {
    Occurrence::new(hit.environment, hit.time, Occurrence::sender(hit.user, report_id))
}
