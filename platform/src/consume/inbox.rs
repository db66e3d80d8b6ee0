//! The inbox holds replayed and restored messages, which a consumer reads from its own store and not from the bus.

use crate::{
    Key, Result, Txn,
    bus::{Message, Topic},
};

pub(crate) fn key(topic: Topic) -> Key {
    Key::local("inbox").text(topic.name)
}

pub(crate) fn add(txn: &mut Txn, topic: Topic, message: &Message) -> Result<()> {
    let number = txn.next_number()?;
    txn.put(key(topic).number(number), message);
    Ok(())
}
