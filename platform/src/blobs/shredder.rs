//! Overwrites an object's chunks in the files of NATS. Removing an object only marks them as deleted.

use async_nats::jetstream::{Context, object_store::InfoErrorKind, stream::RawMessageErrorKind};

use crate::{Error, Result, bus::erasable::erase_message};

const BUCKET: &str = "inquest_blobs";
const ACTION: &str = "erase a blob";

#[derive(Clone)]
pub(super) struct Shredder(pub(super) Context);

impl Shredder {
    /// The object cannot be read afterwards, and must be removed.
    pub(super) async fn overwrite(&self, key: &str) -> Result<()> {
        let objects = self.0.get_object_store(BUCKET).await.map_err(Error::nats(ACTION))?;
        let chunks = match objects.info(key).await {
            Ok(info) => format!("$O.{BUCKET}.C.{}", info.nuid),
            Err(error) if error.kind() == InfoErrorKind::NotFound => return Ok(()),
            Err(error) => return Err(Error::nats(ACTION)(error)),
        };
        let stream = self.0.get_stream(format!("OBJ_{BUCKET}")).await.map_err(Error::nats(ACTION))?;
        let mut next = 1;
        loop {
            match stream.get_first_raw_message_by_subject(&chunks, next).await {
                Ok(chunk) => {
                    erase_message(&stream, chunk.sequence).await?;
                    next = chunk.sequence + 1;
                }
                Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => return Ok(()),
                Err(error) => return Err(Error::nats(ACTION)(error)),
            }
        }
    }
}
