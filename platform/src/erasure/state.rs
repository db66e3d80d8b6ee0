//! The in-memory state that a process keeps for erasures.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use tokio_util::sync::CancellationToken;

use super::{Eraser, MessageFilters};

/// The erasure state of one process.
#[derive(Clone, Default)]
pub(crate) struct ErasureState {
    pub(super) erasers: Arc<Mutex<BTreeMap<&'static str, Arc<dyn Eraser>>>>,
    pub(crate) message_filters: MessageFilters,
    /// Fires once the process has applied the erasures that it missed. Consumers, tasks and outboxes wait for this, so
    /// that they neither spread erased data nor store new data that would then be erased.
    pub(crate) caught_up: CancellationToken,
    /// Fires once the process serves calls and its services are in the registry.
    pub(crate) serving: CancellationToken,
}
