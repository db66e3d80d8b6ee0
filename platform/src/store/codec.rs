//! Decodes stored records.

use prost::Message;

use crate::{Error, Result};

pub(crate) fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    M::decode(bytes).map_err(|error| Error::Corrupt(format!("a {}: {error}", std::any::type_name::<M>())))
}
