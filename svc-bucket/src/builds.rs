//! Stores the builds that commit search has registered, and matches reports to them.

use inquest_bucket_engine::stats;
use inquest_platform::{Key, Result, Store, Txn};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::Build;

use crate::records::{self, Read};

/// Stores a build under its version and its build ids.
pub(crate) fn store(txn: &mut Txn, program: &ProgramName, build: &Build) {
    let build_ids: Vec<String> = build.build_ids.iter().map(|id| id.to_lowercase()).collect();
    txn.put(records::build(program, &build.version), build);
    for id in &build_ids {
        txn.put(records::build_id(program, id), &build.version);
    }
    for name in build_ids.iter().chain([&build.version]) {
        txn.put(records::build_names(program).text(name), name);
    }
}

/// Stores the rings that a build has been deployed to.
pub(crate) fn record_deployments(txn: &mut Txn, build: Build) -> Result<()> {
    let key = records::build(&ProgramName::of(&build.name)?, &build.version);
    if let Some(known) = txn.get::<Build>(&key)? {
        txn.put(key, &Build { deployments: build.deployments, ..known });
    }
    Ok(())
}

/// The ring of a version that has been deployed to exactly one, or else an empty string. All reports of that version
/// must come from that ring.
pub(crate) fn only_ring(store: &impl Read, program: &ProgramName, version: &str) -> Result<String> {
    let deployments = store.read::<Build>(&records::build(program, version))?.unwrap_or_default().deployments;
    let first = deployments.first().filter(|first| deployments.iter().all(|it| it.ring == first.ring));
    Ok(first.map(|it| it.ring.clone()).unwrap_or_default())
}

/// Whether the reports name neither a version nor a build id, so that no build can match them.
pub(crate) fn are_unnamed(seen: &[stats::Build]) -> bool {
    seen.iter().all(|build| build.version.is_empty() && build.build_id.is_empty())
}

/// The build that was registered last.
pub(crate) fn latest(store: &Store, program: &ProgramName) -> Result<Option<Build>> {
    let builds = store.scan::<Build>(&Key::new(program, records::BUILDS)).map(|entry| Ok(entry?.1));
    let time = |build: &Build| build.create_time.map(|time| (time.seconds, time.nanos));
    Ok(builds.collect::<Result<Vec<_>>>()?.into_iter().max_by_key(time))
}

/// The first of the reported builds that is registered, with its registration.
pub(crate) fn latest_match<'s>(
    store: &impl Read,
    program: &ProgramName,
    seen: impl IntoIterator<Item = &'s stats::Build>,
) -> Result<Option<(&'s stats::Build, Build)>> {
    for seen in seen {
        if let Some(build) = matching(store, program, seen)? {
            return Ok(Some((seen, build)));
        }
    }
    Ok(None)
}

/// The registered build with the same version, or else with the same build id.
pub(crate) fn matching(
    store: &impl Read,
    program: &ProgramName,
    seen: &stats::Build,
) -> Result<Option<Build>> {
    if let Some(build) = store.read(&records::build(program, &seen.version))? {
        return Ok(Some(build));
    }
    match store.read::<String>(&records::build_id(program, &seen.build_id))? {
        Some(version) => store.read(&records::build(program, &version)),
        None => Ok(None),
    }
}
