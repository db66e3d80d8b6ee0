//! Unpacks a body, and stops as soon as it passes its limit.

use std::{borrow::Cow, io::Read};

use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};

use crate::{ReadError, limits};

pub(crate) const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
const BROTLI_BUFFER_BYTES: usize = 32 << 10;

/// Undoes a `Content-Encoding`. With none, gzip and zstd are still known by their first bytes, since
/// scripts that post a packed file seldom say so.
pub fn decode<'a>(encoding: &str, body: &'a [u8], limit: usize) -> Result<Cow<'a, [u8]>, ReadError> {
    let damaged = |error| ReadError::malformed("the compressed body", error);
    let encoding = match encoding.trim().to_ascii_lowercase().as_str() {
        "" | "identity" if body.starts_with(GZIP_MAGIC) => "gzip".into(),
        "" | "identity" if body.starts_with(ZSTD_MAGIC) => "zstd".into(),
        "" | "identity" => return limits::check_size("the body", body.len(), limit).map(|()| body.into()),
        named => named.to_owned(),
    };
    let unpacker: Box<dyn Read> = match encoding.as_str() {
        "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(body)),
        "deflate" if is_zlib(body) => Box::new(ZlibDecoder::new(body)),
        // Some clients leave out the zlib wrapper that the name stands for.
        "deflate" => Box::new(DeflateDecoder::new(body)),
        "br" => Box::new(brotli_decompressor::Decompressor::new(body, BROTLI_BUFFER_BYTES)),
        "zstd" => Box::new(zstd::Decoder::with_buffer(body).map_err(damaged)?),
        _ => return Err(ReadError::UnknownEncoding(encoding.chars().take(32).collect())),
    };
    let mut unpacked = Vec::new();
    unpacker.take(limit as u64 + 1).read_to_end(&mut unpacked).map_err(damaged)?;
    limits::check_size("the unpacked body", unpacked.len(), limit)?;
    Ok(unpacked.into())
}

/// Whether [`decode`] has anything to undo.
pub fn is_packed(encoding: &str, body: &[u8]) -> bool {
    !matches!(encoding, "" | "identity") || body.starts_with(GZIP_MAGIC) || body.starts_with(ZSTD_MAGIC)
}

fn is_zlib(body: &[u8]) -> bool {
    matches!(*body, [method, flags, ..] if method & 0xf == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31))
}
