//! Finds properties that a bucket's machines have more often than the program's other machines.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// A bucket needs this many machines in its panel before it is checked for correlation alerts.
pub const MIN_ALERT_MACHINES: usize = 25;
/// The accepted probability of any false finding in one comparison.
const MAX_P_VALUE: f64 = 0.01;
/// Thousands of comparisons run automatically, so an alert needs stronger evidence.
const MAX_ALERT_P_VALUE: f64 = 1e-6;
const MIN_ALERT_SHARE: f64 = 0.25;
const MIN_ALERT_LIFT: f64 = 2.0;
/// A value is tested only if this many machines have it, in both samples together.
const MIN_CARRIERS: usize = 3;
/// A finding is independent of a stronger one if it stays this significant among the machines with, or without, the
/// stronger one's value.
const MAX_INDEPENDENT_P_VALUE: f64 = 1e-3;
const MAX_FINDINGS: usize = 50;
/// The attributes that identify the machine of a report without a user.
const HOST_KEYS: [&str; 7] =
    ["host", "hostname", "host.name", "host.id", "server_name", "device.id", "machine"];
/// The suffixes of attributes that identify a request or a run. Many reports may share such a value, but it does not
/// describe their machines.
const ID_SUFFIXES: [&str; 6] = ["trace_id", "span_id", "request_id", "session_id", "replay_id", "profile_id"];

/// What one report reveals about its machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile<'p> {
    pub user: Option<u64>,
    /// Keys and values.
    #[serde(borrow)]
    pub features: Vec<(&'p str, &'p str)>,
}

/// The result of comparing two samples of machines.
#[derive(Clone, Debug, Default)]
pub struct Comparison {
    /// Strongest evidence first.
    pub findings: Vec<Correlation>,
    pub machines: usize,
    pub baseline_machines: usize,
    pub tests: usize,
}

/// A value that is over-represented.
#[derive(Clone, Debug)]
pub struct Correlation {
    pub key: String,
    pub value: String,
    pub share: f64,
    pub baseline_share: f64,
    /// The p-value of Fisher's exact test, with the Bonferroni correction.
    pub p_value: f64,
    /// The position of a stronger finding that accounts for this one.
    pub explained_by: Option<usize>,
}

type Feature<'p> = (&'p str, &'p str);

struct Machine<'p> {
    is_in_bucket: bool,
    features: BTreeSet<Feature<'p>>,
}

/// A contingency table: how many machines have a feature, and how many there are, in the bucket and in the baseline.
#[derive(Clone, Copy, Default)]
struct Table {
    carriers: [usize; 2],
    sizes: [usize; 2],
}

impl Profile<'_> {
    /// The key of the feature for a loaded module.
    pub const MODULE: &'static str = "module";
    pub const VERSION: &'static str = "version";

    /// Identifies the machine by its user, or else by its host name, or else by all its features.
    pub fn machine(&self) -> u64 {
        self.user.unwrap_or_else(|| {
            let host = self.features.iter().position(|(key, _)| HOST_KEYS.contains(key));
            let mut hasher = Sha256::new();
            for (key, value) in host.map_or(&self.features[..], |at| &self.features[at..=at]) {
                [key, "\0", value, "\0"].iter().for_each(|part| hasher.update(part));
            }
            hasher.finalize()[..8].iter().fold(0, |hash, byte| hash << 8 | u64::from(*byte))
        })
    }

    fn is_anonymous(&self) -> bool {
        self.user.is_none() && !self.features.iter().any(|(key, _)| HOST_KEYS.contains(key))
    }
}

impl Comparison {
    /// Compares the two samples. A machine that is in both counts only for the bucket.
    pub fn new(bucket: &[Profile<'_>], baseline: &[Profile<'_>]) -> Self {
        let machines = distinct_machines(bucket, baseline);
        let mut carriers: HashMap<Feature<'_>, [usize; 2]> = HashMap::new();
        for machine in &machines {
            for feature in &machine.features {
                carriers.entry(*feature).or_default()[machine.side()] += 1;
            }
        }
        carriers.retain(|_, [hit, other]| *hit + *other >= MIN_CARRIERS);
        let sizes = |key| Table::of(machines.iter(), (key, "")).sizes;
        let (all, with_modules) = (sizes(""), sizes(Profile::MODULE));
        let factorials = LogFactorials::up_to(machines.len());
        let tests = carriers.len();
        let mut found: Vec<(f64, Feature<'_>, Table)> = (carriers.into_iter())
            .map(|(feature, carriers)| {
                let table =
                    Table { carriers, sizes: if feature.0 == Profile::MODULE { with_modules } else { all } };
                (table.log_p_value(&factorials) + (tests as f64).ln(), feature, table)
            })
            .filter(|(log_p_value, ..)| *log_p_value < MAX_P_VALUE.ln())
            .collect();
        found.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        found.truncate(MAX_FINDINGS);

        let mut findings: Vec<Correlation> = Vec::new();
        for (log_p_value, feature, table) in &found {
            let explains = |stronger: &Feature<'_>| {
                [true, false].into_iter().all(|has_it| {
                    let stratum = machines.iter().filter(|it| it.features.contains(stronger) == has_it);
                    Table::of(stratum, *feature).log_p_value(&factorials) > MAX_INDEPENDENT_P_VALUE.ln()
                })
            };
            let explained_by = (0..findings.len())
                .find(|at| findings[*at].explained_by.is_none() && explains(&found[*at].1));
            let [share, baseline_share] =
                [0, 1].map(|side| table.carriers[side] as f64 / table.sizes[side] as f64);
            let (key, value) = (feature.0.to_owned(), feature.1.to_owned());
            findings.push(Correlation {
                key,
                value,
                share,
                baseline_share,
                p_value: log_p_value.exp(),
                explained_by,
            });
        }
        Self { findings, machines: all[0], baseline_machines: all[1], tests }
    }
}

impl Correlation {
    /// Whether the finding deserves an alert. A bug that affects only some versions is normal, so that does not.
    pub fn is_alarming(&self) -> bool {
        self.p_value < MAX_ALERT_P_VALUE
            && self.share >= MIN_ALERT_SHARE.max(MIN_ALERT_LIFT * self.baseline_share)
            && self.explained_by.is_none()
            && self.key != Profile::VERSION
    }
}

/// Removes duplicate machines. Anonymous reports that differ only in rarely repeated values, such as a process id, may
/// all come from one machine, so they count as one.
fn distinct_machines<'p>(bucket: &[Profile<'p>], baseline: &[Profile<'p>]) -> Vec<Machine<'p>> {
    let sides = || bucket.iter().map(|it| (true, it)).chain(baseline.iter().map(|it| (false, it)));
    let mut values: HashMap<&str, HashSet<&str>> = HashMap::new();
    for (key, value) in bucket.iter().filter(|it| it.is_anonymous()).flat_map(|it| &it.features) {
        values.entry(key).or_default().insert(value);
    }
    let anonymous = bucket.iter().filter(|it| it.is_anonymous()).count();
    let varies = |key: &str| {
        key != Profile::MODULE && values.get(key).is_some_and(|it| it.len() > 1 && 2 * it.len() > anonymous)
    };
    let (mut seen, mut machines) = (HashSet::new(), Vec::new());
    for (is_in_bucket, profile) in sides() {
        let mut profile = profile.clone();
        profile.features.retain(|(key, _)| !ID_SUFFIXES.iter().any(|suffix| key.ends_with(suffix)));
        if profile.is_anonymous() {
            profile.features.retain(|(key, _)| !varies(key));
        }
        if seen.insert(profile.machine()) {
            machines.push(Machine { is_in_bucket, features: profile.features.into_iter().collect() });
        }
    }
    machines
}

impl Machine<'_> {
    fn side(&self) -> usize {
        usize::from(!self.is_in_bucket)
    }

    fn lists_modules(&self) -> bool {
        self.features.range((Profile::MODULE, "")..).next().is_some_and(|(key, _)| *key == Profile::MODULE)
    }
}

impl Table {
    /// Counts the machines with a feature. For a module, machines that list no modules at all are left out.
    fn of<'m>(machines: impl Iterator<Item = &'m Machine<'m>>, feature: Feature<'_>) -> Self {
        let mut table = Self::default();
        for machine in machines.filter(|it| feature.0 != Profile::MODULE || it.lists_modules()) {
            table.sizes[machine.side()] += 1;
            table.carriers[machine.side()] += usize::from(machine.features.contains(&feature));
        }
        table
    }

    /// The logarithm of the probability that the bucket has at least this many of the carriers by chance.
    fn log_p_value(&self, factorials: &LogFactorials) -> f64 {
        let ([hit, other], [size, baseline]) = (self.carriers, self.sizes);
        if hit * baseline <= other * size {
            return 0.0;
        }
        let carriers = hit + other;
        let log_chance = |count: usize| {
            factorials.choose(size, count) + factorials.choose(baseline, carriers - count)
                - factorials.choose(size + baseline, carriers)
        };
        let first = log_chance(hit);
        first + (hit..=carriers.min(size)).map(|count| (log_chance(count) - first).exp()).sum::<f64>().ln()
    }
}

struct LogFactorials(Vec<f64>);

impl LogFactorials {
    fn up_to(limit: usize) -> Self {
        let sums = (0..=limit).scan(0.0, |sum, number| {
            *sum += (number.max(1) as f64).ln();
            Some(*sum)
        });
        Self(sums.collect())
    }

    fn choose(&self, all: usize, chosen: usize) -> f64 {
        self.0[all] - self.0[chosen] - self.0[all - chosen]
    }
}
