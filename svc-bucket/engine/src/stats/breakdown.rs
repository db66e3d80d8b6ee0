//! Counts hits and users by version, environment and time, so that the numbers for any filter can be computed.

use std::cmp::Reverse;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::recent_users::RecentUsers;
use super::{Hit, Scope, Timeline};
use crate::hash::mix;

/// Beyond this many slices, the smallest of the least recently hit ones lose their version and are merged by
/// environment.
const MAX_SLICES: usize = 256;
/// Beyond this many environments, hits in a new one count as having no environment.
const MAX_ENVIRONMENTS: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Breakdown {
    /// Sorted by environment, then by version.
    slices: Vec<Slice>,
}

/// The hits of one version in one environment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Slice {
    /// Empty for hits that name no environment.
    environment: String,
    /// `None` for the versions that are no longer counted separately.
    version: Option<String>,
    count: u64,
    last_seen: u64,
    timeline: Timeline,
    users: RecentUsers,
}

impl Breakdown {
    /// Counts a hit, and returns whether it is the first of its version in its environment.
    pub(super) fn add(&mut self, hit: &Hit<'_>) -> bool {
        let slice = self.slice(hit.environment, Some(hit.version));
        (slice.count, slice.last_seen) = (slice.count + 1, slice.last_seen.max(hit.time));
        slice.timeline.add(hit.time, 1);
        hit.user.into_iter().for_each(|user| slice.users.insert(mix(user), hit.time));
        slice.count == 1
    }

    pub(super) fn merge(&mut self, other: &Breakdown) {
        other.slices.iter().for_each(|it| self.slice(&it.environment, it.version.as_deref()).merge(it));
    }

    /// Enforces the size limits, and drops counts that are more than `days` days old.
    pub(super) fn trim(&mut self, days: u32, now: u64) {
        let surplus = self.slices.len().saturating_sub(MAX_SLICES);
        if surplus > 0 {
            let mut old: Vec<usize> =
                (0..self.slices.len()).filter(|at| self.slices[*at].version.is_some()).collect();
            old.sort_by_key(|at| self.slices[*at].last_seen);
            old.truncate(surplus + MAX_SLICES / 2);
            old.sort_by_key(|at| self.slices[*at].count);
            old.iter().take(surplus).for_each(|at| self.slices[*at].version = None);
            let unfolded = std::mem::take(self);
            self.merge(&unfolded);
        }
        for slice in &mut self.slices {
            slice.timeline.trim(days, now);
            slice.users.trim();
        }
    }

    pub fn has_environment(&self, environment: &str) -> bool {
        self.slices.iter().any(|slice| slice.environment == environment)
    }

    pub fn count(&self, scope: Scope<'_>, now: u64) -> u64 {
        self.within(scope).map(|slice| slice.count_since(scope.since, now)).sum()
    }

    pub fn users(&self, scope: Scope<'_>) -> u64 {
        RecentUsers::count(self.within(scope).map(|slice| &slice.users), scope.since.unwrap_or(0))
    }

    pub fn last_seen(&self, scope: Scope<'_>) -> Option<u64> {
        self.within(scope).map(|slice| slice.last_seen).max()
    }

    /// A count for each step of a range, where step 0 starts in 1970.
    pub fn series(&self, scope: Scope<'_>, step_seconds: u64, steps: Range<u32>, now: u64) -> Vec<u64> {
        let mut counts = vec![0; steps.len()];
        for (time, count) in
            self.within(scope).flat_map(|it| it.timeline.since(scope.since.unwrap_or(0), now))
        {
            let position = (time / step_seconds).checked_sub(steps.start.into());
            if let Some(sum) = position.and_then(|position| counts.get_mut(position as usize)) {
                *sum += count;
            }
        }
        counts
    }

    /// Each version with its hits, most recently hit first.
    pub fn versions(&self, scope: Scope<'_>, now: u64) -> Vec<(&str, u64)> {
        let mut slices: Vec<&Slice> = self.slices.iter().filter(|slice| slice.is_within(scope)).collect();
        slices.sort_by_key(|slice| Reverse(slice.last_seen));
        sums(
            slices
                .into_iter()
                .filter_map(|it| Some((it.version.as_deref()?, it.count_since(scope.since, now)))),
        )
    }

    /// The named environments, most hits first.
    pub fn environments(&self) -> Vec<String> {
        let named = self.slices.iter().filter(|slice| !slice.environment.is_empty());
        let mut all = sums(named.map(|slice| (slice.environment.as_str(), slice.count)));
        all.sort_by_key(|(_, count)| Reverse(*count));
        all.into_iter().map(|(name, _)| name.to_owned()).collect()
    }

    fn within(&self, scope: Scope<'_>) -> impl Iterator<Item = &Slice> {
        self.slices.iter().filter(move |slice| slice.is_within(scope))
    }

    fn slice(&mut self, environment: &str, version: Option<&str>) -> &mut Slice {
        let found = self
            .slices
            .binary_search_by(|it| (&*it.environment, it.version.as_deref()).cmp(&(environment, version)));
        let position = match found {
            Ok(position) => position,
            Err(_)
                if !environment.is_empty()
                    && !self.has_environment(environment)
                    && self.environments().len() >= MAX_ENVIRONMENTS =>
            {
                return self.slice("", version);
            }
            Err(position) => {
                let new = Slice {
                    environment: environment.into(),
                    version: version.map(Into::into),
                    ..Slice::default()
                };
                self.slices.insert(position, new);
                position
            }
        };
        &mut self.slices[position]
    }

    /// Adds hits of format 1, which records neither their environments nor their users.
    pub(super) fn add_from_format_1(
        &mut self,
        version: Option<&str>,
        count: u64,
        last_seen: u64,
        timeline: Timeline,
    ) {
        self.slice("", version).merge(&Slice { count, last_seen, timeline, ..Slice::default() });
    }

    /// Adds the users of a format 1 tally. They can be attributed only if there is a single slice.
    pub(super) fn add_users_from_format_1(&mut self, hashes: &[u32], time: u64) {
        if let [only] = &mut self.slices[..] {
            hashes.iter().for_each(|hash| only.users.insert(*hash, time));
        }
    }
}

impl Slice {
    fn is_within(&self, Scope { version, environment, since }: Scope<'_>) -> bool {
        version.is_none_or(|_| self.version.as_deref() == version)
            && environment.is_none_or(|environment| self.environment == environment)
            && since.is_none_or(|since| self.last_seen >= since)
    }

    fn count_since(&self, since: Option<u64>, now: u64) -> u64 {
        since.map_or(self.count, |since| self.timeline.since(since, now).map(|(_, count)| count).sum())
    }

    fn merge(&mut self, other: &Slice) {
        (self.count, self.last_seen) = (self.count + other.count, self.last_seen.max(other.last_seen));
        self.timeline.merge(&other.timeline);
        self.users.merge(&other.users);
    }
}

/// Adds up the counts of each name, in order of first appearance.
fn sums<'n>(counts: impl Iterator<Item = (&'n str, u64)>) -> Vec<(&'n str, u64)> {
    let mut sums: Vec<(&str, u64)> = Vec::new();
    for (name, count) in counts.filter(|(_, count)| *count > 0) {
        match sums.iter_mut().find(|(known, _)| *known == name) {
            Some((_, sum)) => *sum += count,
            None => sums.push((name, count)),
        }
    }
    sums
}
