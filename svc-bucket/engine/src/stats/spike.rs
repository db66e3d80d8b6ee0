//! Detects the hours in which far more machines hit a bucket than usual.
//!
//! Real traffic is not a Poisson process: it has working hours, weekends and bursts. So an hour is a spike only if it
//! would be improbable even at several times the usual rate.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{KEPT_HOURS, Series, Users, hour_of};

const MIN_MACHINES: u64 = 10;
/// A rise up to this factor is ordinary.
const ORDINARY_RISE: f64 = 3.0;
/// The rate that is assumed for a bucket that has never been hit.
const MIN_RATE: f64 = 0.5;
/// An hour is a spike if the negative logarithm of its probability is at least this. That is about one in 160,000.
const MIN_NEG_LOG_PROBABILITY: f64 = 12.0;
/// Until a program has been watched for a whole day, its mornings would look like spikes.
const MIN_WATCHED_HOURS: u32 = 24;
/// A spike is over after this long without an unusual hour.
const CALM_HOURS: u32 = 24;
/// A spike is announced again when it has grown by this factor.
const ESCALATION: u64 = 10;

/// How many machines were hit in each hour. A hit without a user counts as one machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HourlyMachines {
    /// The counts by hour, excluding the machines in `machines`.
    hours: Series,
    latest_hour: u32,
    /// The distinct machines of the latest hour.
    machines: Users,
    /// The hour and machine of the last late hit. A machine that was offline sends its old reports together, and this
    /// makes them count once for each hour.
    last_late: Option<(u32, u64)>,
}

/// A period of unusually many hits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spike {
    pub first_hour: u32,
    last_hour: u32,
    /// The number of machines in the worst hour.
    pub machines: u64,
    /// The number of machines that was expected for the first hour.
    pub expected: f64,
    /// The hour and the number of machines at the latest announcement.
    announced: (u32, u64),
}

impl HourlyMachines {
    pub(super) fn add(&mut self, time: u64, machine: Option<u64>) {
        let hour = hour_of(time);
        self.advance(hour);
        match machine {
            Some(machine) if hour == self.latest_hour => self.machines.insert(machine),
            Some(machine) if self.last_late.replace((hour, machine)) == Some((hour, machine)) => {}
            _ => self.hours.add(hour, 1),
        }
    }

    pub(super) fn merge(&mut self, other: &HourlyMachines) {
        self.advance(other.latest_hour);
        self.hours.merge(&other.hours);
        match other.machines.count() {
            0 => {}
            _ if other.latest_hour == self.latest_hour => self.machines.merge(&other.machines),
            count => self.hours.add(other.latest_hour, count),
        }
    }

    pub(super) fn trim(&mut self, now: u64) {
        self.hours.keep_last(KEPT_HOURS, hour_of(now));
    }

    fn advance(&mut self, hour: u32) {
        if hour > self.latest_hour {
            let count = std::mem::take(&mut self.machines).count();
            if count > 0 {
                self.hours.add(self.latest_hour, count);
            }
            self.latest_hour = hour;
        }
    }

    /// Checks the latest hour so far, updates `spike`, and returns whether there is something to announce.
    /// `watched_since` is the time of the program's first report.
    pub fn check(&self, spike: &mut Option<Spike>, watched_since: u64, now: u64) -> bool {
        spike.take_if(|spike| spike.is_over(now));
        let hour = self.latest_hour;
        let machines = self.machines.count() + self.hours.sum(hour..hour + 1);
        let watched = hour.saturating_sub(hour_of(watched_since)).min(KEPT_HOURS - 1);
        // Old reports that arrive late do not raise an alert.
        if machines < MIN_MACHINES || watched < MIN_WATCHED_HOURS || hour + 1 < hour_of(now) {
            return false;
        }
        let expected = self.expected(hour, watched);
        if neg_log_probability(machines as f64, ORDINARY_RISE * expected + MIN_RATE) < MIN_NEG_LOG_PROBABILITY
        {
            return false;
        }
        let Some(spike) = spike else {
            *spike = Some(Spike {
                first_hour: hour,
                last_hour: hour,
                machines,
                expected,
                announced: (hour, machines),
            });
            return true;
        };
        (spike.last_hour, spike.machines) = (hour, spike.machines.max(machines));
        let has_grown = hour > spike.announced.0 && machines >= ESCALATION * spike.announced.1;
        if has_grown {
            spike.announced = (hour, machines);
        }
        has_grown
    }

    /// The expected number of machines: the mean of the past hours or, if that is more, the median for this time of
    /// day. The median stops one day's spike from hiding the next.
    fn expected(&self, hour: u32, watched: u32) -> f64 {
        let start = hour - watched;
        let mean = |hours: Range<u32>| self.hours.sum(hours.clone()) as f64 / hours.len() as f64;
        let earlier = (1..=watched / 24).map(|days| hour - 24 * days);
        let mut days: Vec<f64> =
            earlier.map(|hour| mean(hour.saturating_sub(1).max(start)..hour + 2)).collect();
        days.sort_by(f64::total_cmp);
        mean(start..hour).max(days[days.len() / 2])
    }
}

impl Spike {
    /// Whether the current hour is one of the spike's unusual hours.
    pub fn is_at(&self, now: u64) -> bool {
        hour_of(now) == self.last_hour
    }

    pub fn is_over(&self, now: u64) -> bool {
        hour_of(now) > self.last_hour + CALM_HOURS
    }
}

/// The negative logarithm of Chernoff's bound on the probability that a Poisson process with this rate gives at least
/// `count`.
fn neg_log_probability(count: f64, rate: f64) -> f64 {
    if count > rate { count * (count / rate).ln() - (count - rate) } else { 0.0 }
}
