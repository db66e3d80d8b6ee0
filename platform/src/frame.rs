//! The framing shared by bus segments, journals and backups. A frame is a length and a CRC-32, both little-endian, and
//! then the content.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom},
    path::Path,
};

pub(crate) const HEADER_BYTES: usize = 8;
const READ_BUFFER_BYTES: usize = 128 << 10;

/// Adds a frame to `buffer`. `write_body` appends its content, which must not be empty.
pub(crate) fn append(buffer: &mut Vec<u8>, write_body: impl FnOnce(&mut Vec<u8>)) {
    let start = buffer.len();
    buffer.extend([0; HEADER_BYTES]);
    write_body(buffer);
    let (header, body) = buffer[start..].split_at_mut(HEADER_BYTES);
    header.copy_from_slice([body.len() as u32, crc32fast::hash(body)].map(u32::to_le_bytes).as_flattened());
}

/// The length and the checksum in the frame header at the start of `bytes`.
pub(crate) fn header(bytes: &[u8]) -> Option<(usize, u32)> {
    let [length, checksum] = bytes.as_chunks::<4>().0.first_chunk()?.map(u32::from_le_bytes);
    Some((length as usize, checksum))
}

/// The content of the frame at the start of `bytes`, or `None` if the frame is truncated or damaged.
pub(crate) fn body(bytes: &[u8]) -> Option<&[u8]> {
    let (length, checksum) = header(bytes)?;
    // A power loss can leave zeros, which would look like a valid empty frame.
    bytes[HEADER_BYTES..].get(..length).filter(|body| length > 0 && crc32fast::hash(body) == checksum)
}

/// Reads the frames of a file up to its end, or up to the first truncated or damaged frame.
pub(crate) struct Reader {
    file: BufReader<File>,
    end: u64,
    /// The end of the last whole frame.
    pub(crate) offset: u64,
}

impl Reader {
    /// Reads from the frame at `offset`, and no further than `end`.
    pub(crate) fn open(path: &Path, offset: u64, end: u64) -> io::Result<Self> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(offset))?;
        let end = end.min(file.metadata()?.len());
        Ok(Self { file: BufReader::with_capacity(READ_BUFFER_BYTES, file), end, offset })
    }

    /// The content of the next frame. Do not call this again after it returns `None`.
    pub(crate) fn read(&mut self) -> io::Result<Option<Vec<u8>>> {
        let Some(room) = self.end.checked_sub(self.offset + HEADER_BYTES as u64) else { return Ok(None) };
        let mut bytes = [0; HEADER_BYTES];
        self.file.read_exact(&mut bytes)?;
        let Some((length, checksum)) =
            header(&bytes).filter(|(length, _)| (1..=room).contains(&(*length as u64)))
        else {
            return Ok(None);
        };
        let mut body = vec![0; length];
        self.file.read_exact(&mut body)?;
        if crc32fast::hash(&body) != checksum {
            return Ok(None);
        }
        self.offset += (HEADER_BYTES + length) as u64;
        Ok(Some(body))
    }
}
