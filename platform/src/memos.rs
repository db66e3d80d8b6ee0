//! Short-lived records that all replicas share, such as the response to a request that may be retried.

use std::time::Duration;

use prost::Message;

use crate::{Registry, Result, bus::DUPLICATE_WINDOW, registry::decode};

pub(crate) const NAME: &str = "memos";
/// How long a memo is kept. This is longer than the bus remembers an id.
pub(crate) const LIFETIME: Duration = DUPLICATE_WINDOW.saturating_add(Duration::from_secs(5 * 60));

/// A handle to the memos. Their ids must consist of letters and digits.
#[derive(Clone)]
pub struct Memos(pub(crate) Registry);

impl Memos {
    pub async fn get<M: Message + Default>(&self, id: &str) -> Result<Option<M>> {
        self.0.read(id).await?.map(|value| decode(id, value)).transpose()
    }

    pub async fn put(&self, id: &str, memo: &impl Message) -> Result<()> {
        self.0.put(id, memo).await
    }

    pub(crate) async fn sweep_periodically(self) -> Result<()> {
        loop {
            tokio::time::sleep(LIFETIME / 3).await;
            self.0.remove_older(LIFETIME).await?;
        }
    }
}
