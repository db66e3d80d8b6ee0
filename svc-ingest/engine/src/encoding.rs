//! Decompresses request bodies, and stops as soon as the output exceeds a limit.

use std::{
    borrow::Cow,
    io::{self, Read, Write},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{
    Compression,
    bufread::{MultiGzDecoder, ZlibDecoder},
    write::GzEncoder,
};

use crate::{ReadError, limits};

const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
const BROTLI_BUFFER_BYTES: usize = 32 << 10;
/// The largest zstd window, which is the 8 MiB that RFC 9659 allows in HTTP. The decoder allocates this much.
const ZSTD_WINDOW_BITS: u32 = 23;

/// Decompresses a body that has this `Content-Encoding`, and fails if the result has more than `limit` bytes.
pub fn decode<'a>(encoding: &str, body: &'a [u8], limit: usize) -> Result<Cow<'a, [u8]>, ReadError> {
    if !is_compressed(encoding) {
        return limits::check_size("the body", body.len(), limit).map(|()| body.into());
    }
    let mut decompressed = Vec::new();
    decoder_for(encoding, body)?.take(limit as u64 + 1).read_to_end(&mut decompressed).map_err(damaged)?;
    limits::check_size("the decompressed body", decompressed.len(), limit)?;
    Ok(decompressed.into())
}

/// Decodes an event from one of Sentry's old Raven clients. They use zlib, base64, or base64 around zlib, without
/// naming it in a header. Any other body is returned unchanged.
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

/// Returns the decompressed size, up to `limit`, and an error if the body is larger or damaged. The output is
/// discarded, so the caller can reserve memory before it decompresses the body for real.
pub fn measure(encoding: &str, body: &[u8], limit: usize) -> (usize, Result<(), ReadError>) {
    let mut decoder = match decoder_for(encoding, body) {
        Ok(decoder) => decoder.take(limit as u64 + 1),
        Err(error) => return (0, Err(error)),
    };
    let ended = io::copy(&mut decoder, &mut io::sink());
    // The output before a truncation is valid. The output before any other damage may be wrong.
    let is_intact = ended.as_ref().err().is_none_or(|error| error.kind() == io::ErrorKind::UnexpectedEof);
    let bytes = if is_intact { limit + 1 - decoder.limit() as usize } else { 0 };
    (
        bytes.min(limit),
        ended.map_err(damaged).and_then(|_| limits::check_size("the decompressed body", bytes, limit)),
    )
}

/// Returns the first `bytes` of the decompressed body, or as many as can be read.
pub fn decode_start(encoding: &str, body: &[u8], bytes: usize) -> Vec<u8> {
    let mut decompressed = Vec::with_capacity(bytes);
    if let Ok(decoder) = decoder_for(encoding, body) {
        let _ = decoder.take(bytes as u64).read_to_end(&mut decompressed);
    }
    decompressed
}

/// Truncates a gzip file so that it decompresses to at most `limit` bytes. The cut follows a line or a string, because
/// the scrubber would not recognise half of a secret.
pub fn truncate_gzip(file: &[u8], limit: usize) -> Vec<u8> {
    let start = decode_start("gzip", file, limit);
    let end = memchr::memrchr3(b'\n', b' ', 0, &start).map_or(0, |at| at + 1);
    let end = memchr::memrchr(b'\n', &start).filter(|at| *at >= end / 2).map_or(end, |at| at + 1);
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&start[..end]).and_then(|()| encoder.finish()).expect("writing to memory cannot fail")
}

fn decoder_for<'a>(encoding: &str, body: &'a [u8]) -> Result<Box<dyn Read + 'a>, ReadError> {
    let encoding = encoding.trim().to_ascii_lowercase();
    Ok(match encoding.as_str() {
        "" | "identity" => Box::new(body),
        "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(body)),
        "deflate" => Box::new(ZlibDecoder::new(body)),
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

/// Whether a `Content-Encoding` names a compression.
pub fn is_compressed(encoding: &str) -> bool {
    !matches!(encoding, "" | "identity")
}

/// Detects a dump's compression from its first bytes, and returns the encoding's name or the empty string.
///
/// Sentry's minidump endpoint accepts a compressed dump file, for which uploaders send no header. A request's body is
/// never guessed like this.
pub fn of_dump(dump: &[u8]) -> &'static str {
    if inquest_text::is_gzip(dump) {
        "gzip"
    } else if dump.starts_with(ZSTD_MAGIC) {
        "zstd"
    } else {
        ""
    }
}

fn is_zlib(body: &[u8]) -> bool {
    matches!(*body, [method, flags, ..] if method & 0xf == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31))
}
