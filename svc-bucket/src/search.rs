//! Finds buckets by what single reports said: their users, their ids, and attributes that seldom recur.
//!
//! A bucket keeps the common values of its attributes itself. Everything else has a row here, for as long as
//! samples last.

use std::collections::{HashMap, HashSet};

use inquest_bucket_engine::stats::{Occurrence, Scope, Term};
use inquest_platform::{Key, Result, Store, ids};
use inquest_proto::names::{ProgramName, Programs};
use inquest_proto::v1::BucketFilter;

use crate::records::{Bucket, Stored, Variant, parse_id};
use crate::{Service, ranking};

pub(crate) const TERM_ENTRIES: &str = "sightings";

/// Says that a report of a variant had a term.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct TermEntry {
    #[prost(fixed64, tag = "1")]
    pub(crate) variant: u64,
    /// For when the variant has got another id.
    #[prost(fixed64, tag = "2")]
    pub(crate) bucket: u64,
    #[prost(uint64, tag = "3")]
    pub(crate) time: u64,
    /// The parts of the latest report's [`Occurrence`].
    #[prost(fixed32, tag = "4")]
    environment: u32,
    #[prost(fixed32, tag = "5")]
    event_time: u32,
    #[prost(fixed32, tag = "6")]
    pub(crate) sender: u32,
    #[prost(fixed64, tag = "7")]
    pub(crate) term: u64,
}

impl TermEntry {
    pub(crate) fn new(Term(term): Term, variant: u64, bucket: u64, occurrence: Occurrence, now: u64) -> Self {
        let Occurrence { environment, time: event_time, sender } = occurrence;
        Self { variant, bucket, time: now, environment, event_time, sender, term }
    }

    pub(crate) fn key(&self, program: &ProgramName) -> Key {
        key(program, Term(self.term)).number(self.variant).number(self.environment.into())
    }

    fn occurrence(&self) -> Occurrence {
        Occurrence { environment: self.environment, time: self.event_time, sender: self.sender }
    }
}

/// One part of a filter. A bucket passes if it has the term among its own values, or is listed.
pub(crate) struct TermFilter {
    pub(crate) term: Option<Term>,
    pub(crate) buckets: HashMap<ProgramName, HashSet<u64>>,
}

/// The keys of these terms hold a character that no attribute's key has.
pub(crate) fn of_user(hash: u64) -> Term {
    Term::of("\0user", &hash.to_string())
}

pub(crate) fn of_report(id: &str) -> Term {
    Term::of("\0report", id)
}

/// The start of a term's rows, which has one for each variant and environment.
fn key(program: &ProgramName, Term(term): Term) -> Key {
    Key::new(program, TERM_ENTRIES).number(term)
}

/// Looks up what a filter says of single reports. `user_key` is the project's.
pub(crate) fn term_filters(
    service: &Service,
    programs: &Programs,
    filter: &BucketFilter,
    user_key: &str,
) -> Result<Vec<TermFilter>> {
    let programs = service.ranking.programs(programs);
    let scope = ranking::scope(&filter.version, &filter.environment, filter.start_time);
    let find = |term: Option<Term>, terms: &dyn Fn(&ProgramName) -> Vec<Term>| {
        let of_program = |program: &ProgramName| {
            Ok((program.clone(), buckets(&service.store, program, &terms(program), scope)?))
        };
        Ok(TermFilter { term, buckets: programs.iter().map(of_program).collect::<Result<_>>()? })
    };
    let attributes = filter.attributes.iter().map(|(key, value)| Term::of(key.trim(), value.trim()));
    let mut term_filters =
        attributes.map(|term| find(Some(term), &|_| vec![term])).collect::<Result<Vec<_>>>()?;
    let (user, event) = (filter.user.trim(), filter.event_id.trim());
    if !user.is_empty() {
        let hashes = [ids::user_hash(user_key, user)].into_iter().chain(parse_id(user));
        term_filters.push(find(None, &|_| hashes.clone().map(of_user).collect())?);
    }
    if !event.is_empty() {
        let plain = event.replace('-', "").to_ascii_lowercase();
        let report_ids = |program: &ProgramName| {
            let derived = [event, &plain].map(|id| ids::long_for_request(&program.to_string(), id));
            derived.iter().chain([&plain]).map(|id| of_report(id)).collect()
        };
        term_filters.push(find(None, &report_ids)?);
    }
    Ok(term_filters)
}

fn buckets(store: &Store, program: &ProgramName, terms: &[Term], scope: Scope<'_>) -> Result<HashSet<u64>> {
    let mut found = HashSet::new();
    for entry in terms.iter().flat_map(|term| store.scan::<TermEntry>(&key(program, *term))) {
        let (_, sighting @ TermEntry { variant, bucket, .. }) = entry?;
        if !sighting.occurrence().is_within(scope) {
            continue;
        }
        found.extend(match Variant::load(store, program, variant)? {
            Some(variant) => Some(variant.record.bucket),
            None => Bucket::load(store, program, bucket)?.map(|it| it.record.merged_into.unwrap_or(bucket)),
        });
    }
    Ok(found)
}
