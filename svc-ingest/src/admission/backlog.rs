//! Shares the bus's queue of reports between projects, so that one project's flood cannot fill it.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use inquest_platform::lock;
use tokio::time::Instant;

use super::{Overload, Owner};

/// A project's queued bytes may be at most this multiple of the queue's free space.
const MULTIPLE: f64 = 8.0;
/// After the bus reports that it is full, further reports are refused unread for this long.
const FULL_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Backlog(Mutex<State>);

#[derive(Default)]
struct State {
    /// An estimate of the bytes that each project has waiting.
    waiting: HashMap<Owner, f64>,
    /// The queue's free space, or `None` until the queue has been measured.
    free_bytes: Option<f64>,
    last_full: Option<Instant>,
    last_queued: Option<Instant>,
}

impl Backlog {
    pub(crate) fn check(&self, project: Option<Owner>) -> Result<(), Overload> {
        let state = lock(&self.0);
        let waiting = project.and_then(|project| state.waiting.get(&project));
        let is_past_share = waiting.zip(state.free_bytes).is_some_and(|(own, free)| *own > MULTIPLE * free);
        let is_full = state.last_full.is_some_and(|time| time.elapsed() < FULL_PAUSE);
        if is_past_share || is_full { Err(Overload::Backlog) } else { Ok(()) }
    }

    pub(crate) fn note_queued(&self, project: Owner, bytes: usize) {
        let mut state = lock(&self.0);
        *state.waiting.entry(project).or_default() += bytes as f64;
        state.free_bytes = state.free_bytes.map(|free| (free - bytes as f64).max(0.0));
        state.last_queued = Some(Instant::now());
    }

    pub(super) fn has_queued_since(&self, time: Instant) -> bool {
        lock(&self.0).last_queued.is_some_and(|last| last >= time)
    }

    pub(crate) fn note_full(&self) {
        lock(&self.0).last_full = Some(Instant::now());
    }

    /// Records a measurement of the queue. The bytes that have left it are subtracted from all projects in proportion.
    pub(crate) fn note_size(&self, bytes: u64, max_bytes: u64) {
        let mut state = lock(&self.0);
        let kept = (bytes as f64 / state.waiting.values().sum::<f64>()).min(1.0);
        state.waiting.retain(|_, waiting| {
            *waiting *= kept;
            *waiting >= 1.0
        });
        state.free_bytes = Some(max_bytes.saturating_sub(bytes) as f64);
    }
}
