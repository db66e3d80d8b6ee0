//! Work that could not be done, kept for an operator.

use crate::{Key, Result, Txn, bus::Message};

/// Past this, each new letter pushes out the oldest.
const MAX_LETTERS: u64 = 1000;

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct DeadLetter {
    /// The topic or the task queue that it came from.
    #[prost(string, tag = "1")]
    pub(crate) source: String,
    #[prost(string, tag = "2")]
    pub(crate) reason: String,
    #[prost(message, required, tag = "3")]
    pub(crate) message: Message,
}

impl DeadLetter {
    pub(crate) fn table() -> Key {
        Key::local("dead-letters")
    }

    pub(crate) fn store(&self, txn: &mut Txn) -> Result<()> {
        tracing::error!(source = self.source, subject = self.message.subject, self.reason, "set work aside");
        let counter = Key::local("dead-letter-count");
        let number = txn.get::<u64>(&counter)?.unwrap_or(0);
        txn.put(counter, &(number + 1));
        txn.put(Self::table().number(number), self);
        if let Some(oldest) = number.checked_sub(MAX_LETTERS) {
            txn.delete(Self::table().number(oldest));
        }
        Ok(())
    }
}
