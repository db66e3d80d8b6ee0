//! Runs the bucket service's statistics on simulated fleets, with and without planted faults.
//!
//! The peer that they are compared with is a simple threshold on the number of hits.

mod fleet;

use fleet::{BAD_PROCESSOR, DAYS, Failure, Fleet, MALWARE};
use inquest_bucket_engine::stats::{
    BASELINE_SIZE, Comparison, DAY_SECONDS, HOUR_SECONDS, Hit, MIN_ALERT_MACHINES, PANEL_SIZE, Panel, Spike,
    Tally,
};

const START: u64 = 20_000 * DAY_SECONDS;
/// The peer alerts when an hour has at least the first number of hits, and at least the second number times the hourly
/// mean of the past week.
const PEER_THRESHOLD: (u64, u64) = (10, 4);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many fleets of each kind
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
    /// The random seed of the first fleet
    #[arg(long, default_value_t = 1000)]
    first_seed: u64,
    #[arg(long, default_value_t = 20_000, value_parser = clap::value_parser!(u32).range(1000..))]
    machines: u32,
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(4..))]
    buckets: u32,
}

#[derive(Clone, Default)]
struct Bucket {
    tally: Tally,
    panel: Panel<PANEL_SIZE>,
    spike: Option<Spike>,
    /// The hours in which Inquest's statistics raised an alert for this bucket.
    alerts: Vec<u64>,
    /// The hours in which the peer raised an alert.
    peer_alerts: Vec<u64>,
}

/// A fleet, and the statistics that the bucket service would store for its failures.
struct Simulation {
    fleet: Fleet,
    buckets: Vec<Bucket>,
    baseline: Panel<BASELINE_SIZE>,
    /// The sampled failures. The panels refer to them by index.
    profiled: Vec<Failure>,
}

#[derive(Default)]
struct QuietResults {
    spikes: usize,
    peer_spikes: usize,
    comparisons: usize,
    with_findings: usize,
    with_alerts: usize,
}

/// For each planted fault, the hours until it was detected, with one entry for each fleet in which it was.
#[derive(Default)]
struct DetectionResults {
    outbreak: Vec<u64>,
    /// The number of machines in the outbreak's bucket at the time of the alert.
    outbreak_machines: Vec<u64>,
    outbreak_alerts: Vec<u64>,
    malware: Vec<u64>,
    processor: Vec<u64>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let (mut quiet, mut found) = (QuietResults::default(), DetectionResults::default());
    let (machines, buckets) = (args.machines as usize, args.buckets as usize);
    for seed in (args.first_seed..).take(args.seeds as usize) {
        quiet.add(Simulation::new(Fleet::quiet(seed, machines, buckets), buckets));
        found.add(Simulation::new(Fleet::quiet(seed, machines, buckets).with_faults(), buckets));
    }
    let QuietResults { spikes, peer_spikes, comparisons, with_findings, with_alerts } = quiet;
    println!(
        "{} quiet fleets of {machines} machines and {buckets} buckets, for {DAYS} days each:",
        args.seeds
    );
    println!("  false spikes: {spikes}; a threshold on hits has {peer_spikes}");
    println!(
        "  of {comparisons} comparisons, {with_findings} find something, and {with_alerts} raise an alert"
    );
    println!("The same fleets with planted faults:");
    for (what, mut values) in [
        ("hours until the outbreak's spike", found.outbreak),
        ("machines in its bucket in that hour", found.outbreak_machines),
        ("alerts of that spike", found.outbreak_alerts),
        ("hours until its module is named", found.malware),
        ("hours until the processor is named", found.processor),
    ] {
        values.sort_unstable();
        let spread =
            values.last().map(|most| format!(", median {}, at most {most}", values[values.len() / 2]));
        println!("  {what}: in {} of {}{}", values.len(), args.seeds, spread.unwrap_or_default());
    }
    Ok(())
}

impl QuietResults {
    /// Simulates one fleet, and compares every large enough bucket with the baseline at the end of each week.
    fn add(&mut self, mut simulation: Simulation) {
        for hour in 0..DAYS * 24 {
            simulation.simulate_hour(hour);
            let is_due = (hour + 1).is_multiple_of(7 * 24);
            for comparison in (0..simulation.buckets.len())
                .filter(|_| is_due)
                .filter_map(|bucket| simulation.compare(bucket))
            {
                self.comparisons += 1;
                self.with_findings += usize::from(!comparison.findings.is_empty());
                self.with_alerts +=
                    usize::from(comparison.findings.iter().any(|finding| finding.is_alarming()));
            }
        }
        self.spikes += simulation.buckets.iter().map(|bucket| bucket.alerts.len()).sum::<usize>();
        self.peer_spikes += simulation.buckets.iter().map(|bucket| bucket.peer_alerts.len()).sum::<usize>();
    }
}

impl DetectionResults {
    /// Simulates one fleet. Like the service, it compares a planted bucket with the baseline daily, and whenever the
    /// bucket's number of machines has doubled.
    fn add(&mut self, mut simulation: Simulation) {
        let Some(planted) = simulation.fleet.planted else { return };
        let mut sought = [
            (
                planted.processor_bucket,
                planted.processor_hour,
                BAD_PROCESSOR,
                Some(&mut self.processor),
                (0, 0),
            ),
            (planted.outbreak_bucket, planted.outbreak_hour, MALWARE, Some(&mut self.malware), (0, 0)),
        ];
        let mut machines_at_alert = None;
        for hour in 0..DAYS * 24 {
            simulation.simulate_hour(hour);
            for (bucket, start, feature, delays, (last_hour, last_size)) in &mut sought {
                let size = simulation.buckets[*bucket].panel.positions().len();
                let is_due = delays.is_some() && (size >= 2 * *last_size || hour >= *last_hour + 24);
                let Some(comparison) = is_due.then(|| simulation.compare(*bucket)).flatten() else {
                    continue;
                };
                (*last_hour, *last_size) = (hour, size);
                let is_named = comparison
                    .findings
                    .iter()
                    .any(|it| it.is_alarming() && (&*it.key, &*it.value) == *feature);
                delays.take_if(|_| is_named).into_iter().for_each(|delays| delays.push(hour + 1 - *start));
            }
            let spike =
                simulation.buckets[planted.outbreak_bucket].spike.filter(|_| hour >= planted.outbreak_hour);
            machines_at_alert = machines_at_alert.or(spike.map(|spike| spike.machines));
        }
        let alerts = simulation.buckets[planted.outbreak_bucket].alerts.iter();
        let delays: Vec<u64> = alerts.filter_map(|hour| hour.checked_sub(planted.outbreak_hour)).collect();
        self.outbreak.extend(delays.first().map(|delay| delay + 1));
        self.outbreak_alerts.extend(delays.first().map(|_| delays.len() as u64));
        self.outbreak_machines.extend(machines_at_alert);
    }
}

impl Simulation {
    fn new(fleet: Fleet, buckets: usize) -> Self {
        Self {
            fleet,
            buckets: vec![Bucket::default(); buckets + 1],
            baseline: Panel::default(),
            profiled: Vec::new(),
        }
    }

    fn simulate_hour(&mut self, hour: u64) {
        let time = START + hour * HOUR_SECONDS;
        for failure in self.fleet.failures(hour) {
            let (bucket, machine) = (&mut self.buckets[failure.bucket], failure.machine as u64);
            bucket.tally.add(&Hit { time, user: Some(machine), ..Hit::default() });
            if bucket.panel.wants(machine, time) || self.baseline.wants(machine, time) {
                bucket.panel.insert(machine, self.profiled.len() as u64, time);
                self.baseline.insert(machine, self.profiled.len() as u64, time);
                self.profiled.push(failure);
            }
        }
        for bucket in &mut self.buckets {
            if bucket.tally.hourly_machines.check(&mut bucket.spike, START, time) {
                bucket.alerts.push(hour);
            }
            // Like Inquest, the peer raises no alert on the first day, or for a day after each alert.
            let (present, watched) = ((time / HOUR_SECONDS) as u32, hour.min(7 * 24));
            let counts = bucket.tally.details.breakdown.series(
                Default::default(),
                HOUR_SECONDS,
                present - watched as u32..present + 1,
                time,
            );
            let (now, past) = (counts[watched as usize], counts[..watched as usize].iter().sum::<u64>());
            let is_past_cooldown = hour >= bucket.peer_alerts.last().unwrap_or(&0) + 24;
            if is_past_cooldown && now >= PEER_THRESHOLD.0 && now * watched >= PEER_THRESHOLD.1 * past {
                bucket.peer_alerts.push(hour);
            }
        }
    }

    fn compare(&self, bucket: usize) -> Option<Comparison> {
        let own: Vec<_> = self.buckets[bucket]
            .panel
            .positions()
            .map(|place| self.fleet.profile(self.profiled[place as usize]))
            .collect();
        let others = self
            .baseline
            .positions()
            .map(|place| self.profiled[place as usize])
            .filter(|it| it.bucket != bucket);
        (own.len() >= MIN_ALERT_MACHINES).then(|| {
            Comparison::new(&own, &others.map(|failure| self.fleet.profile(failure)).collect::<Vec<_>>())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUCKETS: usize = 16;

    #[test]
    fn a_quiet_fleet_with_cycles_bursts_and_crash_loops_raises_no_alarm() {
        let mut quiet = QuietResults::default();
        quiet.add(Simulation::new(Fleet::quiet(1, 2000, BUCKETS), BUCKETS));
        assert_eq!((quiet.spikes, quiet.with_alerts, quiet.comparisons), (0, 0, 2 * BUCKETS));
        assert!(quiet.peer_spikes > 10 && quiet.with_findings <= 1);
    }

    #[test]
    fn a_processor_bug_and_an_outbreak_are_found() {
        let mut found = DetectionResults::default();
        found.add(Simulation::new(Fleet::quiet(1, 2000, BUCKETS).with_faults(), BUCKETS));
        assert!(
            matches!(found.outbreak[..], [..=24]) && matches!(found.outbreak_alerts[..], [..=2]),
            "{:?}",
            found.outbreak
        );
        assert!(matches!(found.processor[..], [..=48]) && found.malware.len() == 1, "{:?}", found.processor);
    }
}
