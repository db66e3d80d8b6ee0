//! Keeps blobs from expiring while work that may refer to them still waits.
//!
//! Each replica that consumes work publishes a time up to which all work is settled: handled, with the tasks that
//! it led to done. The sweep of blobs takes the earliest of these times for the present. So time stands still for
//! blobs while a service is paused, down or behind.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, SystemTime},
};

use inquest_proto::{Timestamp, time};

use super::{Position, inbox};
use crate::{
    Registry, Result, Store,
    backoff::Backoff,
    bus::{Log, WORK},
    hosting::DesiredState,
    tasks,
};

/// The keys go on with the service, its number of replicas and the replica's ordinal.
pub(crate) const SETTLED: &str = "settled.";
const INTERVAL: Duration = Duration::from_secs(600);
/// A message may queue a task that queues another, as a dump is first unwound and then kept.
const TASK_GENERATIONS: usize = 2;

/// Moves a replica's time on, for ever.
pub(crate) async fn advance(store: Store, log: Arc<dyn Log>, registry: Registry) -> Result<()> {
    let key = key(store.name(), store.replica().count(), store.replica().ordinal());
    let mut backoff = Backoff::default();
    loop {
        let now = time::now();
        let settle = async {
            until_settled(&store, &*log).await?;
            registry.put(&key, &now).await
        };
        match settle.await {
            Ok(()) => tokio::time::sleep(INTERVAL).await,
            Err(error) => {
                tracing::debug!(%error, "it is not known how far work is settled");
                backoff.wait().await;
            }
        }
    }
}

/// The time up to which all replicas have settled their work, if all have said so.
pub(crate) async fn earliest(registry: &Registry) -> Result<Option<SystemTime>> {
    let keys = registry.list_encoded(SETTLED).await?;
    let services: BTreeSet<_> = keys.iter().filter_map(|(key, _)| key.split('.').nth(1)).collect();
    let mut times = Vec::new();
    for service in services {
        let count = DesiredState::of(registry, service).await?.size.unwrap_or(1);
        for ordinal in 0..count {
            times.push(
                registry.get::<Timestamp>(&key(service, count, ordinal)).await?.and_then(time::system_time),
            );
        }
    }
    Ok(times.into_iter().min().flatten())
}

/// Stops the sweep until the replicas have spoken again, for a restore that brings older work back.
pub(crate) async fn forget(registry: &Registry) -> Result<()> {
    for (key, _) in registry.list_encoded(SETTLED).await? {
        registry.delete(&key).await?;
    }
    Ok(())
}

/// Returns once all the work that waits now is settled.
pub(crate) async fn until_settled(store: &Store, log: &dyn Log) -> Result<()> {
    let (epoch, last) = (log.extent().await?.epoch, log.last_of_share(store.replica()).await?);
    let mut backoff = Backoff::default();
    loop {
        let position =
            store.get::<Position>(&Position::key(WORK))?.filter(|position| position.epoch == epoch);
        let has_inbox = store.scan::<()>(&inbox::key(WORK)).next().is_some();
        if !has_inbox && position.is_some_and(|position| position.sequence >= last) {
            break;
        }
        backoff.wait().await;
        let extent = log.extent().await?;
        if extent.epoch != epoch || extent.last < last {
            return Err(crate::Error::Invalid("the bus has lost messages".into()));
        }
    }
    for _ in 0..TASK_GENERATIONS {
        tasks::until_current_tasks_end(store).await?;
    }
    Ok(())
}

fn key(service: &str, count: u32, ordinal: u32) -> String {
    format!("{SETTLED}{service}.{count}.{ordinal}")
}
