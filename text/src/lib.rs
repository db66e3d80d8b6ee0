//! Decodes the text of users' files. Code that reads such a file calls this crate, and all other code sees UTF-8.
//!
//! A byte-order mark selects UTF-8 or UTF-16 and is removed. Text without one is UTF-8. No encoding is guessed.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Cursor, Read},
    path::Path,
};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// Decodes a whole text. Invalid bytes become U+FFFD, and valid UTF-8 is not copied.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode(bytes).0
}

/// Decodes a stream to UTF-8. Invalid bytes become U+FFFD.
pub fn decode_stream<R: Read>(bytes: R) -> impl Read + use<R> {
    DecodeReaderBytesBuilder::new().encoding(Some(UTF_8)).bom_override(true).strip_bom(true).build(bytes)
}

/// Decodes a stream to UTF-8, but keeps invalid bytes, which may be part of a path.
pub fn decode_stream_losslessly<R: Read>(bytes: R) -> impl Read + use<R> {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// Opens a file that a user named, and decodes it losslessly. `-` is standard input, and gzip is unpacked.
pub fn open(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    let mut file: Box<dyn Read + Send> =
        if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut start = Vec::new();
    file.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut start)?;
    let (is_packed, whole) = (is_gzip(&start), Cursor::new(start).chain(file));
    Ok(if is_packed {
        Box::new(decode_stream_losslessly(MultiGzDecoder::new(whole)))
    } else {
        Box::new(decode_stream_losslessly(whole))
    })
}

/// Whether the path stands for standard input.
pub fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Whether the bytes start a gzip stream.
pub fn is_gzip(bytes: &[u8]) -> bool {
    bytes.starts_with(GZIP_MAGIC)
}

/// The length of the byte-order mark that starts the bytes, or 0. This is for code that reports offsets in a
/// file's own bytes, and therefore cannot decode them.
pub fn bom_length(bytes: &[u8]) -> usize {
    Encoding::for_bom(bytes).map_or(0, |(_, length)| length)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::{Compression, write::GzEncoder};

    use super::*;

    fn read(mut reader: impl Read) -> Vec<u8> {
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).unwrap();
        bytes
    }

    #[test]
    fn every_encoding_decodes_to_the_same_text() {
        let marked = "\u{feff}größe\r\n";
        let encodings: [Vec<u8>; 4] = [
            "größe\r\n".into(),
            marked.into(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ];
        let directory = tempfile::tempdir().unwrap();
        let (plain, packed) = (directory.path().join("plain"), directory.path().join("packed"));
        for bytes in encodings {
            assert_eq!(decode(&bytes), "größe\r\n");
            assert_eq!(read(decode_stream(&bytes[..])), "größe\r\n".as_bytes());
            std::fs::write(&plain, &bytes).unwrap();
            let mut gzip = GzEncoder::new(File::create(&packed).unwrap(), Compression::fast());
            gzip.write_all(&bytes).unwrap();
            gzip.finish().unwrap();
            for path in [&plain, &packed] {
                assert_eq!(read(open(path).unwrap()), "größe\r\n".as_bytes());
            }
        }
    }

    #[test]
    fn only_the_lossless_decoder_keeps_invalid_bytes() {
        assert_eq!(decode(b"caf\xe9!"), "caf\u{fffd}!");
        assert_eq!(read(decode_stream(&b"caf\xe9!"[..])), "caf\u{fffd}!".as_bytes());
        assert_eq!(read(decode_stream_losslessly(&b"caf\xe9!"[..])), b"caf\xe9!");
    }
}
