//! The steps of an erasure that each replica runs on its own data.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use inquest_proto::{
    internal::{
        ErasureScope, Target,
        v1::{ErasureRecord, Findings},
    },
    names::{ProgramName, Programs},
};
use prost::Message as _;

use super::{
    Eraser, ErasureTxn, blob_names,
    eraser::RecordsOnly,
    messages::MessageFilter,
    transaction::{add_findings, findings_table},
};
use crate::{
    Error, Key, Platform, Result, Store, Txn,
    backoff::Backoff,
    blocking,
    bus::{ADVICE, Message, TOPICS, Topic},
    consume::{DeadLetter, PUBLISHERS, Position, inbox},
    directory,
    hosting::{self, Hosted},
    lock, outbox,
    store::{Owner, decode},
};

/// Applies the pending erasures of whole programs and projects before the process does any work. Other erasures can
/// distinguish old data from new data, so they are left to the coordinator.
pub(crate) async fn catch_up(platform: &Platform) -> Result<()> {
    let pending = match platform.erasure.caught_up.is_cancelled() {
        true => Vec::new(),
        false => platform.erasures().pending().await?,
    };
    for (service, hosted) in
        platform.hosting.all().into_iter().filter(|(_, hosted)| hosted.suspension.is_none())
    {
        for record in pending.iter().filter(|record| record.applies_to(service)) {
            let filter = platform.erasure.message_filters.set(record)?;
            if filter.scope.whole().is_some() {
                remove_records(platform, &hosted.store, record.name(), filter).await?;
            }
        }
        drop_old_findings(&hosted.store, &pending).await?;
    }
    platform.erasure.caught_up.cancel();
    Ok(())
}

/// Deletes the erasure's records, and returns all findings for the erasure so far.
pub(crate) async fn erase(platform: &Platform, hosted: &Hosted, record: ErasureRecord) -> Result<Findings> {
    let (store, name, mut findings) = (&hosted.store, record.name(), Findings::default());
    let filter = platform.erasure.message_filters.set(&record)?;
    if record.applies_to(store.name()) {
        remove_records(platform, store, name, filter).await?;
    }
    unless_stopping(platform, until_published(store)).await?;
    unless_stopping(platform, until_advised(platform, store, &record)).await?;
    add_findings(store, name, &mut findings).map(|()| findings)
}

/// Rewrites the replica's files, and returns the subset of `blobs` that its remaining data refers to.
pub(crate) async fn scrub(
    platform: &Platform,
    hosted: &Hosted,
    record: &ErasureRecord,
    blobs: Vec<String>,
) -> Result<Vec<String>> {
    let (scope, store) = (ErasureScope::of(record)?, hosted.store.clone());
    let elsewhere = eraser_of(platform, store.name())?.scrub(&scope).await?;
    store.compact().await?;
    let (damage, staged) = (platform.damage(), hosting::staging_directory(&hosted.directory));
    blocking(move || {
        // An active replica has no restore in progress, so any staging directory is left over from a failed restore.
        directory::remove(&staged)?;
        damage.remove_quarantined()?;
        let (mut unseen, snapshot): (HashSet<_>, _) = (blobs.into_iter().collect(), store.snapshot());
        let mut in_use: Vec<_> = elsewhere.into_iter().filter(|name| unseen.remove(name)).collect();
        let mut entries = snapshot.scan(&Key(Vec::new()));
        while !unseen.is_empty()
            && let Some((key, value)) = entries.next().transpose()?
        {
            if !key.0.starts_with(&findings_table().0) {
                in_use.extend(
                    blob_names(&scope.project, &value).into_iter().filter(|name| unseen.remove(name)),
                );
            }
        }
        Ok(in_use)
    })
    .await
}

/// Removes the findings of the erasures that have ended.
pub(super) async fn drop_old_findings(store: &Store, pending: &[ErasureRecord]) -> Result<()> {
    let start = |record: &ErasureRecord| findings_table().text_starting_with(record.name());
    let needed: Vec<_> = pending.iter().map(start).collect();
    let (snapshot, mut txn) = (store.snapshot(), store.begin().await);
    let drop_old = move || {
        for (position, entry) in snapshot.scan(&findings_table()).enumerate() {
            let (key, _) = entry?;
            if !needed.iter().any(|prefix| key.0.starts_with(&prefix.0)) {
                txn.delete(key);
            }
            if position % 512 == 511 {
                txn.flush()?;
            }
        }
        txn.apply().map(drop)
    };
    blocking(drop_old).await
}

/// The eraser that a service has registered, or the default one.
fn eraser_of(platform: &Platform, service: &str) -> Result<Arc<dyn Eraser>> {
    let eraser = lock(&platform.erasure.erasers).get(service).cloned();
    match platform.stopping().is_cancelled() {
        true => Err(Error::Stopping),
        false => Ok(eraser.unwrap_or_else(|| Arc::new(RecordsOnly))),
    }
}

async fn remove_records(
    platform: &Platform,
    store: &Store,
    name: &str,
    filter: Arc<MessageFilter>,
) -> Result<()> {
    let eraser = eraser_of(platform, store.name())?;
    unless_stopping(platform, eraser.prepare(&filter.scope)).await?;
    let (mut txn, name) = (store.begin().await, name.to_owned());
    let remove = move || {
        // This marker is not backed up, so a restored replica applies the erasure again.
        let applied = Key::local("applied-erasures").text(&name);
        let is_first_time = txn.get::<bool>(&applied)?.is_none();
        let mut erasing = ErasureTxn::new(&mut txn, &filter.scope, &name);
        if is_first_time {
            eraser.erase(&mut erasing)?;
            if let Some(programs) = filter.scope.whole() {
                remove_programs(&mut erasing, &*eraser, programs)?;
            }
        }
        if !filter.scope.dependents.is_empty() {
            erasing.txn.flush()?;
            eraser.erase_dependents(&mut erasing)?;
            erasing.txn.flush()?;
            remove_dependents(&mut erasing, &*eraser)?;
        }
        if is_first_time || filter.scope.whole().is_none() {
            remove_messages(&mut erasing, &*eraser, &filter)?;
        }
        txn.put(applied, &true);
        txn.changes_tasks = true;
        Txn::apply(txn)
    };
    blocking(remove).await?.sync().await
}

/// Parses a record's key, or returns `None` if the record is not in the erasure's project. Returns the record's
/// program, if it has one, and the id in the key.
fn locate<'k>(
    key: &'k Key,
    scope: &ErasureScope,
    eraser: &dyn Eraser,
) -> Option<(Option<ProgramName>, &'k [u8])> {
    let mut parts = key.parts();
    let (table, project) = (parts.next()?, parts.next()?);
    if project != scope.project.id().as_bytes() || table == PUBLISHERS.as_bytes() {
        return None;
    }
    if !matches!(key.owner(), Owner::Partition(_)) {
        return Some((None, &[]));
    }
    let is_index = eraser.index_tables().iter().any(|it| it.as_bytes() == table);
    let (first, second) = (parts.next()?, parts.next().unwrap_or_default());
    let (program, id) = if is_index { (second, first) } else { (first, second) };
    Some((Some(scope.project.program(str::from_utf8(program).ok()?).ok()?), id))
}

/// Whether a key belongs to an erased program or project, or to a dependent.
fn is_erased(key: &Key, scope: &ErasureScope, eraser: &dyn Eraser) -> bool {
    match (locate(key, scope, eraser), scope.whole()) {
        (None, _) => false,
        (Some((None, _)), _) => scope.is_whole_project(),
        (Some((Some(program), _)), Some(programs)) => programs.contains(&program),
        (Some((Some(program), id)), None) => {
            scope.dependents.iter().any(|(own, own_id)| own_id.as_bytes() == id && *own == program)
        }
    }
}

fn remove_programs(erasing: &mut ErasureTxn<'_>, eraser: &dyn Eraser, programs: &Programs) -> Result<()> {
    let (snapshot, mut last) = (erasing.txn.store().snapshot(), None);
    for entry in Key::ranges_of(programs).iter().flat_map(|range| snapshot.scan(range)) {
        let (key, value) = entry?;
        if is_erased(&key, erasing.scope, eraser) {
            let program = locate(&key, erasing.scope, eraser).and_then(|(program, _)| program);
            if program != last {
                program.iter().for_each(|program| erasing.add_program(program));
                last = program;
            }
            erasing.txn.delete(key);
            erasing.note_removed(&value)?;
            erasing.flush_if_large()?;
        }
    }
    Ok(())
}

fn remove_dependents(erasing: &mut ErasureTxn<'_>, eraser: &dyn Eraser) -> Result<()> {
    let (snapshot, programs) = (erasing.txn.store().snapshot(), erasing.scope.dependents.iter());
    let ranges: BTreeSet<_> =
        programs.flat_map(|(it, _)| Key::ranges_of(&Programs::One(it.clone()))).collect();
    for entry in ranges.iter().flat_map(|range| snapshot.scan(range)) {
        let (key, value) = entry?;
        if is_erased(&key, erasing.scope, eraser) {
            erasing.txn.delete(key);
            erasing.note_removed(&value)?;
            erasing.flush_if_large()?;
        }
    }
    Ok(())
}

/// Removes the erasure's messages from the inboxes, the outboxes and the dead letters.
fn remove_messages(erasing: &mut ErasureTxn<'_>, eraser: &dyn Eraser, filter: &MessageFilter) -> Result<()> {
    let snapshot = erasing.txn.store().snapshot();
    for topic in TOPICS {
        for entry in [inbox::key(topic), outbox::key(topic)].iter().flat_map(|table| snapshot.scan(table)) {
            let (key, value) = entry?;
            if filter.covers(topic, &decode::<Message>(&value)?, false) {
                erasing.txn.delete(key);
                erasing.note_removed(&value)?;
                erasing.flush_if_large()?;
            }
        }
    }
    let topics: BTreeMap<_, Topic> = TOPICS.map(|topic| (topic.name, topic)).into();
    for entry in snapshot.scan(&DeadLetter::table()) {
        let letter: DeadLetter = decode(&entry?.1)?;
        let is_covered = match topics.get(letter.source.as_str()) {
            // A dead-lettered report is in no bucket, so erasing a bucket does not delete it.
            Some(topic) if matches!(filter.scope.target, Target::Bucket(..)) => {
                filter.covers(*topic, &letter.message, false)
            }
            // Any other letter is deleted if it may hold erased data, even if it also holds other users' hits.
            Some(topic) => filter.covers(*topic, &letter.message, true),
            None => {
                is_erased(&Key(letter.task_key.clone()), &filter.scope, eraser)
                    || filter.scope.covers_task(&letter.message.payload)
            }
        };
        if is_covered {
            letter.remove(erasing.txn)?;
            erasing.note_removed(&letter.encode_to_vec())?;
            erasing.flush_if_large()?;
        }
    }
    Ok(())
}

/// Returns once the bus has the messages that the outboxes hold now.
async fn until_published(store: &Store) -> Result<()> {
    let mut backoff = Backoff::default();
    for topic in TOPICS {
        let last = store.scan::<()>(&outbox::key(topic)).next_back().transpose()?;
        while let Some((key, ())) = &last
            && store.get::<()>(key)?.is_some()
        {
            backoff.wait().await;
        }
    }
    Ok(())
}

/// Returns once the replica has handled the advice that will be erased, because that advice may also concern other
/// data.
async fn until_advised(platform: &Platform, store: &Store, record: &ErasureRecord) -> Result<()> {
    let (Some(cut), mut backoff) = (record.cuts.get(ADVICE.name), Backoff::default()) else { return Ok(()) };
    while let Some(position) = store.get::<Position>(&Position::key(ADVICE))? {
        let last = platform.log(ADVICE).last_of_share(store.replica()).await?;
        if position.epoch != cut.epoch || position.sequence >= cut.sequence.min(last) {
            break;
        }
        backoff.wait().await;
    }
    Ok(())
}

/// Cancels a wait at shutdown, after which the awaited condition may never become true.
async fn unless_stopping(platform: &Platform, wait: impl Future<Output = Result<()>>) -> Result<()> {
    platform.stopping().run_until_cancelled(wait).await.unwrap_or(Err(Error::Stopping))
}
