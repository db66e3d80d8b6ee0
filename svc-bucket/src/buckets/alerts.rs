//! Raises alerts for regressions, spikes and correlations.
//!
//! A regression happens at most once for each resolution, so it is always announced. Spikes and correlations share an
//! hourly budget for each program, because one outage can make every bucket spike.

use inquest_bucket_engine::BucketId;
use inquest_bucket_engine::stats::{Comparison, HOUR_SECONDS, Hit, Scope, Spike};
use inquest_platform::{Result, Txn};
use inquest_proto::v1::{bucket::State, event::Data, investigation::Trigger};

use super::UnitOfWork;
use super::history::{Change, Event, History};
use crate::investigations::policy::BucketsToInvestigate;
use crate::records::{Bucket, Read, digest};
use crate::schedule::MAX_CORRELATIONS;
use crate::{Config, Service, present};

/// The maximum number of environments for which one regression or spike is announced.
const MAX_ENVIRONMENTS: usize = 32;

/// Adds a named environment to the list, and returns whether it was new.
fn add_environment(known: &mut Vec<String>, environment: &str) -> bool {
    let is_new =
        !environment.is_empty() && known.len() < MAX_ENVIRONMENTS && known.iter().all(|it| it != environment);
    known.extend(is_new.then(|| environment.to_owned()));
    is_new
}

/// Reopens a bucket if this hit is a regression, or if it arrives after the period for which the bucket was ignored.
pub(super) fn reopen_if_due(
    work: &mut UnitOfWork,
    store: &impl Read,
    history: &mut History,
    candidates: &mut BucketsToInvestigate,
    id: BucketId,
    hit: &Hit<'_>,
) -> Result<()> {
    let Bucket { record, fix, .. } = work.buckets.edit(store, id)?;
    let has_fix = |fix| work.program.releases.has_fix(fix, hit.version, hit.time);
    let change = match record.state() {
        State::Resolved if fix.as_ref().is_some_and(has_fix) => {
            record.set_state(State::Regressed);
            record.set_trigger(Trigger::Regression);
            hit.version.clone_into(&mut record.regressed_version);
            record.regressed_in = vec![hit.environment.to_owned()];
            let mut change = match hit.version {
                "" => Change::new(Data::BucketRegressed, "It was hit again after it was resolved."),
                version => Change::new(Data::BucketRegressed, format!("It is back in version {version}.")),
            };
            (change.entry.version, change.entry.environment) =
                (hit.version.to_owned(), hit.environment.to_owned());
            change
        }
        // A release reaches staging first, so people who watch only production need a second announcement.
        State::Regressed
            if fix.as_ref().is_some_and(has_fix)
                && add_environment(&mut record.regressed_in, hit.environment) =>
        {
            let summary = format!("It is back in {} too.", hit.environment);
            let mut change = Change::extending("bucket.regressed", hit.environment, summary);
            hit.version.clone_into(&mut change.entry.version);
            change
        }
        State::Ignored if record.ignore_end_time.take_if(|end| *end <= work.now).is_some() => {
            record.set_state(State::Open);
            Change::new(Data::BucketReopened, "It was hit after its ignore period ended.")
        }
        _ => return Ok(()),
    };
    candidates.insert(id);
    history.announce(id, change);
    Ok(())
}

/// Announces a new or grown spike in a bucket that has just been hit.
pub(super) fn check_spike(
    service: &Service,
    work: &mut UnitOfWork,
    txn: &Txn,
    history: &mut History,
    candidates: &mut BucketsToInvestigate,
    id: BucketId,
) -> Result<()> {
    let watched_since = work.program.record.watched_since.unwrap_or(work.now);
    let Bucket { record, counts, spike, .. } = work.buckets.edit(txn, id)?;
    let is_new = record.is_open() && counts.tally.hourly_machines.check(spike, watched_since, work.now);
    let is_unusual = |spike: &_| record.is_open() && (is_new || Spike::is_at(spike, work.now));
    let Some(spike) = spike.filter(is_unusual) else { return Ok(()) };
    // A spike belongs to the environment with most of its hits.
    let breakdown = &counts.tally.details.breakdown;
    let watched = service.settings.watched_environments(work.name.project());
    let since = Some(work.now.saturating_sub(HOUR_SECONDS));
    let hits =
        |name: &String| breakdown.count(Scope { environment: Some(name), since, version: None }, work.now);
    let named = breakdown.environments().into_iter().filter(|it| watched.is_empty() || watched.contains(it));
    let environment = named.chain([String::new()]).max_by_key(hits).unwrap_or_default();
    if !is_new {
        if add_environment(&mut record.spiking_in, &environment) {
            let summary = format!("Its spike is now mostly in {environment}.");
            alert(
                work,
                history,
                &service.config,
                id,
                Change::extending("bucket.spiking", &environment, summary),
            );
        }
        return Ok(());
    }
    record.spiking_in = vec![environment.clone()];
    if record.trigger() != Trigger::Regression {
        record.set_trigger(Trigger::Spike);
    }
    candidates.insert(id);
    let summary = format!(
        "{} machines were hit within an hour, where {:.1} are usual.",
        spike.machines, spike.expected
    );
    let mut change = Change::new(Data::BucketSpiking, summary);
    change.entry.environment = environment;
    alert(work, history, &service.config, id, change);
    Ok(())
}

/// Announces the correlations that a comparison has found for the first time.
pub(crate) fn record_comparison(
    work: &mut UnitOfWork,
    txn: &Txn,
    history: &mut History,
    config: &Config,
    id: BucketId,
    comparison: &Comparison,
) -> Result<()> {
    let Bucket { record, counts, .. } = work.buckets.edit(txn, id)?;
    (record.compare_time, record.compared_machines) = (work.now, counts.panel.positions().len() as u32);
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
    alert(work, history, config, id, change);
    Ok(())
}

/// Whether the program's budget has room for another alert.
pub(crate) fn may_alert(work: &UnitOfWork, config: &Config) -> bool {
    let spent = if work.now < work.program.record.alerts_end_time { work.program.record.alerts } else { 0 };
    spent < config.alerts_per_hour
}

/// Raises an alert. Beyond the hourly budget, the change enters the history but is not published.
fn alert(work: &mut UnitOfWork, history: &mut History, config: &Config, id: BucketId, change: Change) {
    let event = if may_alert(work, config) { Event::Changed } else { Event::Unannounced };
    history.push(id, event(Box::new(change)));
    let (program, limit) = (&mut work.program.record, config.alerts_per_hour);
    if program.alerts_end_time <= work.now {
        (program.alerts_end_time, program.alerts) = (work.now + HOUR_SECONDS, 0);
    }
    program.alerts += 1;
    if limit > 0 && program.alerts == limit + 1 {
        history.push(id, Event::AlertsSuppressed);
    }
}
