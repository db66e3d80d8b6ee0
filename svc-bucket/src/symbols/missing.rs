//! Records which symbols are missing: for each variant, so that it can be reclassified when they arrive, and for each
//! program, so that users can list them.

use std::time::Duration;

use inquest_bucket_engine::VariantId;
use inquest_mappings::Need;
use inquest_native::{Missing, SymbolId};
use inquest_platform::{ErasureTxn, Key, Result, Store, Txn, blocking, ids};
use inquest_proto::{
    names::{ProgramName, ProjectName},
    v1::{Blob, MissingSymbols, SymbolRelease},
};
use prost::Message;

use super::unmapped::{self, MAX_IDS, UnmappedTrace};
use crate::{
    Service, buckets::UnitOfWork, config::days, present, records::ReportIdentity, sample_blobs::KeptBlobs,
};

/// The table with a [`MissingSymbols`] for each program and id.
pub(super) const MISSING: &str = "missing-symbols";
/// The index of [`Waiter`]s.
pub(crate) const WAITERS: &str = "waiters";
const EXPIRY_INTERVAL: Duration = Duration::from_secs(3600);
const EXPIRED_PER_TRANSACTION: usize = 2000;

/// The symbols and mappings that a variant waits for.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Awaited {
    /// The ids of native modules.
    #[prost(string, repeated, tag = "1")]
    pub(super) ids: Vec<String>,
    /// One of the variant's dumps. Unwind tables may change which frames there are, and not only their names.
    #[prost(message, optional, tag = "2")]
    pub(super) dump: Option<Blob>,
    /// When the dump was received, in seconds since 1970.
    #[prost(uint64, tag = "3")]
    dump_time: u64,
    /// The traces that wait for mappings, oldest first.
    #[prost(message, repeated, tag = "4")]
    pub(super) unmapped: Vec<UnmappedTrace>,
}

/// An entry in the index from a symbol id to the variants that wait for it.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Waiter {
    #[prost(string, tag = "1")]
    pub(super) program: String,
    #[prost(fixed64, tag = "2")]
    variant: u64,
}

impl Waiter {
    pub(super) fn variant(&self) -> VariantId {
        VariantId(self.variant)
    }
}

impl Awaited {
    pub(super) fn key(program: &ProgramName, variant: VariantId) -> Key {
        Key::new(program, "lacks").number(variant.0)
    }

    /// Keeps only the ids that are still missing.
    pub(super) fn narrowed(self, missing: &[Missing]) -> Self {
        Self { ids: native_ids(missing).collect(), ..self }
    }

    /// Stores this record, replacing whatever the variant waited for before.
    pub(super) fn store(self, txn: &mut Txn, program: &ProgramName, variant: VariantId) -> Result<()> {
        remove(txn, program, variant)?;
        for id in self.all_ids() {
            txn.put(
                waiter_key(program, id, variant),
                &Waiter { program: program.id().into(), variant: variant.0 },
            );
        }
        if self.all_ids().next().is_some() {
            txn.put(Self::key(program, variant), &self);
        }
        Ok(())
    }

    fn all_ids(&self) -> impl Iterator<Item = &String> {
        self.ids.iter().chain(self.unmapped.iter().flat_map(|unmapped| &unmapped.ids))
    }
}

/// Records the symbols that were missing for a report that has just been counted for `variant`.
pub(super) fn record_symbols(
    service: &Service,
    txn: &mut Txn,
    work: &mut UnitOfWork,
    blobs: &mut KeptBlobs,
    variant: VariantId,
    missing: &[Missing],
    dump: Option<Blob>,
) -> Result<()> {
    for (id, module) in missing.iter().filter_map(|it| Some((it.id?.to_string(), &it.module))).take(MAX_IDS) {
        let first = || MissingSymbols {
            module: module.path.clone(),
            debug_id: id.clone(),
            build_id: module.build_id.clone(),
            ..MissingSymbols::default()
        };
        count_missing(txn, work, &id, first)?;
    }
    // A variant with a misleading stack holds reports with all kinds of stacks, so one trace must not reclassify it.
    if native_ids(missing).next().is_none()
        || work.variants.get(txn, variant)?.record.title.has_misleading_stack
    {
        return Ok(());
    }
    let known: Option<Awaited> = txn.get(&Awaited::key(&work.name, variant))?;
    let half_life = days(service.config.retention.sample_days) / 2;
    let is_better =
        |known: &Awaited| known.ids.is_empty() || (dump.is_some() && known.dump_time + half_life < work.now);
    if known.as_ref().is_none_or(is_better) {
        dump.iter().for_each(|dump| blobs.add(dump));
        let dump_time = if dump.is_some() { work.now } else { 0 };
        Awaited { dump, dump_time, ..known.unwrap_or_default() }
            .narrowed(missing)
            .store(txn, &work.name, variant)?;
    }
    Ok(())
}

/// Like [`record_symbols`], for mappings. `keep` builds the record of the report's trace from the ids that it waits
/// for.
pub(super) fn record_mappings(
    txn: &mut Txn,
    work: &mut UnitOfWork,
    variant: VariantId,
    (unmet, release): (&[Need], &SymbolRelease),
    keep: impl FnOnce(Vec<String>) -> UnmappedTrace,
) -> Result<()> {
    for need in unmet.iter().filter(|need| need.is_evident).take(MAX_IDS) {
        let debug_id = need.debug_id.map(|id| id.to_string()).unwrap_or_default();
        let path = need.script.split(['?', '#']).next().unwrap_or_default();
        let key = need
            .debug_id
            .map_or_else(|| ids::derived(&[&release.version, &release.dist, path]), |_| debug_id.clone());
        let first = || MissingSymbols {
            module: need.module().into(),
            debug_id,
            format: need.format.name().into(),
            release: Some(SymbolRelease { url: need.script.clone(), ..release.clone() }),
            ..MissingSymbols::default()
        };
        count_missing(txn, work, &key, first)?;
    }
    let ids = unmapped::awaited_ids(unmet, release);
    if ids.is_empty() || work.variants.get(txn, variant)?.record.title.has_misleading_stack {
        return Ok(());
    }
    let mut awaited: Awaited = txn.get(&Awaited::key(&work.name, variant))?.unwrap_or_default();
    if unmapped::has_room(&awaited.unmapped, &ids, release, work.now) {
        unmapped::keep(&mut awaited.unmapped, keep(ids));
        awaited.store(txn, &work.name, variant)?;
    }
    Ok(())
}

fn count_missing(
    txn: &mut Txn,
    work: &UnitOfWork,
    id: &str,
    first: impl FnOnce() -> MissingSymbols,
) -> Result<()> {
    let key = Key::new(&work.name, MISSING).text(id);
    let mut entry =
        txn.get(&key)?.unwrap_or_else(|| MissingSymbols { program: work.name.id().into(), ..first() });
    entry.report_count += 1;
    entry.last_seen_time = present::time(work.now);
    txn.put(key, &entry);
    Ok(())
}

/// Moves what a variant waits for to its new id, or deletes it if `new` is `None`.
pub(crate) fn follow(
    txn: &mut Txn,
    program: &ProgramName,
    old: VariantId,
    new: Option<VariantId>,
) -> Result<()> {
    let Some((awaited, new)) = remove(txn, program, old)?.zip(new) else { return Ok(()) };
    let Some(mut existing) = txn.get::<Awaited>(&Awaited::key(program, new))? else {
        return awaited.store(txn, program, new);
    };
    // The two variants may come from different builds, and the mappings of either may arrive.
    awaited.unmapped.into_iter().for_each(|unmapped| unmapped::keep(&mut existing.unmapped, unmapped));
    existing.store(txn, program, new)
}

/// The dump that is kept for a variant until its symbols arrive.
pub(crate) fn kept_dump(txn: &Txn, program: &ProgramName, variant: VariantId) -> Result<Option<Blob>> {
    Ok(txn.get::<Awaited>(&Awaited::key(program, variant))?.and_then(|awaited| awaited.dump))
}

/// Drops the variant's dump. When symbols arrive, its stored trace is symbolicated instead.
pub(crate) fn forget_dump(txn: &mut Txn, program: &ProgramName, variant: VariantId) -> Result<()> {
    let Some(awaited) = txn.get::<Awaited>(&Awaited::key(program, variant))? else { return Ok(()) };
    Awaited { dump: None, dump_time: 0, ..awaited }.store(txn, program, variant)
}

/// Drops the traces of erased reports that were waiting for their mappings.
pub(crate) fn forget_traces(
    erasing: &mut ErasureTxn<'_>,
    program: &ProgramName,
    variant: VariantId,
    is_erased: &dyn Fn(&ReportIdentity) -> bool,
) -> Result<()> {
    let Some(mut awaited) = erasing.txn.get::<Awaited>(&Awaited::key(program, variant))? else {
        return Ok(());
    };
    let erased: Vec<_> = awaited.unmapped.extract_if(.., |unmapped| is_erased(&unmapped.source)).collect();
    erased.iter().try_for_each(|unmapped| erasing.note_removed(&unmapped.encode_to_vec()))?;
    if erased.is_empty() { Ok(()) } else { awaited.store(erasing.txn, program, variant) }
}

pub(super) fn waiters(store: &Store, project: &ProjectName, id: SymbolId) -> Result<Vec<Waiter>> {
    store.scan_index(project, WAITERS, &id.to_string()).map(|entry| entry.map(|(_, waiter)| waiter)).collect()
}

/// Deletes the missing ids that no report has needed for as long as a bucket lives.
pub(super) async fn expire_regularly(service: Service) -> Result<()> {
    loop {
        let reader = service.clone();
        let oldest = service.now().saturating_sub(days(service.config.retention.bucket_days));
        let is_old =
            move |entry: &MissingSymbols| entry.last_seen_time.is_none_or(|it| (it.seconds as u64) < oldest);
        let old = blocking(move || {
            let entries = reader
                .store
                .scan_table(MISSING)
                .filter(|entry| entry.as_ref().map_or(true, |it| is_old(&it.1)));
            entries.take(EXPIRED_PER_TRANSACTION).collect::<Result<Vec<_>>>()
        });
        let old = old.await?;
        let has_more = old.len() == EXPIRED_PER_TRANSACTION;
        let forget = move |_: &Service, txn: &mut Txn| {
            old.into_iter().for_each(|(key, _)| txn.delete(key));
            Ok::<_, inquest_platform::Error>(())
        };
        service.write(forget).await?;
        if !has_more {
            tokio::time::sleep(EXPIRY_INTERVAL).await;
        }
    }
}

fn remove(txn: &mut Txn, program: &ProgramName, variant: VariantId) -> Result<Option<Awaited>> {
    let Some(awaited) = txn.get::<Awaited>(&Awaited::key(program, variant))? else { return Ok(None) };
    txn.delete(Awaited::key(program, variant));
    for id in awaited.all_ids() {
        txn.delete(waiter_key(program, id, variant));
    }
    Ok(Some(awaited))
}

fn native_ids(missing: &[Missing]) -> impl Iterator<Item = String> {
    missing.iter().filter_map(|missing| Some(missing.id?.to_string())).take(MAX_IDS)
}

fn waiter_key(program: &ProgramName, id: &str, variant: VariantId) -> Key {
    Key::in_index(program, WAITERS, id).number(variant.0)
}
