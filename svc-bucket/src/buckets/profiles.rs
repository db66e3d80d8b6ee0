//! Stores and erases machine profiles: what a hit reveals about the machine that it happened on.

use std::collections::{BTreeMap, HashMap, hash_map::Entry};

use inquest_bucket_engine::stats::{Hit, Profile};
use inquest_bucket_engine::{BucketId, VariantId};
use inquest_platform::{Archive, ArchivePosition, ErasureTxn, Result, Txn};
use inquest_proto::v1::{Sample, Trace};
use inquest_stacktrace::file_name;

use super::UnitOfWork;
use crate::records::{self, Bucket, ReportIdentity, Stored, Variant};

/// A longer value, such as a command line, is not a property that machines share.
const MAX_FEATURE_BYTES: usize = 128;
const MAX_PROFILE_MODULES: usize = 300;

/// Stores the profile of a hit's machine, if the panel of the variant, the bucket or the program wants it.
pub(super) fn offer(
    work: &mut UnitOfWork,
    txn: &Txn,
    archive: &Archive,
    id: VariantId,
    hit: &Hit<'_>,
    attributes: &BTreeMap<String, String>,
    trace: Option<&Trace>,
) -> Result<()> {
    let profile = || {
        let version = (Profile::VERSION, hit.version);
        let attributes = attributes.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let modules = trace.into_iter().flat_map(loaded_modules).map(|name| (Profile::MODULE, name));
        let features = attributes.chain([version]).chain(modules);
        let features = features.filter(|(_, value)| (1..=MAX_FEATURE_BYTES).contains(&value.len()));
        Profile { user: hit.user, features: features.collect() }
    };
    let (machine, now) = (hit.user.unwrap_or_else(|| profile().machine()), work.now);
    if is_wanted(work, txn, id, machine)? {
        let position = archive.append(&work.name, &records::pack(&(id, profile())), now)?;
        work.program.baseline.insert(machine, position, now);
        let variant = work.variants.edit(txn, id)?;
        let of_bucket = &mut work.buckets.edit(txn, variant.bucket)?.counts;
        for counts in variant.counts.iter_mut().chain([of_bucket]) {
            counts.panel.insert(machine, position, now);
        }
    }
    Ok(())
}

/// Removes the profiles that `is_erased` selects from the panels of the program, these buckets and their variants.
pub(super) fn erase(
    work: &mut UnitOfWork,
    erasing: &mut ErasureTxn<'_>,
    archive: &Archive,
    buckets: &[BucketId],
    is_erased: impl Fn(VariantId, &Profile<'_>) -> bool,
) -> Result<()> {
    let is_selected = |packed: Vec<u8>| {
        postcard::from_bytes(&packed).is_ok_and(|(variant, profile)| is_erased(variant, &profile))
    };
    let mut checked = HashMap::<ArchivePosition, bool>::new();
    let mut find = |positions: &mut dyn Iterator<Item = ArchivePosition>| -> Result<Vec<ArchivePosition>> {
        let mut found = Vec::new();
        for position in positions {
            let is_erased = match checked.entry(position) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(slot) => {
                    *slot.insert(archive.read_unsynced(position)?.is_some_and(&is_selected))
                }
            };
            found.extend(is_erased.then_some(position));
        }
        Ok(found)
    };
    let gone = find(&mut work.program.baseline.positions())?;
    work.program.baseline.retain(|position| !gone.contains(&position));
    for &id in buckets {
        let bucket = Bucket::require(erasing.txn, &work.name, id)?;
        let gone = find(&mut bucket.counts.panel.positions())?;
        if !gone.is_empty() {
            work.buckets.edit(erasing.txn, id)?.counts.panel.retain(|position| !gone.contains(&position));
        }
        for id in bucket.variants {
            let Some(counts) = Variant::require(erasing.txn, &work.name, id)?.counts else { continue };
            let gone = find(&mut counts.panel.positions())?;
            if !gone.is_empty() {
                let counts = work.variants.edit(erasing.txn, id)?.counts.get_or_insert_default();
                counts.panel.retain(|position| !gone.contains(&position));
            }
        }
    }
    for _ in checked.into_values().filter(|is_erased| *is_erased) {
        erasing.note_removed(&[])?;
        erasing.add_program(&work.name);
    }
    Ok(())
}

/// Whether a profile came from this report. A profile does not name its report, so users and attributes are compared.
pub(super) fn is_from(profile: &Profile<'_>, sample: &Sample) -> bool {
    let attributes = sample.report.iter().flat_map(|report| &report.attributes);
    let attributes = attributes.filter(|(_, value)| (1..=MAX_FEATURE_BYTES).contains(&value.len()));
    profile.user.unwrap_or(0) == ReportIdentity::of(sample).user
        && sent_features(attributes.map(|(key, value)| (key.as_str(), value.as_str())))
            == sent_features(profile.features.iter().copied())
}

fn is_wanted(work: &mut UnitOfWork, txn: &Txn, variant: VariantId, machine: u64) -> Result<bool> {
    let variant = work.variants.get(txn, variant)?;
    let mut counts = variant.counts.iter().chain([&work.buckets.get(txn, variant.bucket)?.counts]);
    Ok(counts.any(|counts| counts.panel.wants(machine, work.now))
        || work.program.baseline.wants(machine, work.now))
}

/// The names of the modules that a process had loaded. A text trace lists only the modules on its stacks, which would
/// look like a property of the bucket's machines, so such a list is ignored.
fn loaded_modules(trace: &Trace) -> impl Iterator<Item = &str> {
    let frames = || trace.frames.iter().chain(trace.related.iter().flat_map(|stack| &stack.frames));
    let is_whole = trace.modules.iter().any(|module| frames().all(|frame| frame.module != module.path));
    trace
        .modules
        .iter()
        .filter(move |_| is_whole)
        .take(MAX_PROFILE_MODULES)
        .map(|module| file_name(&module.path))
}

/// The features that the client sent: all but the version and the modules, which Inquest adds.
fn sent_features<'a>(features: impl Iterator<Item = (&'a str, &'a str)>) -> BTreeMap<&'a str, &'a str> {
    features.filter(|(key, _)| ![Profile::VERSION, Profile::MODULE].contains(key)).collect()
}
