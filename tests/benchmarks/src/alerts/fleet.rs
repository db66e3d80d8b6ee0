//! Simulates the failures of a fleet of machines hour by hour, from a random seed.

use std::f64::consts::TAU;

use fastrand::Rng;
use inquest_bucket_engine::stats::Profile;

pub(super) const DAYS: u64 = 14;
/// Faults start after one week, so that the statistics have a baseline.
const FIRST_PLANTED_HOUR: u64 = 7 * 24;
const HITS_PER_MACHINE_AND_DAY: f64 = 0.5;
/// The amplitude of the daily cycle. The peak rate is nearly six times the lowest rate.
const DAILY_SWING: f64 = 0.7;
const WEEKEND_SHARE: f64 = 0.6;
/// The standard deviation of the logarithm of a bucket's hourly rate.
const HOURLY_NOISE: f64 = 0.25;
const BURSTS_PER_DAY: f64 = 1.0;
const CRASH_LOOPS_PER_DAY: f64 = 3.0;
/// Each machine attribute, with its number of distinct values.
const ATTRIBUTES: [(&str, usize); 5] = [("cpu", 12), ("os", 6), ("gpu", 20), ("region", 8), ("memory", 5)];
const OPTIONAL_MODULES: usize = 30;
/// The processor that has a planted bug. About 4% of the machines have it.
pub(super) const BAD_PROCESSOR: (&str, &str) = ("cpu", "cpu 8");
/// The share of the processor bug's hits that must be on [`BAD_PROCESSOR`].
const PROCESSOR_SHARE: f64 = 0.7;
/// The mean number of hits per hour of the processor bug.
const PROCESSOR_HITS: f64 = 1.0;
pub(super) const MALWARE: (&str, &str) = (Profile::MODULE, "malware.so");
const DOUBLING_HOURS: f64 = 2.0;
/// The share of the fleet that an outbreak hits per hour at its peak.
const OUTBREAK_PEAK: f64 = 0.02;

pub(super) struct Fleet {
    rng: Rng,
    machines: Vec<Vec<(&'static str, String)>>,
    /// The mean number of hits per hour for each ordinary bucket. The rates follow Zipf's law.
    rates: Vec<f64>,
    pub(super) planted: Option<Planted>,
}

/// The two planted faults: a new bucket whose hits are mostly on one processor, and a malware outbreak that makes an
/// old, rare bucket grow.
#[derive(Clone, Copy)]
pub(super) struct Planted {
    pub(super) processor_bucket: usize,
    pub(super) processor_hour: u64,
    pub(super) outbreak_bucket: usize,
    pub(super) outbreak_hour: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Failure {
    pub(super) bucket: usize,
    pub(super) machine: usize,
    pub(super) is_infected: bool,
}

impl Fleet {
    pub(super) fn quiet(seed: u64, machines: usize, buckets: usize) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut machine = || {
            let skewed = |rng: &mut Rng, count: usize| ((count + 1) as f64).powf(rng.f64()) as usize - 1;
            let mut features: Vec<_> =
                ATTRIBUTES.map(|(key, count)| (key, format!("{key} {}", skewed(&mut rng, count)))).into();
            let modules = (0..OPTIONAL_MODULES).filter(|module| rng.f64() < 1.0 / (module + 1) as f64);
            features.extend(modules.map(|module| (Profile::MODULE, format!("lib{module}.so"))));
            features
        };
        let all: Vec<_> = (0..machines).map(|_| machine()).collect();
        let harmonic: f64 = (1..=buckets).map(|rank| 1.0 / rank as f64).sum();
        let hourly = machines as f64 * HITS_PER_MACHINE_AND_DAY / 24.0;
        let rates = (1..=buckets).map(|rank| hourly / harmonic / rank as f64).collect();
        Self { rng, machines: all, rates, planted: None }
    }

    pub(super) fn with_faults(mut self) -> Self {
        let buckets = self.rates.len();
        self.planted = Some(Planted {
            processor_bucket: buckets,
            processor_hour: FIRST_PLANTED_HOUR + self.rng.u64(..24),
            outbreak_bucket: self.rng.usize(buckets / 4..buckets),
            outbreak_hour: FIRST_PLANTED_HOUR + self.rng.u64(24..96),
        });
        self
    }

    pub(super) fn profile(&self, failure: Failure) -> Profile<'_> {
        let features = self.machines[failure.machine].iter().map(|(key, value)| (*key, value.as_str()));
        Profile {
            user: Some(failure.machine as u64),
            features: features.chain(failure.is_infected.then_some(MALWARE)).collect(),
        }
    }

    pub(super) fn failures(&mut self, hour: u64) -> Vec<Failure> {
        let weekday = if hour / 24 % 7 >= 5 { WEEKEND_SHARE } else { 1.0 };
        let burst = if self.rng.f64() < BURSTS_PER_DAY / 24.0 { 1.5 + self.rng.f64() } else { 1.0 };
        let activity = (1.0 - DAILY_SWING * (TAU * hour as f64 / 24.0).cos()) * weekday * burst;
        let mut failures = Vec::new();
        for bucket in 0..self.rates.len() {
            let rate = self.rates[bucket] * activity * (HOURLY_NOISE * self.normal()).exp();
            failures.extend((0..self.poisson(rate)).map(|_| self.failure(bucket)));
        }
        if self.rng.f64() < CRASH_LOOPS_PER_DAY / 24.0 {
            let bucket = self.rng.usize(..self.rates.len());
            failures.extend(vec![self.failure(bucket); self.rng.usize(200..2000)]);
        }
        let Some(planted) = self.planted else { return failures };
        for _ in 0..if hour >= planted.processor_hour { self.poisson(PROCESSOR_HITS * activity) } else { 0 } {
            let needs_processor = self.rng.f64() < PROCESSOR_SHARE;
            failures.push(loop {
                let failure = self.failure(planted.processor_bucket);
                if !needs_processor || self.profile(failure).features.contains(&BAD_PROCESSOR) {
                    break failure;
                }
            });
        }
        if let Some(age) = hour.checked_sub(planted.outbreak_hour).filter(|age| *age < 48) {
            let rate = (age as f64 / DOUBLING_HOURS).exp2().min(OUTBREAK_PEAK * self.machines.len() as f64);
            let count = self.poisson(rate * activity);
            failures.extend(
                (0..count).map(|_| Failure { is_infected: true, ..self.failure(planted.outbreak_bucket) }),
            );
        }
        failures
    }

    /// Picks the machine for a failure. Some machines are used far more than others.
    fn failure(&mut self, bucket: usize) -> Failure {
        Failure {
            bucket,
            machine: (self.rng.f64().powi(2) * self.machines.len() as f64) as usize,
            is_infected: false,
        }
    }

    fn normal(&mut self) -> f64 {
        (2.0 * self.exponential()).sqrt() * (TAU * self.rng.f64()).cos()
    }

    fn poisson(&mut self, mut rate: f64) -> usize {
        std::iter::repeat_with(|| self.exponential())
            .take_while(|wait| {
                rate -= wait;
                rate > 0.0
            })
            .count()
    }

    fn exponential(&mut self) -> f64 {
        -(1.0 - self.rng.f64()).ln()
    }
}
