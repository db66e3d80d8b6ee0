//! The builds that commit search has announced, and the reports that they match.

use inquest_bucket_engine::stats;
use inquest_platform::{Result, Txn};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::Build;

use crate::records::{self, Read};
use crate::{Service, policy, regrouping};

/// Stores a build, and offers the buckets that waited for it to the policy.
pub(crate) fn learn(service: &Service, txn: &mut Txn, build: Build) -> Result<()> {
    let program = ProgramName::of(&build.name)?;
    let build_ids: Vec<String> = build.build_ids.iter().map(|id| id.to_lowercase()).collect();
    txn.put(records::build(&program, &build.version), &build);
    for id in &build_ids {
        txn.put(records::build_id(&program, id), &build.version);
    }
    for name in build_ids.iter().chain([&build.version]) {
        txn.put(records::build_names(&program).text(name), name);
    }
    regrouping::learn_packages(txn, &program, &build.packages)?;
    policy::open_for_waiting(service, txn, &[program])
}

/// The first of the builds seen in reports that is registered, with its registration.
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
