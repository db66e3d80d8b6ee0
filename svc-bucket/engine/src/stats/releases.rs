//! Distinguishes a regression from a hit in an old version that is still in use.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::version::Version;

const MAX_RELEASES: usize = 512;
/// A version with less than one in this many of all hits may not be a real release.
const OUTLIER_SHARE: u64 = 10;

/// The versions that a program was most recently hit in, in order of first appearance. Versions such as commit hashes
/// have no other order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Releases(Vec<Release>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Release {
    version: String,
    /// The position in the order of first appearance, counted from 1.
    number: u64,
    last_seen: u64,
    hits: u64,
}

/// The versions in which someone has declared a bug fixed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    /// The first versions that have the fix. If this is empty, the fix is in the version that follows `after`.
    pub versions: Vec<String>,
    /// The program's latest version when the bug was resolved, if it had any.
    pub after: String,
    /// When the bug was resolved, in seconds since 1970.
    pub time: u64,
    /// The number of the last release that had appeared by that time.
    releases: u64,
}

impl Releases {
    pub fn record(&mut self, version: &str, now: u64) {
        if let Some(known) = self.0.iter_mut().rfind(|release| release.version == version) {
            (known.last_seen, known.hits) = (now, known.hits + 1);
        } else if !version.is_empty() {
            let number = self.count() + 1;
            if self.0.len() == MAX_RELEASES {
                self.0.remove((0..MAX_RELEASES).min_by_key(|at| self.0[*at].last_seen).unwrap_or(0));
            }
            self.0.push(Release { version: version.to_owned(), number, last_seen: now, hits: 1 });
        }
    }

    /// The versions, latest first. They are sorted as version numbers if most hits, or the newest arrival, have such a
    /// number. Otherwise they are sorted by arrival.
    pub fn latest_first(&self) -> Vec<&str> {
        let mut versions: Vec<&str> = self.0.iter().rev().map(|release| release.version.as_str()).collect();
        let is_ordered = |version: &str| Version::parse(version).is_some();
        if 2 * self.hits(is_ordered) > self.hits(|_| true)
            || versions.first().is_some_and(|it| is_ordered(it))
        {
            versions.sort_by_cached_key(|version| Reverse(Version::parse(version)));
        }
        versions
    }

    pub fn fix(&self, versions: Vec<String>, now: u64) -> Fix {
        let versions: Vec<String> =
            versions.iter().flat_map(|text| self.versions_in(text)).map(Into::into).collect();
        let after = self.latest().filter(|_| versions.is_empty());
        Fix { versions, after: after.unwrap_or_default().into(), time: now, releases: self.count() }
    }

    /// Whether this version should have had the fix at this time. The version must already be recorded.
    pub fn has_fix(&self, fix: &Fix, version: &str, time: u64) -> bool {
        if version.is_empty() {
            // Without a version only the time can decide, and only if the program never reports versions.
            return self.0.is_empty() && time >= fix.time;
        }
        let came_after = |number: u64| self.number(version).is_some_and(|own| own > number);
        let own = Version::parse(version);
        if fix.versions.is_empty() {
            let is_later = own.zip(Version::parse(&fix.after)).is_none_or(|(own, after)| own > after);
            return is_later && came_after(fix.releases);
        }
        let main_line = fix.versions.iter().filter_map(|fixed| Version::parse(fixed)).max();
        fix.versions.iter().any(|fixed| match (&own, Version::parse(fixed)) {
            (Some(own), Some(fixed)) => {
                *own >= fixed && (own.is_in_line_of(&fixed) || main_line.as_ref() == Some(&fixed))
            }
            // A developer's build, called "dev" or "unknown", cannot be ordered against numbered releases.
            (None, Some(_)) => false,
            (_, None) => version == fixed || came_after(self.number(fixed).unwrap_or(fix.releases)),
        })
    }

    /// Like [`Self::has_fix`], for a version that may not have been hit yet.
    pub fn would_have_fix(&self, fix: &Fix, version: &str) -> bool {
        let mut with_version = self.clone();
        with_version.record(version, fix.time);
        with_version.has_fix(fix, version, fix.time)
    }

    /// Splits a field in which someone has written several versions. A single version may contain a space too, as in
    /// `2.1 (457)`.
    fn versions_in<'t>(&self, text: &'t str) -> Vec<&'t str> {
        let words: Vec<&str> = text.split([' ', ',']).filter(|word| !word.is_empty()).collect();
        let is_version = |word: &&str| word.contains('.') && Version::parse(word).is_some();
        if self.number(text).is_none() && words.iter().all(is_version) { words } else { vec![text] }
    }

    /// The latest version. One with few hits that is far ahead of the rest, such as a developer's 99.0, is skipped.
    fn latest(&self) -> Option<&str> {
        let (versions, all_hits) = (self.latest_first(), self.hits(|_| true));
        let is_outlier = |pair: &&[&str]| {
            let leaps = Version::parse(pair[0])
                .zip(Version::parse(pair[1]))
                .is_some_and(|(a, b)| a.skips_major_from(&b));
            leaps && OUTLIER_SHARE * self.hits(|version| version == pair[0]) < all_hits
        };
        versions.get(versions.windows(2).take_while(is_outlier).count()).copied()
    }

    fn hits(&self, is_wanted: impl Fn(&str) -> bool) -> u64 {
        self.0.iter().filter(|release| is_wanted(&release.version)).map(|release| release.hits).sum()
    }

    fn number(&self, version: &str) -> Option<u64> {
        self.0.iter().rfind(|release| release.version == version).map(|release| release.number)
    }

    fn count(&self) -> u64 {
        self.0.last().map_or(0, |release| release.number)
    }
}
