//! The builds that commit search has announced, and the reports that they match.

use inquest_platform::{Result, Txn};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::Build;

use crate::records::{self, BUCKETS, BucketRecord, Read, Sighting};
use crate::{Config, policy};

/// Stores a build, and offers the buckets that waited for it to the policy, those with most hits first.
pub(crate) fn learn(txn: &mut Txn, config: &Config, build: Build) -> Result<()> {
    let program = ProgramName::of(&build.name)?;
    let build_ids: Vec<String> = build.build_ids.iter().map(|id| id.to_lowercase()).collect();
    txn.put(records::build(&program, &build.version), &build);
    for id in &build_ids {
        txn.put(records::build_id(&program, id), &build.version);
    }

    let mut waiting: Vec<BucketRecord> = Vec::new();
    for name in build_ids.iter().chain([&build.version]) {
        for (key, bucket) in txn.scan::<String>(&records::awaiting(&program, name))? {
            txn.delete(key);
            waiting.extend(txn.get::<BucketRecord>(&records::row(&program, BUCKETS, &bucket))?);
        }
    }
    waiting.sort_by(|a, b| b.bucket.count.cmp(&a.bucket.count).then_with(|| a.bucket.id.cmp(&b.bucket.id)));
    waiting.dedup();
    waiting.into_iter().try_for_each(|record| policy::consider(txn, config, &program, record))
}

/// The first of the sightings whose build is registered, with that build.
pub(crate) fn latest_match<'s>(
    store: &impl Read,
    program: &ProgramName,
    sightings: impl IntoIterator<Item = &'s Sighting>,
) -> Result<Option<(&'s Sighting, Build)>> {
    for sighting in sightings {
        if let Some(build) = matching(store, program, sighting)? {
            return Ok(Some((sighting, build)));
        }
    }
    Ok(None)
}

/// The build with the sighting's version, or else with its build id.
pub(crate) fn matching(
    store: &impl Read,
    program: &ProgramName,
    sighting: &Sighting,
) -> Result<Option<Build>> {
    if let Some(build) = store.read(&records::build(program, &sighting.version))? {
        return Ok(Some(build));
    }
    match store.read::<String>(&records::build_id(program, &sighting.build_id))? {
        Some(version) => store.read(&records::build(program, &version)),
        None => Ok(None),
    }
}
