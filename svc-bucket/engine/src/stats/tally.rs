//! All that is counted for a variant, a bucket or a program.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::{Hits, Pulse, Users};

/// How many of the builds that were seen most lately have counts of their own.
const MAX_BUILDS: usize = 16;

/// One failure.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hit<'h> {
    /// When it happened, in seconds since 1970.
    pub time: u64,
    pub version: &'h str,
    pub build_id: &'h str,
    pub user: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// Hits from the field.
    pub count: u64,
    /// Reports of generated tests, which are no hits.
    pub generated: u64,
    /// The hits that came as labels alone.
    pub labelled: u64,
    /// Those of them whose labels are shared with other buckets.
    pub uncertain: u64,
    /// The times of the earliest and the latest report.
    pub seen: Option<(u64, u64)>,
    pub users: Users,
    /// The latest seen first.
    pub builds: Vec<Build>,
    /// The hits of the builds that have been pushed out.
    pub of_older_builds: Hits,
    pub pulse: Pulse,
}

/// The reports from one build, as far as they identify it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Build {
    pub version: String,
    pub build_id: String,
    /// Hits from the field.
    pub count: u64,
    pub last_seen: u64,
    pub hits: Hits,
}

impl Tally {
    /// Counts a hit, and says whether it is the first from its build.
    pub fn add(&mut self, hit: &Hit<'_>) -> bool {
        self.count += 1;
        if let Some(user) = hit.user {
            self.users.insert(user);
        }
        self.pulse.add(hit.time, hit.user);
        let build = self.sight(hit);
        build.hits.add(hit.time);
        build.count += 1;
        build.count == 1
    }

    pub fn add_generated(&mut self, hit: &Hit<'_>) {
        self.generated += 1;
        self.sight(hit);
    }

    pub fn merge(&mut self, other: &Tally) {
        self.count += other.count;
        self.generated += other.generated;
        self.labelled += other.labelled;
        self.uncertain += other.uncertain;
        other.seen.into_iter().flat_map(<[u64; 2]>::from).for_each(|time| self.note_time(time));
        self.users.merge(&other.users);
        self.pulse.merge(&other.pulse);
        self.of_older_builds.merge(&other.of_older_builds);
        for theirs in &other.builds {
            match self.position(&theirs.version, &theirs.build_id).map(|place| &mut self.builds[place]) {
                Some(own) => {
                    own.count += theirs.count;
                    own.last_seen = own.last_seen.max(theirs.last_seen);
                    own.hits.merge(&theirs.hits);
                }
                None => self.builds.push(theirs.clone()),
            }
        }
        self.builds.sort_by_key(|build| Reverse(build.last_seen));
        self.keep_builds(MAX_BUILDS);
    }

    /// Drops the hours that are older than a week, and the days beyond `days`.
    pub fn trim(&mut self, days: u32, now: u64) {
        self.builds.iter_mut().for_each(|build| build.hits.keep(days, now));
        self.of_older_builds.keep(days, now);
        self.pulse.trim(now);
    }

    /// The hits of all builds.
    pub fn hits(&self) -> Hits {
        let mut hits = self.of_older_builds.clone();
        self.builds.iter().for_each(|build| hits.merge(&build.hits));
        hits
    }

    /// Reports may arrive in another order than they happened in.
    fn sight(&mut self, hit: &Hit<'_>) -> &mut Build {
        self.note_time(hit.time);
        let mut build = match self.position(hit.version, hit.build_id) {
            Some(place) if self.builds[place].last_seen > hit.time => return &mut self.builds[place],
            Some(place) => self.builds.remove(place),
            None => Build { version: hit.version.into(), build_id: hit.build_id.into(), ..Build::default() },
        };
        build.last_seen = hit.time;
        self.keep_builds(MAX_BUILDS - 1);
        let place = self.builds.partition_point(|other| other.last_seen > build.last_seen);
        self.builds.insert(place, build);
        &mut self.builds[place]
    }

    fn position(&self, version: &str, build_id: &str) -> Option<usize> {
        self.builds.iter().position(|build| build.version == version && build.build_id == build_id)
    }

    fn keep_builds(&mut self, count: usize) {
        for older in self.builds.drain(count.min(self.builds.len())..) {
            self.of_older_builds.merge(&older.hits);
        }
    }

    fn note_time(&mut self, time: u64) {
        let (first, last) = self.seen.unwrap_or((time, time));
        self.seen = Some((first.min(time), last.max(time)));
    }
}
