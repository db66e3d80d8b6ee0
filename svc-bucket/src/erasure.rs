//! This service's part of an erasure. Only this service knows which buckets and investigations hold a report's data.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use inquest_platform::{ArchivePosition, Eraser, ErasureTxn, Key, Result, blob_names, blocking};
use inquest_proto::internal::{ErasureScope, Target};
use inquest_proto::names::{ProgramName, Programs, id_of};
use inquest_proto::v1::Investigation;
use prost::Message;

use crate::buckets::erase::{self, Erased, Selector};
use crate::buckets::{Followups, UnitOfWork, commit};

use crate::records::{
    self, BUCKETS, Bucket, INVESTIGATION_ENTRIES, INVESTIGATION_PROGRAMS, INVESTIGATIONS, InvestigationEntry,
    Program, RUNNING, ReportIdentity, Stored, Variant,
};
use crate::{Service, symbols};

/// A job may report a crash this long after its investigation has ended.
const LATE_REPORT_SECONDS: i64 = 60;

#[tonic::async_trait]
impl Eraser for Service {
    fn index_tables(&self) -> &'static [&'static str] {
        &[INVESTIGATION_PROGRAMS, symbols::WAITERS]
    }

    async fn prepare(&self, scope: &ErasureScope) -> Result<()> {
        self.ranking.until_loaded().await;
        match scope.whole() {
            Some(_) => Ok(()),
            // A report's bucket and profile are known only after it has been counted.
            None => self.platform.until_work_is_settled(&self.store).await,
        }
    }

    fn erase(&self, erasing: &mut ErasureTxn<'_>) -> Result<()> {
        let scope = erasing.scope;
        let reports =
            |source: &ReportIdentity| scope.selects(&source.report_id, source.user, source.receive_time);
        let mut selector = Selector { reports: &reports, user: None, bucket: None };
        let mut programs = Programs::All(scope.project.clone());
        match &scope.target {
            Target::User(hash) => selector.user = Some(*hash),
            Target::Sample(_) => {}
            Target::Bucket(program, id) => {
                (programs, selector.bucket) = (Programs::One(program.clone()), records::parse_bucket_id(id));
            }
            Target::Whole(whole) => {
                self.ranking.programs(whole).iter().for_each(|program| self.ranking.forget(program));
                self.program_lists.forget(&scope.project);
                return Ok(());
            }
        }
        self.ranking
            .programs(&programs)
            .iter()
            .try_for_each(|program| self.erase_in(erasing, program, &selector))
    }

    /// Erases the crashes that the jobs of erased investigations reported before they learned of the erasure.
    fn erase_dependents(&self, erasing: &mut ErasureTxn<'_>) -> Result<()> {
        let programs: HashSet<_> = erasing.scope.dependents.iter().map(|(program, _)| program).collect();
        let since = erasing.scope.time.seconds;
        let mut known = programs
            .into_iter()
            .filter(|it| !self.ranking.programs(&Programs::One((*it).clone())).is_empty());
        known.try_for_each(|program| self.erase_generated(erasing, program, &[since..=i64::MAX]))
    }

    /// Erases every archived record that no bucket refers to any more, because a record does not name its project.
    async fn scrub(&self, scope: &ErasureScope) -> Result<Vec<String>> {
        let (service, project, write_lock) = (self.clone(), scope.project.clone(), self.store.begin().await);
        blocking(move || {
            // No transaction is running, so every record before these positions is either referenced already or never
            // will be.
            let (samples_end, profiles_end) = (service.samples.seal()?, service.profiles.seal()?);
            drop(write_lock);
            let ((samples, profiles), mut blobs) = (service.positions_in_use()?, Vec::new());
            service.samples.retain(samples_end, |position, sample| {
                let is_kept = samples.contains(&position);
                blobs.extend(is_kept.then(|| blob_names(&project, sample)).into_iter().flatten());
                is_kept
            })?;
            service.profiles.retain(profiles_end, |position, _| profiles.contains(&position)).map(|()| blobs)
        })
        .await
    }
}

impl Service {
    /// Erases a program's selected reports and the investigations that hold their data. Both are flushed together, so
    /// that a crash cannot leave one without the other.
    fn erase_in(
        &self,
        erasing: &mut ErasureTxn<'_>,
        program: &ProgramName,
        selector: &Selector<'_>,
    ) -> Result<()> {
        let (mut work, mut followups) =
            (UnitOfWork::open(erasing.txn, program, self.now())?, Followups::default());
        let (erased, mut periods) =
            (erase::erase(self, &mut work, erasing, &mut followups, selector)?, Vec::new());
        for entry in self.store.scan::<InvestigationEntry>(&Key::new(program, INVESTIGATION_ENTRIES)) {
            let (key, listing) = entry?;
            let id = id_of(&listing.investigation);
            let row = records::row(program, INVESTIGATIONS, &id);
            let Some(investigation) = erasing.txn.get::<Investigation>(&row)? else { continue };
            if !holds_erased_data(program, &listing, &investigation, selector, &erased) {
                continue;
            }
            let named = investigation.bucket.as_ref().and_then(|bucket| records::parse_bucket_id(&bucket.id));
            let survivor = named.map(|id| work.resolve(erasing.txn, id)).transpose()?.flatten();
            for bucket in named.filter(|_| survivor.is_some()).into_iter().chain(survivor) {
                let record = &mut work.buckets.edit(erasing.txn, bucket)?.record;
                if record.investigation == investigation.name {
                    (record.investigation, record.investigated_version) = Default::default();
                }
            }
            let end = investigation.end_time.unwrap_or(listing.deadline).seconds + LATE_REPORT_SECONDS;
            periods.push(investigation.create_time.unwrap_or_default().seconds..=end);
            for key in [key, records::row(program, RUNNING, &id), records::program_of_key(program, &id)] {
                erasing.txn.delete(key);
            }
            erasing.remove(row, &investigation)?;
            erasing.add_dependent(&investigation.name);
            erasing.add_program(program);
        }
        commit(self, erasing.txn, work, followups)?;
        erasing.txn.flush()?;
        if periods.is_empty() { Ok(()) } else { self.erase_generated(erasing, program, &periods) }
    }

    /// Erases all generated reports that arrived in these periods, because such a report does not name its
    /// investigation. Their inputs may be mutations of an erased input.
    fn erase_generated(
        &self,
        erasing: &mut ErasureTxn<'_>,
        program: &ProgramName,
        periods: &[RangeInclusive<i64>],
    ) -> Result<()> {
        let reports = |source: &ReportIdentity| {
            let time = source.receive_time.unwrap_or_default().seconds;
            source.is_generated && periods.iter().any(|period| period.contains(&time))
        };
        self.erase_in(erasing, program, &Selector { reports: &reports, user: None, bucket: None })
    }

    /// The archive positions of the samples and of the profiles that records refer to.
    fn positions_in_use(&self) -> Result<(HashSet<ArchivePosition>, HashSet<ArchivePosition>)> {
        let (mut samples, mut profiles) = (HashSet::new(), HashSet::new());
        for entry in self.store.scan_table(BUCKETS) {
            let bucket = Bucket::unpack(entry?.1)?;
            samples.extend(bucket.record.samples.iter().map(|sample| sample.position));
            profiles.extend(bucket.counts.panel.positions());
        }
        for entry in self.store.scan_table(Variant::TABLE) {
            profiles
                .extend(Variant::unpack(entry?.1)?.counts.iter().flat_map(|counts| counts.panel.positions()));
        }
        for entry in self.store.scan_table(Program::TABLE) {
            profiles.extend(Program::unpack(entry?.1)?.baseline.positions());
        }
        Ok((samples, profiles))
    }
}

fn holds_erased_data(
    program: &ProgramName,
    listing: &InvestigationEntry,
    investigation: &Investigation,
    selector: &Selector<'_>,
    erased: &Erased,
) -> bool {
    let bucket = investigation.bucket.as_ref().and_then(|bucket| records::parse_bucket_id(&bucket.id));
    // An earlier release did not record the sources, so its investigations are matched by their content.
    let has_copy = || {
        let options = investigation.options.as_ref().map(Message::encode_to_vec).unwrap_or_default();
        erased.samples.iter().any(|sample| sample.trace == investigation.trace)
            || blob_names(program.project(), &options).iter().any(|blob| erased.blobs.contains(blob))
    };
    let is_of_changed_bucket =
        bucket.is_some_and(|id| erased.buckets.contains(&id) || selector.bucket == Some(id));
    let has_erased_title = match listing.title_trace() {
        Some(trace) if selector.bucket.is_none() => erased.traces.contains(&trace),
        _ => is_of_changed_bucket,
    };
    has_erased_title
        || listing.sources.iter().any(selector.reports)
        || (listing.title_trace().is_none() && has_copy())
}
