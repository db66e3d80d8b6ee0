//! Finds buckets by the details of single reports: their users, their ids, and rare attribute values.
//!
//! A bucket stores the common values of its attributes itself. Every other term has a [`TermEntry`], which is stored
//! for as long as samples are.

use std::collections::HashSet;

use inquest_bucket_engine::{
    BucketId,
    stats::{Scope, Term},
};
use inquest_platform::{Result, Store, ids};
use inquest_proto::names::{ProgramName, Programs};
use inquest_proto::v1::BucketFilter;

use crate::ranking::TermFilter;
use crate::records::{Bucket, Stored, TermEntry, Variant, parse_hex, report_term, user_term};
use crate::{Service, ranking};

/// Looks up the attributes, the user and the event id of a filter. `user_key` is the key with which the project hashes
/// its users.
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
        let hashes = [ids::user_hash(user_key, user)].into_iter().chain(parse_hex(user));
        term_filters.push(find(None, &|_| hashes.clone().map(user_term).collect())?);
    }
    if !event.is_empty() {
        let plain = event.replace('-', "").to_ascii_lowercase();
        let report_ids = |program: &ProgramName| {
            let derived = [event, &plain].map(|id| ids::long_for_request(&program.to_string(), id));
            derived.iter().chain([&plain]).map(|id| report_term(id)).collect()
        };
        term_filters.push(find(None, &report_ids)?);
    }
    Ok(term_filters)
}

fn buckets(
    store: &Store,
    program: &ProgramName,
    terms: &[Term],
    scope: Scope<'_>,
) -> Result<HashSet<BucketId>> {
    let mut found = HashSet::new();
    for entry in terms.iter().flat_map(|term| store.scan::<TermEntry>(&TermEntry::prefix(program, *term))) {
        let (_, entry) = entry?;
        let (variant, bucket) = (entry.variant(), entry.bucket());
        if !entry.occurrence().is_within(scope) {
            continue;
        }
        found.extend(match Variant::load(store, program, variant)? {
            Some(variant) => Some(variant.bucket),
            None => Bucket::load(store, program, bucket)?.map(|it| it.merged_into.unwrap_or(bucket)),
        });
    }
    Ok(found)
}
