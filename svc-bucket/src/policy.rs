//! Opens an investigation for every new bucket from the field, once it has a build and the budget has room.

use std::cmp::Reverse;
use std::time::Duration;

use inquest_platform::{Result, Store, Txn, blocking, ids};
use inquest_proto::names::{ProgramName, ProjectName};
use inquest_proto::time;
use inquest_proto::v1::investigation::Trigger;

use crate::investigations::{self, Case};
use crate::records::{self, BUCKETS, BucketRecord, QUEUED, Spending};
use crate::{Config, builds};

const BUDGET_WINDOW_SECONDS: i64 = 3600;
const QUEUE_CHECK_INTERVAL: Duration = Duration::from_secs(60);

/// Opens the bucket's first investigation, or notes what the bucket waits for.
pub(crate) fn consider(
    txn: &mut Txn,
    config: &Config,
    program: &ProgramName,
    record: BucketRecord,
) -> Result<()> {
    let id = record.bucket.id.clone();
    let queue_entry = records::row(program, QUEUED, &id);
    txn.delete(queue_entry.clone());
    if config.investigations_per_hour == 0 || !record.bucket.investigation.is_empty() {
        return Ok(());
    }
    let from_field = || record.sightings.iter().filter(|sighting| sighting.count > 0);
    let Some((sighting, build)) = builds::latest_match(txn, program, from_field())? else {
        for name in from_field().flat_map(|it| [&it.version, &it.build_id]).filter(|name| !name.is_empty()) {
            txn.put(records::awaiting(program, name).text(&id), &id);
        }
        return Ok(());
    };
    let Some(mut spending) = room(txn, config, program.project())? else {
        txn.put(queue_entry, &record.bucket.name);
        return Ok(());
    };
    spending.times.push(time::now().seconds);
    txn.put(records::spending(program.project())?, &spending);
    let case = Case {
        id: ids::random(),
        trigger: Trigger::NewBucket,
        trace: txn.get(&records::trace(program, &id, sighting))?,
        build,
        budget: config.budget,
        good: String::new(),
        inputs: Vec::new(),
    };
    investigations::open(txn, config, record, case).map(drop)
}

/// What the project has spent within the last hour, if that leaves room for one more.
fn room(store: &impl records::Read, config: &Config, project: &ProjectName) -> Result<Option<Spending>> {
    let mut spending: Spending = store.read(&records::spending(project)?)?.unwrap_or_default();
    let window_start = time::now().seconds - BUDGET_WINDOW_SECONDS;
    spending.times.retain(|time| *time > window_start);
    Ok((spending.times.len() < config.investigations_per_hour as usize).then_some(spending))
}

/// Gives the budget that time frees to the buckets that found none.
pub(crate) async fn drain_regularly(store: Store, config: Config) -> Result<()> {
    loop {
        let (reader, settings) = (store.clone(), config.clone());
        for (program, id) in blocking(move || most_hit_with_room(&reader, &settings)).await? {
            if room(&store, &config, program.project())?.is_none() {
                continue;
            }
            let mut txn = store.begin().await;
            if let Some(record) = txn.get(&records::row(&program, BUCKETS, &id))? {
                consider(&mut txn, &config, &program, record)?;
            }
            txn.commit().await?;
        }
        tokio::time::sleep(QUEUE_CHECK_INTERVAL).await;
    }
}

/// The queued buckets of the projects whose budget has room, those with most hits first.
fn most_hit_with_room(store: &Store, config: &Config) -> Result<Vec<(ProgramName, String)>> {
    let mut queued = Vec::new();
    for entry in store.scan_table::<String>(QUEUED) {
        let (program, id) = ProgramName::parse_child(&entry?.1, BUCKETS)?;
        if room(store, config, program.project())?.is_some() {
            let record: BucketRecord = store.get(&records::row(&program, BUCKETS, &id))?.unwrap_or_default();
            queued.push((Reverse(record.bucket.count), program, id));
        }
    }
    queued.sort();
    Ok(queued.into_iter().map(|(_, program, id)| (program, id)).collect())
}
