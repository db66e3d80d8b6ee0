//! Background maintenance of a log: measures a consumer's lag, and releases messages that all replicas have handled.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use super::Position;
use crate::{
    Registry, Result, Store,
    bus::{DUPLICATE_WINDOW, Extent, Log, Retention, Topic},
    metrics,
};

/// The registry prefix for the position up to which each replica no longer needs a log.
pub(crate) const PROGRESS: &str = "progress.";
const INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct LogMaintenance {
    store: Store,
    log: Arc<dyn Log>,
    topic: Topic,
    registry: Registry,
    /// Sequences that are not handled yet, each with the time at which it was first seen.
    seen: VecDeque<(Instant, u64)>,
    /// Handled sequences that are not released yet, each with the time at which it was seen to be handled.
    handled: VecDeque<(Instant, u64)>,
    /// The position up to which this replica no longer needs the log.
    done: Position,
    releases: bool,
}

impl LogMaintenance {
    pub(crate) fn new(store: Store, log: Arc<dyn Log>, topic: Topic, registry: Registry) -> Self {
        let (seen, handled, done) = Default::default();
        Self { store, log, topic, registry, seen, handled, done, releases: true }
    }

    /// Turns off releasing. This is for a suspended replica, whose position a restore may be about to replace.
    pub(crate) fn measure_only(self) -> Self {
        Self { releases: false, ..self }
    }

    pub(crate) async fn run(mut self) -> Result<()> {
        loop {
            match self.tick().await {
                Err(error) if error.is_storage() => return Err(error),
                Err(error) => tracing::debug!(%error, topic = self.topic.name, "log maintenance failed"),
                Ok(()) => {}
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }

    async fn tick(&mut self) -> Result<()> {
        let stored: Option<Position> = self.store.get(&Position::key(self.topic))?;
        // Read the extent first, so that no entry of this replica can be between `own_last` and the extent's end.
        let extent = self.log.extent().await?;
        let own_last = self.log.last_of_share(self.store.replica()).await?;
        let position = stored.filter(|it| it.epoch == extent.epoch).map_or(0, |it| it.sequence);
        self.measure(extent, position.max(extent.first - 1), own_last);
        if !self.releases || !matches!(self.topic.retention, Retention::UntilReleased) {
            return Ok(());
        }
        if self.done.epoch != extent.epoch || position > extent.last {
            (self.done, self.handled) =
                (Position { epoch: extent.epoch, ..Position::default() }, VecDeque::new());
            return Ok(());
        }
        self.store.sync().await?;
        self.handled.push_back((Instant::now(), if own_last <= position { extent.last } else { position }));
        self.release(extent).await
    }

    fn measure(&mut self, extent: Extent, position: u64, own_last: u64) {
        if self.seen.back().is_none_or(|(_, last)| *last < own_last) {
            self.seen.push_back((Instant::now(), own_last));
        }
        self.seen.retain(|(_, sequence)| *sequence > position && *sequence <= own_last);
        let labels = [self.store.name(), self.topic.short_name()];
        let waited = self.seen.front().map_or(0.0, |(time, _)| time.elapsed().as_secs_f64());
        metrics::LAG.with_label_values(&labels).set(own_last.saturating_sub(position) as f64);
        metrics::LAG_SECONDS.with_label_values(&labels).set(waited);
        metrics::FULLNESS.with_label_values(&labels[1..]).set(extent.bytes as f64 / extent.max_bytes as f64);
    }

    async fn release(&mut self, extent: Extent) -> Result<()> {
        // After a restart, the bus rebuilds its recent ids from the messages that it still has. So handled messages are
        // kept for the duplicate window. When the log fills up they are released sooner, and the log saves their ids
        // first.
        let is_filling_up = extent.bytes > extent.max_bytes / 4;
        let old =
            self.handled.partition_point(|(time, _)| is_filling_up || time.elapsed() > DUPLICATE_WINDOW);
        if let Some((_, sequence)) = self.handled.drain(..old).next_back() {
            self.done.sequence = sequence;
        }
        let (replica, mut all_done) = (self.store.replica(), self.done.sequence);
        if all_done < extent.first {
            return Ok(());
        }
        for ordinal in (0..replica.count()).filter(|_| replica.count() > 1) {
            let key = format!("{PROGRESS}{}.{}.{ordinal}", self.topic.short_name(), replica.count());
            let published = self.registry.get::<Position>(&key).await?;
            if ordinal != replica.ordinal() {
                all_done =
                    all_done.min(published.filter(|it| it.epoch == extent.epoch).map_or(0, |it| it.sequence));
            } else if published != Some(self.done) {
                self.registry.put(&key, &self.done).await?;
            }
        }
        if all_done >= extent.first { self.log.release(all_done).await } else { Ok(()) }
    }
}
