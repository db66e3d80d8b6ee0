//! The options with which a store is opened.

use tokio_util::sync::CancellationToken;

use super::{Engine, Key};
use crate::{DamageLog, Replica};

/// How a store is opened.
#[derive(Clone)]
pub(crate) struct Options {
    /// Records that lie in another engine are moved to this one.
    pub(crate) engine: Engine,
    /// The newest that can be read. An older directory is marked with it.
    pub(crate) format_version: u32,
    pub(crate) replica: Replica,
    pub(crate) damage: DamageLog,
    pub(crate) stopping: CancellationToken,
    /// Records under this prefix grant access. When damage has cost commits, they are dropped, because a lost
    /// commit may have withdrawn one.
    pub(crate) drop_after_loss: Option<Key>,
}

impl Options {
    pub(crate) fn new(format_version: u32, damage: &DamageLog, stopping: &CancellationToken) -> Self {
        Self {
            engine: Engine::Sled,
            format_version,
            replica: Replica::SINGLE,
            damage: damage.clone(),
            stopping: stopping.clone(),
            drop_after_loss: None,
        }
    }
}
