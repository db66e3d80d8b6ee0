//! A service's position in a log.
//!
//! A log that loses its newest messages, as NATS may after a power loss, reuses their sequences. So a position is a
//! sequence together with the time at which the log stored that message.

use futures_util::TryStreamExt;

use crate::{
    Error, Key, Replica, Result,
    bus::{Entry, Log, Topic},
    metrics,
    nats::with_read_timeout,
};

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct Position {
    #[prost(uint64, tag = "1")]
    pub(crate) epoch: u64,
    #[prost(uint64, tag = "2")]
    pub(crate) sequence: u64,
    /// The [`Entry::time`] of the message.
    #[prost(uint64, tag = "3")]
    pub(crate) time: u64,
}

impl Position {
    pub(crate) fn key(topic: Topic) -> Key {
        Key::local("positions").text(topic.name)
    }

    pub(crate) fn at(self, entry: &Entry) -> Self {
        // The time of an erased message is not known.
        Self { sequence: entry.sequence, time: if entry.time == 0 { self.time } else { entry.time }, ..self }
    }

    /// Whether an entry has not been handled yet.
    pub(crate) fn is_before(self, entry: &Entry) -> bool {
        entry.sequence > self.sequence || entry.time > self.time
    }

    /// Returns the position in this log, and the sequence of the last handled message that the log still has. The
    /// position never moves back, because a cluster's server that is catching up only appears to have lost messages.
    pub(crate) async fn resume(
        stored: Option<Self>,
        log: &dyn Log,
        topic: Topic,
        replica: Replica,
    ) -> Result<(Self, u64)> {
        let extent = log.extent().await?;
        let Some(stored) = stored.filter(|it| it.epoch == extent.epoch) else {
            return Ok((Self { epoch: extent.epoch, sequence: 0, time: 0 }, 0));
        };
        if stored.sequence < extent.first {
            let lost = extent.first - stored.sequence - 1;
            // For a replica that reads only its own messages, the gap may consist of other replicas' messages.
            if lost > 0 && topic.filter(replica).is_none() {
                metrics::DROPS.with_label_values(&[topic.short_name(), "expired"]).inc_by(lost);
                tracing::error!(topic = topic.name, lost, "messages expired before this service read them");
            }
            return Ok((stored, stored.sequence));
        }
        let end = stored.sequence.min(extent.last);
        if end == stored.sequence && stored.last_handled(log, end - 1, end).await? == stored {
            return Ok((stored, stored.sequence));
        }
        let resumed = stored.last_handled(log, extent.first - 1, end).await?;
        let lost = stored.sequence - resumed.sequence;
        tracing::warn!(topic = topic.name, lost, "the bus lacks messages that this service has handled");
        Ok((stored, resumed.sequence))
    }

    /// The position of the last entry in `start + 1..=end` that was stored no later than this position's message.
    async fn last_handled(self, log: &dyn Log, start: u64, end: u64) -> Result<Self> {
        let mut found = Self { sequence: start, ..self };
        let mut batches = log.read_after(start).await?;
        while found.sequence < end {
            let interrupted = || Error::Invalid("the bus stopped while its log was read".into());
            for entry in
                with_read_timeout("read a log", batches.try_next()).await??.ok_or_else(interrupted)?
            {
                if entry.time > self.time || entry.sequence > end {
                    return Ok(found);
                }
                found = self.at(&entry);
            }
        }
        Ok(found)
    }
}
