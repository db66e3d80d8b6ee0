//! An in-memory summary of every bucket, for ranking, search and maintenance.
//!
//! An index in the store would double the writes for every hit, whereas scanning these rows takes a few milliseconds.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{LazyLock, PoisonError, RwLock};
use std::{panic, thread};

use inquest_bucket_engine::BucketId;
use inquest_bucket_engine::stats::{Details, Scope, Spike, Term};
use inquest_platform::{CancellationToken, Key, Result, Store};
use inquest_proto::Timestamp;
use inquest_proto::names::{ProgramName, Programs};
use inquest_proto::v1::{BucketFilter, bucket::State, investigation::Trigger, list_buckets_request::Order};

use crate::records::{BUCKETS, Bucket, Program, Stored};
use crate::schedule::{next_comparison_is_due, next_expiry};

use crate::Retention;

/// Scanning fewer rows than this takes less time than starting a thread.
const MIN_ROWS_PER_THREAD: usize = 4000;

#[derive(Default)]
pub(crate) struct Ranking {
    programs: RwLock<BTreeMap<ProgramName, Rows>>,
    loaded: CancellationToken,
}

/// The rows of one program.
pub(crate) type Rows = HashMap<BucketId, Row>;
/// Bucket ids, grouped by program.
pub(crate) type Ids = BTreeMap<ProgramName, Vec<BucketId>>;

pub(crate) struct Row {
    pub(crate) count: u64,
    users: u32,
    seen: (u64, u64),
    state: u8,
    kind: u8,
    spike: Option<Box<Spike>>,
    /// The text that searches match, in lower case.
    text: Box<str>,
    /// The hashes of the versions and build ids that the bucket was most recently hit in.
    build_names: Box<[u32]>,
    details: Details,
    /// The hashes of the lower-case names of the owners and the assignee.
    owners: Box<[u32]>,
    assignee: u32,
    pub(crate) active_time: u64,
    pub(crate) next_expiry: u64,
    pub(crate) is_triaged: bool,
    pub(crate) awaits_comparison: bool,
    /// Set while the bucket waits for an investigation.
    pub(crate) trigger: Trigger,
}

/// A bucket that matches a filter.
#[derive(Clone, Copy)]
pub(crate) struct Ranked {
    /// An index into [`Selection::programs`].
    pub(crate) program: usize,
    pub(crate) id: BucketId,
    /// The hits that the filter selects.
    pub(crate) count: u64,
    score: u64,
}

/// One search term of a filter. A bucket matches if its own values contain `term`, or if it is listed in `buckets`.
pub(crate) struct TermFilter {
    pub(crate) term: Option<Term>,
    pub(crate) buckets: HashMap<ProgramName, HashSet<BucketId>>,
}

pub(crate) struct Selection {
    pub(crate) programs: Vec<ProgramName>,
    pub(crate) buckets: Vec<Ranked>,
}

pub(crate) fn hash(name: &str) -> u32 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(name) as u32
}

impl Row {
    /// Returns `None` for a bucket that was merged away.
    pub(crate) fn of(bucket: &Bucket, retention: &Retention) -> Option<Self> {
        let (record, tally) = (&bucket.record, &bucket.counts.tally);
        if bucket.merged_into.is_some() {
            return None;
        }
        let text = [&bucket.id.to_string(), &record.title.signature, &record.title.words];
        let merged_ids: Vec<String> = bucket.merged_ids.iter().map(ToString::to_string).collect();
        let others = record.tickets.iter().chain(&merged_ids).chain(&record.merged_signatures);
        let text: Vec<&str> = text.into_iter().chain(others).map(String::as_str).collect();
        let builds = tally.builds.iter().filter(|build| build.count > 0);
        Some(Self {
            count: tally.count,
            users: tally.users.count() as u32,
            seen: tally.seen.unwrap_or_default(),
            state: record.state as u8,
            kind: record.title.kind as u8,
            spike: bucket.spike.map(Box::new),
            text: text.join("\n").to_lowercase().into(),
            build_names: builds.flat_map(|build| [hash(&build.version), hash(&build.build_id)]).collect(),
            details: tally.details.clone(),
            owners: record.owners.iter().map(|owner| hash_of_person(owner)).collect(),
            assignee: hash_of_person(&record.assignee),
            active_time: record.active_time,
            next_expiry: next_expiry(record, retention),
            is_triaged: record.is_triaged(),
            awaits_comparison: next_comparison_is_due(bucket),
            trigger: if record.is_open() { record.trigger() } else { Trigger::Unspecified },
        })
    }

    pub(crate) fn is_ignored(&self) -> bool {
        self.state == State::Ignored as u8
    }

    pub(crate) fn build_names(&self) -> impl Iterator<Item = u32> {
        self.build_names.iter().copied()
    }
}

fn hash_of_person(name: &str) -> u32 {
    hash(&name.trim().trim_start_matches('@').to_lowercase())
}

/// Builds a [`Scope`] from a request's fields. An empty version or environment selects all.
pub(crate) fn scope<'s>(version: &'s str, environment: &'s str, start: Option<Timestamp>) -> Scope<'s> {
    let given = |name: &'s str| Some(name.trim()).filter(|name| !name.is_empty());
    Scope { version: given(version), environment: given(environment), since: seconds(start) }
}

fn seconds(time: Option<Timestamp>) -> Option<u64> {
    time.map(|time| time.seconds.max(0) as u64)
}

impl Ranking {
    /// Loads all buckets from the store. The caller must hold the writer's lock.
    pub(crate) fn load(&self, store: &Store, retention: &Retention) -> Result<()> {
        for entry in store.scan_table::<<Program as Stored>::Record>(Program::TABLE) {
            let program = ProgramName::parse(&entry?.1.name)?;
            self.update(&program, []);
            for entry in store.scan(&Key::new(&program, BUCKETS)) {
                let bucket = Bucket::unpack(entry?.1)?;
                self.update(&program, [(bucket.id, Row::of(&bucket, retention))]);
            }
        }
        self.loaded.cancel();
        Ok(())
    }

    pub(crate) async fn until_loaded(&self) {
        self.loaded.cancelled().await;
    }

    pub(crate) fn update(
        &self,
        program: &ProgramName,
        changed: impl IntoIterator<Item = (BucketId, Option<Row>)>,
    ) {
        let mut programs = self.programs.write().unwrap_or_else(PoisonError::into_inner);
        let rows = programs.entry(program.clone()).or_default();
        for (id, row) in changed {
            match row {
                Some(row) => rows.insert(id, row),
                None => rows.remove(&id),
            };
        }
    }

    pub(crate) fn forget(&self, program: &ProgramName) {
        self.programs.write().unwrap_or_else(PoisonError::into_inner).remove(program);
    }

    /// Calls `inspect` with each program's rows, and collects the results.
    pub(crate) fn each<T>(&self, mut inspect: impl FnMut(&ProgramName, &Rows) -> Option<T>) -> Vec<T> {
        let programs = self.programs.read().unwrap_or_else(PoisonError::into_inner);
        programs.iter().filter_map(|(program, rows)| inspect(program, rows)).collect()
    }

    pub(crate) fn programs(&self, among: &Programs) -> Vec<ProgramName> {
        self.each(|program, _| among.contains(program).then(|| program.clone()))
    }

    /// Up to `count` buckets with the lowest ranks. Buckets for which `rank` returns `None` are skipped. If `among` is
    /// `None`, all projects are searched.
    pub(crate) fn lowest<R: Ord>(
        &self,
        among: Option<&Programs>,
        count: usize,
        rank: impl Fn(&Row) -> Option<R>,
    ) -> Ids {
        let programs = self.programs.read().unwrap_or_else(PoisonError::into_inner);
        let mut ranked = Vec::new();
        for (program, rows) in
            programs.iter().filter(|(it, _)| count > 0 && among.is_none_or(|all| all.contains(it)))
        {
            ranked.extend(rows.iter().filter_map(|(id, row)| Some((rank(row)?, *id, program))));
        }
        ranked.sort_unstable();
        let mut ids = Ids::new();
        ranked
            .into_iter()
            .take(count)
            .for_each(|(_, id, program)| ids.entry(program.clone()).or_default().push(id));
        ids
    }

    /// The buckets that match a filter, unsorted.
    pub(crate) fn select(
        &self,
        among: &Programs,
        filter: &BucketFilter,
        term_filters: &[TermFilter],
        order: Order,
        now: u64,
    ) -> Selection {
        let [quiet_since, new_since] = [filter.quiet_since_time, filter.new_since_time].map(seconds);
        let scope = scope(&filter.version, &filter.environment, filter.start_time);
        let is_whole = scope == Scope::default();
        let [owner, assignee] =
            [&filter.owner, &filter.assignee].map(|it| (!it.trim().is_empty()).then(|| hash_of_person(it)));
        let text = filter.text.to_lowercase();
        let words: Vec<&str> = text.split_whitespace().collect();
        let is_among = |wanted: &[i32], value: u8| wanted.is_empty() || wanted.contains(&value.into());
        let matches = |row: &Row| {
            is_among(&filter.states, row.state)
                && is_among(&filter.kinds, row.kind)
                && owner.is_none_or(|owner| row.owners.contains(&owner))
                && assignee.is_none_or(|assignee| row.assignee == assignee)
                && new_since.is_none_or(|start| row.seen.0 >= start)
                && (!filter.spiking || row.spike.as_ref().is_some_and(|spike| !spike.is_over(now)))
                && words.iter().all(|word| row.text.contains(word))
        };
        let (mut buckets, mut position) = (Vec::new(), 0);
        let programs = self.each(|program, rows| {
            among.contains(program).then_some(())?;
            let listed: Vec<_> = term_filters.iter().map(|it| (it.term, it.buckets.get(program))).collect();
            let has_terms = |id: &BucketId, row: &Row| {
                listed.iter().all(|(term, ids)| {
                    term.is_some_and(|term| row.details.values.contains(term, scope))
                        || ids.is_some_and(|ids| ids.contains(id))
                })
            };
            let rank = |&(id, row): &(&BucketId, &Row)| {
                (matches(row) && has_terms(id, row)).then_some(())?;
                let breakdown = &row.details.breakdown;
                let last_seen = if is_whole { Some(row.seen.1) } else { breakdown.last_seen(scope) };
                let last_seen = last_seen.filter(|time| quiet_since.is_none_or(|start| *time < start))?;
                let count = if is_whole { row.count } else { breakdown.count(scope, now) };
                let score = match order {
                    Order::Unspecified | Order::Hits => count,
                    Order::Users if count == row.count => row.users.into(),
                    Order::Users => breakdown.users(scope),
                    Order::LastSeen => last_seen,
                    Order::FirstSeen => row.seen.0,
                };
                Some(Ranked { program: position, id: *id, count, score })
            };
            buckets.extend(filter_map_in_parallel(&Vec::from_iter(rows), rank));
            position += 1;
            Some(program.clone())
        });
        Selection { programs, buckets }
    }
}

/// A parallel `filter_map` that preserves order. A scan mostly waits for memory, so each additional core speeds it up.
fn filter_map_in_parallel<T: Sync, R: Send>(items: &[T], map: impl Fn(&T) -> Option<R> + Sync) -> Vec<R> {
    static THREADS: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    let scan = |part: &[T]| part.iter().filter_map(&map).collect::<Vec<_>>();
    let mut parts = items.chunks(items.len().div_ceil(*THREADS).max(MIN_ROWS_PER_THREAD));
    let first = parts.next().unwrap_or_default();
    thread::scope(|scope| {
        let others: Vec<_> = parts.map(|part| scope.spawn(|| scan(part))).collect();
        let mut results = scan(first);
        for other in others {
            results.extend(other.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        }
        results
    })
}

impl Selection {
    /// Sorts the best `count` buckets to the front, and leaves the rest unsorted.
    pub(crate) fn sort_first(&mut self, count: usize) {
        let rank = |it: &Ranked| (Reverse((it.score, it.count)), it.program, it.id);
        if count < self.buckets.len() {
            self.buckets.select_nth_unstable_by_key(count, rank);
        }
        let count = count.min(self.buckets.len());
        self.buckets[..count].sort_unstable_by_key(rank);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parallel_scan_loses_and_repeats_no_row() {
        for count in [0, 1, 3 * MIN_ROWS_PER_THREAD + 1] {
            let even = filter_map_in_parallel(&Vec::from_iter(0..count), |it| (it % 2 == 0).then_some(*it));
            assert_eq!(even, Vec::from_iter((0..count).step_by(2)));
        }
    }
}
