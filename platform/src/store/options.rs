//! The options with which a store is opened.

use tokio_util::sync::CancellationToken;

use super::{Engine, Key};
use crate::{DamageLog, Replica};

/// The options for [`Store::open`](super::Store::open).
#[derive(Clone)]
pub(crate) struct Options {
    /// The engine to use. Records in the other engine are migrated.
    pub(crate) engine: Engine,
    /// The newest format version that can be read. An older directory is upgraded to this version.
    pub(crate) format_version: u32,
    pub(crate) replica: Replica,
    pub(crate) damage: DamageLog,
    pub(crate) stopping: CancellationToken,
    /// The prefix of records that grant access. They are dropped if damage has lost commits, because a lost commit may
    /// have revoked one of them.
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
