//! Counts reports and labels.

use std::collections::BTreeMap;

use inquest_bucket_engine::stats::{Hit, Occurrence, Profile, Scope, Tally};
use inquest_bucket_engine::{Classification, VariantId};
use inquest_platform::{Cause, Error, Result, Txn};
use inquest_proto::Timestamp;
use inquest_proto::internal::v1::{AcceptedReport, Attributes, LabelHits};
use inquest_proto::v1::{Report, Sample, Trace, report::Origin};
use inquest_stacktrace::file_name;
use prost::Message;

use super::{Change, Desk};
use crate::receipts::ReportBlobs;
use crate::records::{self, Read, Source, build_digest};
use crate::{builds, search};

/// A longer value, such as a command line, is no property that machines share.
pub(super) const MAX_FEATURE_BYTES: usize = 128;
const MAX_PROFILE_MODULES: usize = 300;

impl Desk {
    /// Files and counts a report that has its trace, and keeps it if its bucket wants it.
    pub(crate) fn take_report(
        &mut self,
        txn: &Txn,
        accepted: AcceptedReport,
        classification: &Classification,
        cause: &Cause,
    ) -> Result<VariantId> {
        let AcceptedReport { report_id, report, full_text, trace, receive_time, user_hash, .. } = accepted;
        let (report, trace) =
            report.zip(trace).ok_or_else(|| Error::Invalid("a report lacks its trace".into()))?;
        let (variant, is_new) = self.file(txn, classification, &trace, cause)?;
        let source = || Source::new(&report_id, &report, receive_time);
        if is_new {
            self.variants.edit(txn, variant)?.record.source = Some(source());
        } else if self.variants.get(txn, variant)?.record.title.is_erased {
            self.give_trace(txn, variant, trace.without_data(), source())?;
        }
        let bucket = self.variants.get(txn, variant)?.record.bucket;
        self.pending.hit.insert(bucket, cause.clone());

        let build_id = report.build_id.to_lowercase();
        let time = self.time_of(report.event_time.or(receive_time));
        let environment =
            self.environment(txn, Report::environment_in(&report.attributes), &report.version)?;
        let hit = Hit {
            time,
            version: &report.version,
            build_id: &build_id,
            user: user(user_hash),
            ..self.hit_in(&environment)
        };
        let build = build_digest(hit.version, hit.build_id);
        let breakdown = &self.buckets.get(txn, bucket)?.counts.tally.details.breakdown;
        let there = Scope { version: Some(hit.version), environment: Some(hit.environment), since: None };
        let is_first_there = report.origin() != Origin::Generated && breakdown.last_seen(there).is_none();
        if report.origin() == Origin::Generated {
            self.tally(txn, variant, |tally| tally.add_generated(&hit))?;
        } else {
            self.count(txn, variant, &hit)?;
            let occurrence = occurrence(&hit, &report_id);
            self.index_attributes(txn, variant, &report.attributes, occurrence)?;
            self.sight(search::of_report(&report_id), variant, occurrence);
            self.profile(txn, variant, &hit, &report.attributes, Some(&trace))?;
            if let Some(label) = &report.label {
                let is_vague = classification.blamed_frame != Some(0) && label.stack_digest.is_empty();
                self.learn_label(txn, label, variant, build, is_vague)?;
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
        self.pending.receipts.extend(ReportBlobs::of(&sample, variant, self.now));
        self.offer_sample(txn, sample, variant, build, is_new || is_first_there)?;
        Ok(VariantId(variant))
    }

    /// Counts the hits of a label for the variant that it came with first.
    pub(crate) fn take_hits(
        &mut self,
        txn: &Txn,
        LabelHits { label, hits }: LabelHits,
        receive_time: Option<Timestamp>,
        cause: &Cause,
    ) -> Result<()> {
        let label = label.unwrap_or_default();
        let variant = self.attribute(txn, &label, hits.len() as u64)?;
        if let Some(variant) = variant {
            self.pending.hit.insert(self.variants.get(txn, variant)?.record.bucket, cause.clone());
        }
        for counted in &hits {
            let time = self.time_of(counted.event_time.or(receive_time));
            let environment = self.environment(txn, &counted.environment, &label.version)?;
            let hit = Hit {
                time,
                version: &label.version,
                build_id: &label.build_id,
                user: user(counted.user_hash),
                ..self.hit_in(&environment)
            };
            match variant {
                Some(variant) => {
                    self.count(txn, variant, &hit)?;
                    if !counted.attributes.is_empty() {
                        let attributes =
                            Attributes::decode(&counted.attributes[..]).unwrap_or_default().values;
                        self.index_attributes(txn, variant, &attributes, occurrence(&hit, ""))?;
                        self.profile(txn, variant, &hit, &attributes, None)?;
                    }
                }
                None => {
                    self.program.tally.add(&hit);
                    self.program.record.unattributed += 1;
                }
            }
        }
        Ok(())
    }

    /// Changes the tallies of a variant and of its bucket alike, and gives the bucket's id and answer.
    pub(super) fn tally<T>(
        &mut self,
        store: &impl Read,
        variant: u64,
        change: impl Fn(&mut Tally) -> T,
    ) -> Result<(u64, T)> {
        let found = self.variants.get(store, variant)?;
        let id = found.record.bucket;
        if found.counts.is_some() {
            change(&mut self.variants.edit(store, variant)?.counts.get_or_insert_default().tally);
        }
        let bucket = self.buckets.edit(store, id)?;
        bucket.record.active_time = self.now;
        Ok((id, change(&mut bucket.counts.tally)))
    }

    fn count(&mut self, txn: &Txn, variant: u64, hit: &Hit<'_>) -> Result<()> {
        self.program.tally.add(hit);
        self.program.record.watched_since.get_or_insert(self.now);
        self.program.releases.record(hit.version, self.now);
        hit.user.into_iter().for_each(|user| self.sight(search::of_user(user), variant, occurrence(hit, "")));
        let is_known = |tally: &Tally| {
            hit.environment.is_empty() || tally.details.breakdown.has_environment(hit.environment)
        };
        let add = |tally: &mut Tally| (!is_known(tally), tally.add(hit), is_known(tally));
        let (bucket, (was_unknown, is_new_build, is_kept)) = self.tally(txn, variant, add)?;
        if was_unknown && is_kept && !self.pending.created.contains(&bucket) {
            let summary = format!("It was first hit in {}.", hit.environment);
            let change = Change::extending("bucket.created", hit.environment, summary);
            self.announce(bucket, change);
        }
        if hit.is_unwatched {
            return Ok(());
        }
        if is_new_build {
            self.pending.candidates.insert(bucket);
        }
        self.reconsider_state(txn, bucket, hit)
    }

    /// The environment that a hit names, or else the only ring of its version.
    fn environment(&mut self, txn: &Txn, named: &str, version: &str) -> Result<String> {
        if !named.is_empty() || version.is_empty() {
            return Ok(named.to_owned());
        }
        if !self.rings.contains_key(version) {
            self.rings.insert(version.to_owned(), builds::only_ring(txn, &self.name, version)?);
        }
        Ok(self.rings[version].clone())
    }

    fn hit_in<'e>(&self, environment: &'e str) -> Hit<'e> {
        let watched = &self.watched_environments;
        let is_watched =
            watched.is_empty() || environment.is_empty() || watched.iter().any(|it| it == environment);
        Hit { environment, is_unwatched: !is_watched, ..Hit::default() }
    }

    /// Keeps what a hit says of its machine, if that is in one of the panels.
    fn profile(
        &mut self,
        txn: &Txn,
        id: u64,
        hit: &Hit<'_>,
        attributes: &BTreeMap<String, String>,
        trace: Option<&Trace>,
    ) -> Result<()> {
        let profile = || {
            let version = (Profile::VERSION, hit.version);
            let attributes = attributes.iter().map(|(key, value)| (key.as_str(), value.as_str()));
            let modules = trace.into_iter().flat_map(loaded_modules).map(|name| (Profile::MODULE, name));
            let features = attributes.chain([version]).chain(modules);
            let features = features.filter(|(_, value)| (1..=MAX_FEATURE_BYTES).contains(&value.len()));
            Profile { user: hit.user, features: features.collect() }
        };
        let (machine, now) = (hit.user.unwrap_or_else(|| profile().machine()), self.now);
        if self.wants_profile(txn, id, machine)? {
            let place = self.service.profiles.append(&self.name, &records::pack(&(id, profile())), now)?;
            self.program.baseline.insert(machine, place, now);
            let variant = self.variants.edit(txn, id)?;
            let of_bucket = &mut self.buckets.edit(txn, variant.record.bucket)?.counts;
            for counts in variant.counts.iter_mut().chain([of_bucket]) {
                counts.panel.insert(machine, place, now);
            }
        }
        Ok(())
    }

    fn wants_profile(&mut self, txn: &Txn, variant: u64, machine: u64) -> Result<bool> {
        let variant = self.variants.get(txn, variant)?;
        let mut counts = variant.counts.iter().chain([&self.buckets.get(txn, variant.record.bucket)?.counts]);
        Ok(counts.any(|counts| counts.panel.wants(machine, self.now))
            || self.program.baseline.wants(machine, self.now))
    }

    fn time_of(&self, time: Option<Timestamp>) -> u64 {
        time.map_or(self.now, |time| (time.seconds.max(0) as u64).min(self.now))
    }
}

fn user(hash: u64) -> Option<u64> {
    (hash != 0).then_some(hash)
}

/// The names of a process's modules. A text names only those on its stacks, which would pass for a
/// property of the bucket's machines, so such a list counts as none.
fn loaded_modules(trace: &Trace) -> impl Iterator<Item = &str> {
    let frames = || trace.frames.iter().chain(trace.related.iter().flat_map(|stack| &stack.frames));
    let is_whole = trace.modules.iter().any(|module| frames().all(|frame| frame.module != module.path));
    trace
        .modules
        .iter()
        .filter(move |_| is_whole)
        .take(MAX_PROFILE_MODULES)
        .map(|module| file_name(&module.path))
}

fn occurrence(hit: &Hit<'_>, report_id: &str) -> Occurrence {
    Occurrence::new(hit.environment, hit.time, Occurrence::sender(hit.user, report_id))
}
