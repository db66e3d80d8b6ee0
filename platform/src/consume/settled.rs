//! Prevents blobs from expiring while work that may refer to them is still waiting.
//!
//! Work is *settled* when its message has been handled and the resulting tasks have finished. Each replica that
//! consumes work publishes a time up to which all its work is settled. The blob sweep uses the earliest of these times
//! as the current time. So no blob expires while a service is paused, down or behind.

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

/// The prefix of the registry keys `settled.SERVICE.COUNT.ORDINAL`.
pub(crate) const SETTLED: &str = "settled.";
const INTERVAL: Duration = Duration::from_secs(600);
/// How many tasks a message can start in a chain. For example, one task unwinds a dump and a second task stores it.
const TASK_GENERATIONS: usize = 2;

/// Keeps advancing this replica's settled time, until shutdown.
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
                tracing::debug!(%error, "the settled time could not be updated");
                backoff.wait().await;
            }
        }
    }
}

/// The time up to which all replicas have settled their work, or `None` if a replica has not published a time.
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

/// Deletes all settled times, which stops the sweep until the replicas publish new times. A restore needs this, because
/// it brings back older work.
pub(crate) async fn forget(registry: &Registry) -> Result<()> {
    for (key, _) in registry.list_encoded(SETTLED).await? {
        registry.delete(&key).await?;
    }
    Ok(())
}

/// Returns once all work that is waiting now is settled.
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
