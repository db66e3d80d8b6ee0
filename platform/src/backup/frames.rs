//! The file format of a backup: a line with the format version, and then frames. Each frame holds one `Items` message,
//! compressed with zstd.

use inquest_proto::internal::v1::{Item, Items, item::Kind};
use prost::Message;

use crate::{
    Error, Result,
    frame::{self, HEADER_BYTES},
};

const MAGIC: &str = "Inquest backup, format ";
const FORMAT_VERSION: u32 = 2;
const COMPRESSION_LEVEL: i32 = 1;
/// A frame is closed once its items have this many bytes.
pub(super) const FULL_FRAME_BYTES: usize = 1 << 20;
pub(crate) const MAX_FRAME_BYTES: usize = 256 << 20;

pub(super) fn first_line() -> Vec<u8> {
    format!("{MAGIC}{FORMAT_VERSION}\n").into()
}

pub(super) fn encode(items: Vec<Item>) -> Result<Vec<u8>> {
    let packed = zstd::bulk::compress(&Items { items }.encode_to_vec(), COMPRESSION_LEVEL)
        .map_err(|cause| Error::Io { action: "compress a backup".into(), cause })?;
    let mut bytes = Vec::new();
    frame::append(&mut bytes, |body| body.extend(packed));
    Ok(bytes)
}

/// Collects items until they fill a frame.
#[derive(Default)]
pub(super) struct Batch {
    items: Vec<Item>,
    bytes: usize,
}

impl Batch {
    /// Adds an item. Returns the collected items if they fill a frame or the item is an `end`.
    pub(super) fn add(&mut self, item: Item) -> Option<Vec<Item>> {
        let is_end = matches!(item.kind, Some(Kind::End(_)));
        self.bytes += item.encoded_len();
        self.items.push(item);
        (is_end || self.bytes >= FULL_FRAME_BYTES).then(|| std::mem::take(self).items)
    }
}

/// Parses a backup that arrives in chunks of any size.
#[derive(Default)]
pub(super) struct Reader {
    unread: Vec<u8>,
    has_begun: bool,
    has_ended: bool,
}

impl Reader {
    pub(super) fn push(&mut self, chunk: &[u8]) {
        self.unread.extend_from_slice(chunk);
    }

    /// The items of the next frame, or `None` if more bytes must be pushed first.
    pub(super) fn next_frame(&mut self) -> Result<Option<Vec<Item>>> {
        if !self.has_begun && !self.read_first_line()? {
            return Ok(None);
        }
        let Some((length, _)) = frame::header(&self.unread) else { return Ok(None) };
        if self.has_ended || length > MAX_FRAME_BYTES {
            return Err(damaged());
        }
        if self.unread.len() < HEADER_BYTES + length {
            return Ok(None);
        }
        let unpacked =
            frame::body(&self.unread).map(|packed| zstd::bulk::decompress(packed, MAX_FRAME_BYTES));
        let Items { items } =
            unpacked.and_then(|bytes| Items::decode(&bytes.ok()?[..]).ok()).ok_or_else(damaged)?;
        self.unread.drain(..HEADER_BYTES + length);
        self.has_ended = matches!(items.last(), Some(Item { kind: Some(Kind::End(_)), .. }));
        Ok(Some(items))
    }

    pub(super) fn finish(&self) -> Result<()> {
        match (self.has_begun, self.has_ended, self.unread.is_empty()) {
            (false, ..) => Err(not_a_backup()),
            (_, false, _) => Err(Error::Invalid("the backup is cut off".into())),
            (.., is_all) => is_all.then_some(()).ok_or_else(damaged),
        }
    }

    fn read_first_line(&mut self) -> Result<bool> {
        let start = &self.unread[..self.unread.len().min(2 * MAGIC.len())];
        let Some(end) = start.iter().position(|byte| *byte == b'\n') else {
            return if start.len() < 2 * MAGIC.len() { Ok(false) } else { Err(not_a_backup()) };
        };
        let line = String::from_utf8_lossy(&start[..end]);
        let version: u32 =
            line.strip_prefix(MAGIC).and_then(|it| it.parse().ok()).ok_or_else(not_a_backup)?;
        if version > FORMAT_VERSION {
            return Err(Error::Invalid(format!(
                "the backup has format version {version}, and this release reads up to {FORMAT_VERSION}; upgrade Inquest"
            )));
        }
        self.unread.drain(..=end);
        self.has_begun = true;
        Ok(true)
    }
}

fn not_a_backup() -> Error {
    Error::Invalid("this is not an Inquest backup, or it was corrupted by a text-mode transfer".into())
}

pub(super) fn damaged() -> Error {
    Error::Invalid("the backup is damaged".into())
}
