//! Regressions, spikes and correlations.
//!
//! A regression happens once for each resolution, so it is always announced. The others share an hourly
//! budget for each program, since one outage can make every bucket spike.

use inquest_bucket_engine::stats::{
    Comparison, DAY_SECONDS, HOUR_SECONDS, Hit, MIN_ALERT_MACHINES, Scope, Spike,
};
use inquest_platform::{Result, Txn};
use inquest_proto::v1::{bucket::State, event::Data, investigation::Trigger};

use super::{Change, Desk, history::Kind};
use crate::present;
use crate::records::{Bucket, Read, digest};

/// How many correlations one bucket may announce in its life.
const MAX_CORRELATIONS: usize = 8;
/// In how many environments one regression or spike is announced.
const MAX_ENVIRONMENTS: usize = 32;

/// Whether a bucket's machines have doubled since they were last compared, or it was hit a day after that.
pub(crate) fn next_comparison_is_due(Bucket { record, counts, .. }: &Bucket) -> bool {
    let machines = counts.panel.places().len();
    let is_stale = record.active_time >= record.compare_time + DAY_SECONDS;
    record.is_open()
        && record.correlations.len() < MAX_CORRELATIONS
        && machines >= MIN_ALERT_MACHINES
        && (machines >= 2 * record.compared_machines as usize || is_stale)
}

/// Notes a named environment, and says whether it is new.
fn adds(known: &mut Vec<String>, environment: &str) -> bool {
    let is_new =
        !environment.is_empty() && known.len() < MAX_ENVIRONMENTS && known.iter().all(|it| it != environment);
    known.extend(is_new.then(|| environment.to_owned()));
    is_new
}

impl Desk {
    /// Opens a bucket again if this hit shows that the decision on it no longer holds.
    pub(super) fn reconsider_state(&mut self, store: &impl Read, id: u64, hit: &Hit<'_>) -> Result<()> {
        let Bucket { record, fix, .. } = self.buckets.edit(store, id)?;
        let has_fix = |fix| self.program.releases.has_fix(fix, hit.version, hit.time);
        let change = match record.state() {
            State::Resolved if fix.as_ref().is_some_and(has_fix) => {
                record.set_state(State::Regressed);
                record.set_trigger(Trigger::Regression);
                hit.version.clone_into(&mut record.regressed_version);
                record.regressed_in = vec![hit.environment.to_owned()];
                let mut change = match hit.version {
                    "" => Change::new(Data::BucketRegressed, "It was hit again after it was resolved."),
                    version => {
                        Change::new(Data::BucketRegressed, format!("It is back in version {version}."))
                    }
                };
                (change.entry.version, change.entry.environment) =
                    (hit.version.to_owned(), hit.environment.to_owned());
                change
            }
            // A release reaches staging first, and those who watch production must hear of it there too.
            State::Regressed
                if fix.as_ref().is_some_and(has_fix) && adds(&mut record.regressed_in, hit.environment) =>
            {
                let summary = format!("It is back in {} too.", hit.environment);
                let mut change = Change::extending("bucket.regressed", hit.environment, summary);
                hit.version.clone_into(&mut change.entry.version);
                change
            }
            State::Ignored if record.ignore_end_time.take_if(|end| *end <= self.now).is_some() => {
                record.set_state(State::Open);
                Change::new(Data::BucketReopened, "It was hit after the time for which it was ignored.")
            }
            _ => return Ok(()),
        };
        self.pending.candidates.insert(id);
        self.announce(id, change);
        Ok(())
    }

    pub(super) fn check_spike(&mut self, txn: &Txn, id: u64) -> Result<()> {
        let watched_since = self.program.record.watched_since.unwrap_or(self.now);
        let Bucket { record, counts, spike, .. } = self.buckets.edit(txn, id)?;
        let is_news = record.is_open() && counts.tally.pulse.check(spike, watched_since, self.now);
        let is_unusual = |spike: &_| record.is_open() && (is_news || Spike::is_at(spike, self.now));
        let Some(spike) = spike.filter(is_unusual) else { return Ok(()) };
        // A spike belongs to the environment with most of its hits.
        let (breakdown, watched) = (&counts.tally.details.breakdown, &self.watched_environments);
        let since = Some(self.now.saturating_sub(HOUR_SECONDS));
        let hits = |name: &String| {
            breakdown.count(Scope { environment: Some(name), since, version: None }, self.now)
        };
        let named =
            breakdown.environments().into_iter().filter(|it| watched.is_empty() || watched.contains(it));
        let environment = named.chain([String::new()]).max_by_key(hits).unwrap_or_default();
        if !is_news {
            if adds(&mut record.spiking_in, &environment) {
                let summary = format!("Its spike is now mostly in {environment}.");
                self.alert(id, Change::extending("bucket.spiking", &environment, summary));
            }
            return Ok(());
        }
        record.spiking_in = vec![environment.clone()];
        if record.trigger() != Trigger::Regression {
            record.set_trigger(Trigger::Spike);
        }
        self.pending.candidates.insert(id);
        let summary = format!(
            "{} machines were hit within an hour, where {:.1} are usual.",
            spike.machines, spike.expected
        );
        let mut change = Change::new(Data::BucketSpiking, summary);
        change.entry.environment = environment;
        self.alert(id, change);
        Ok(())
    }

    /// Announces what a comparison of a bucket's machines has found for the first time.
    pub(crate) fn note_comparison(&mut self, txn: &Txn, id: u64, comparison: &Comparison) -> Result<()> {
        let Bucket { record, counts, .. } = self.buckets.edit(txn, id)?;
        (record.compare_time, record.compared_machines) = (self.now, counts.panel.places().len() as u32);
        let mut found = Vec::new();
        for finding in comparison.findings.iter().filter(|finding| finding.is_alarming()) {
            let feature = digest(&[&finding.key, &finding.value]);
            if record.correlations.len() < MAX_CORRELATIONS && !record.correlations.contains(&feature) {
                record.correlations.push(feature);
                found.push(present::correlation(finding, comparison));
            }
        }
        let Some(first) = found.first() else { return Ok(()) };
        let [share, baseline] = [first.share, first.baseline_share].map(|share| 100.0 * share);
        let summary = format!(
            "{share:.0}% of its machines have {}={}, against {baseline:.0}% of the program's others.",
            first.key, first.value
        );
        let mut change = Change::new(Data::BucketCorrelated, summary);
        change.entry.correlations = found;
        self.alert(id, change);
        Ok(())
    }

    /// Whether the program's budget has room for another alert.
    pub(crate) fn may_alert(&self) -> bool {
        let spent =
            if self.now < self.program.record.alerts_end_time { self.program.record.alerts } else { 0 };
        spent < self.service.config.alerts_per_hour
    }

    fn alert(&mut self, id: u64, change: Change) {
        let kind = if self.may_alert() { Kind::Changed } else { Kind::Unannounced };
        self.tell(id, kind(Box::new(change)));
        let (program, limit) = (&mut self.program.record, self.service.config.alerts_per_hour);
        if program.alerts_end_time <= self.now {
            (program.alerts_end_time, program.alerts) = (self.now + HOUR_SECONDS, 0);
        }
        program.alerts += 1;
        if limit > 0 && program.alerts == limit + 1 {
            self.tell(id, Kind::BucketSuppressed);
        }
    }
}
