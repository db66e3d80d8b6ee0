//! Everything that is counted for a variant, a bucket or a program.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::{Breakdown, Hit, HitsOfFormat1, HourlyMachines, Scope, Timeline, Users, Values};

/// How many of the most recently hit builds a tally remembers, for investigations to choose from.
const MAX_BUILDS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// Hits from real use.
    pub count: u64,
    /// Reports from generated tests, which do not count as hits.
    pub generated: u64,
    /// The hits that arrived as a crash key without a report.
    pub by_crash_key: u64,
    /// The hits in `by_crash_key` whose keys also match other buckets.
    pub uncertain: u64,
    /// The times of the earliest and the latest report.
    pub seen: Option<(u64, u64)>,
    pub users: Users,
    /// Most recently hit first.
    pub builds: Vec<Build>,
    /// Only format 1 fills this field, and [`Tally::attach`] empties it.
    older_hits_of_format_1: HitsOfFormat1,
    pub hourly_machines: HourlyMachines,
    /// Stored separately, because the postcard layout of the other fields cannot change.
    #[serde(skip)]
    pub details: Details,
}

/// The counts that filters and searches need.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Details {
    pub breakdown: Breakdown,
    pub values: Values,
}

/// The reports that name the same version and build id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Build {
    pub version: String,
    pub build_id: String,
    /// Hits from real use.
    pub count: u64,
    pub last_seen: u64,
    hits_of_format_1: HitsOfFormat1,
}

impl Build {
    pub fn of_version(version: &str) -> Build {
        Build { version: version.to_owned(), ..Build::default() }
    }
}

impl Tally {
    /// Completes a tally that was read from the store. Format 1 stores no details, so they are reconstructed.
    pub fn attach(&mut self, details: Option<Details>) {
        self.details = details
            .unwrap_or_else(|| Details { breakdown: self.breakdown_from_format_1(), ..Details::default() });
    }

    /// Counts a hit, and returns whether it is the first from its build, or from its version in its environment.
    pub fn add(&mut self, hit: &Hit<'_>) -> bool {
        self.count += 1;
        if let Some(user) = hit.user {
            self.users.insert(user);
        }
        if !hit.is_unwatched {
            self.hourly_machines.add(hit.time, hit.user);
        }
        let is_new_slice = self.details.breakdown.add(hit);
        let build = self.record_build(hit);
        build.count += 1;
        build.count == 1 || is_new_slice
    }

    pub fn add_generated(&mut self, hit: &Hit<'_>) {
        self.generated += 1;
        self.record_build(hit);
    }

    pub fn merge(&mut self, other: &Tally) {
        self.count += other.count;
        self.generated += other.generated;
        self.by_crash_key += other.by_crash_key;
        self.uncertain += other.uncertain;
        other.seen.into_iter().flat_map(<[u64; 2]>::from).for_each(|time| self.record_time(time));
        self.users.merge(&other.users);
        self.hourly_machines.merge(&other.hourly_machines);
        self.details.breakdown.merge(&other.details.breakdown);
        self.details.values.merge(&other.details.values);
        for theirs in &other.builds {
            match self.position(&theirs.version, &theirs.build_id).map(|index| &mut self.builds[index]) {
                Some(own) => {
                    own.count += theirs.count;
                    own.last_seen = own.last_seen.max(theirs.last_seen);
                }
                None => self.builds.push(theirs.clone()),
            }
        }
        self.builds.sort_by_key(|build| Reverse(build.last_seen));
        self.builds.truncate(MAX_BUILDS);
    }

    /// Enforces the size limits, and drops counts that are more than `days` days old.
    pub fn trim(&mut self, days: u32, now: u64) {
        self.details.breakdown.trim(days, now);
        self.hourly_machines.trim(now);
    }

    /// Builds the breakdown that format 1 does not store.
    fn breakdown_from_format_1(&mut self) -> Breakdown {
        let mut breakdown = Breakdown::default();
        for build in self.builds.iter_mut().filter(|build| build.count > 0) {
            let timeline = Timeline::from(&std::mem::take(&mut build.hits_of_format_1));
            breakdown.add_from_format_1(Some(&build.version), build.count, build.last_seen, timeline);
        }
        let count = self.count.saturating_sub(breakdown.count(Scope::default(), 0));
        if count > 0 {
            let timeline = Timeline::from(&std::mem::take(&mut self.older_hits_of_format_1));
            let last_seen = self.builds.last().map_or(0, |build| build.last_seen);
            breakdown.add_from_format_1(None, count, last_seen, timeline);
        }
        breakdown.add_users_from_format_1(self.users.hashes(), self.seen.map_or(0, |(first, _)| first));
        breakdown
    }

    /// Records the time and the build of a hit. Reports may arrive out of order.
    fn record_build(&mut self, hit: &Hit<'_>) -> &mut Build {
        self.record_time(hit.time);
        let mut build = match self.position(hit.version, hit.build_id) {
            Some(index) if self.builds[index].last_seen > hit.time => return &mut self.builds[index],
            Some(index) => self.builds.remove(index),
            None => Build { version: hit.version.into(), build_id: hit.build_id.into(), ..Build::default() },
        };
        build.last_seen = hit.time;
        self.builds.truncate(MAX_BUILDS - 1);
        let index = self.builds.partition_point(|other| other.last_seen > build.last_seen);
        self.builds.insert(index, build);
        &mut self.builds[index]
    }

    fn position(&self, version: &str, build_id: &str) -> Option<usize> {
        self.builds.iter().position(|build| build.version == version && build.build_id == build_id)
    }

    fn record_time(&mut self, time: u64) {
        let (first, last) = self.seen.unwrap_or((time, time));
        self.seen = Some((first.min(time), last.max(time)));
    }
}
