//! Unpacks a body, and stops as soon as it passes its limit.

use std::{
    borrow::Cow,
    io::{self, Read, Write},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{
    Compression,
    bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder},
    write::GzEncoder,
};

use crate::{ReadError, limits};

const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
const BROTLI_BUFFER_BYTES: usize = 32 << 10;
/// The 8 MiB that RFC 9659 allows in HTTP. The decoder holds this much memory.
const ZSTD_WINDOW_BITS: u32 = 23;

/// Undoes a `Content-Encoding`. With none, gzip and zstd are still known by their first bytes, since
/// scripts that post a packed file seldom say so.
pub fn decode<'a>(encoding: &str, body: &'a [u8], limit: usize) -> Result<Cow<'a, [u8]>, ReadError> {
    if !is_compressed(encoding, body) {
        return limits::check_size("the body", body.len(), limit).map(|()| body.into());
    }
    let mut decompressed = Vec::new();
    decoder_for(encoding, body)?.take(limit as u64 + 1).read_to_end(&mut decompressed).map_err(damaged)?;
    limits::check_size("the unpacked body", decompressed.len(), limit)?;
    Ok(decompressed.into())
}

/// Undoes what Sentry's old Raven clients do to an event, and name in no header: zlib, base64, or base64 around
/// zlib. Any other body is left as it is.
pub fn decode_raven(body: &[u8], limit: usize) -> Result<Cow<'_, [u8]>, ReadError> {
    if is_zlib(body) {
        return decode("deflate", body, limit);
    }
    let digits = body.iter().filter(|byte| !byte.is_ascii_whitespace());
    if !digits.clone().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte)) {
        return Ok(body.into());
    }
    let Ok(decoded) = STANDARD.decode(digits.copied().collect::<Vec<u8>>()) else { return Ok(body.into()) };
    let encoding = if is_zlib(&decoded) { "deflate" } else { "" };
    decode(encoding, &decoded, limit).map(|event| event.into_owned().into())
}

/// How many bytes can be unpacked, up to `limit`, and why that is not the whole body if it is not. It keeps
/// nothing, so the caller can find room first.
pub fn measure(encoding: &str, body: &[u8], limit: usize) -> (usize, Result<(), ReadError>) {
    let mut decoder = match decoder_for(encoding, body) {
        Ok(decoder) => decoder.take(limit as u64 + 1),
        Err(error) => return (0, Err(error)),
    };
    let ended = io::copy(&mut decoder, &mut io::sink());
    // What comes before a cut is sound. What comes before other damage may not be.
    let is_intact = ended.as_ref().err().is_none_or(|error| error.kind() == io::ErrorKind::UnexpectedEof);
    let bytes = if is_intact { limit + 1 - decoder.limit() as usize } else { 0 };
    (
        bytes.min(limit),
        ended.map_err(damaged).and_then(|_| limits::check_size("the unpacked body", bytes, limit)),
    )
}

/// The first `bytes` of the unpacked body, or as many as can be read.
pub fn decode_start(encoding: &str, body: &[u8], bytes: usize) -> Vec<u8> {
    let mut decompressed = Vec::with_capacity(bytes);
    if let Ok(decoder) = decoder_for(encoding, body) {
        let _ = decoder.take(bytes as u64).read_to_end(&mut decompressed);
    }
    decompressed
}

/// A file in gzip, shortened so that it unpacks to at most `limit` bytes. It is cut after a line or a string,
/// since half of a secret would not be recognised.
pub fn truncate_gzip(file: &[u8], limit: usize) -> Vec<u8> {
    let start = decode_start("gzip", file, limit);
    let end = memchr::memrchr3(b'\n', b' ', 0, &start).map_or(0, |at| at + 1);
    let end = memchr::memrchr(b'\n', &start).filter(|at| *at >= end / 2).map_or(end, |at| at + 1);
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&start[..end]).and_then(|()| encoder.finish()).expect("memory takes every write")
}

fn decoder_for<'a>(encoding: &str, body: &'a [u8]) -> Result<Box<dyn Read + 'a>, ReadError> {
    let encoding = encoding.trim().to_ascii_lowercase();
    let encoding = match encoding.as_str() {
        "" | "identity" if inquest_text::is_gzip(body) => "gzip",
        "" | "identity" if body.starts_with(ZSTD_MAGIC) => "zstd",
        named => named,
    };
    Ok(match encoding {
        "" | "identity" => Box::new(body),
        "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(body)),
        "deflate" if is_zlib(body) => Box::new(ZlibDecoder::new(body)),
        // Some clients leave out the zlib wrapper that the name stands for.
        "deflate" => Box::new(DeflateDecoder::new(body)),
        "br" => Box::new(brotli_decompressor::Decompressor::new(body, BROTLI_BUFFER_BYTES)),
        "zstd" => {
            let mut decoder = zstd::Decoder::with_buffer(body).map_err(damaged)?;
            decoder.window_log_max(ZSTD_WINDOW_BITS).map_err(damaged)?;
            Box::new(decoder)
        }
        _ => return Err(ReadError::UnknownEncoding(encoding.chars().take(32).collect())),
    })
}

fn damaged(error: io::Error) -> ReadError {
    ReadError::malformed("the compressed body", error)
}

/// Whether [`decode`] has anything to undo.
pub fn is_compressed(encoding: &str, body: &[u8]) -> bool {
    !matches!(encoding, "" | "identity") || inquest_text::is_gzip(body) || body.starts_with(ZSTD_MAGIC)
}

fn is_zlib(body: &[u8]) -> bool {
    matches!(*body, [method, flags, ..] if method & 0xf == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31))
}
