//! Large binary files, which are mapped and not copied.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use flate2::read::MultiGzDecoder;
use symbolic_common::ByteView;

use crate::MAX_DUMP_BYTES;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

pub type FileBytes = ByteView<'static>;

/// A regular file's content, unpacked if it is gzip.
pub fn read_file(path: &Path) -> io::Result<FileBytes> {
    let bytes = ByteView::map_file(open_regular(path)?)?;
    if !bytes.starts_with(GZIP_MAGIC) {
        return Ok(bytes);
    }
    let mut unpacked = Vec::new();
    MultiGzDecoder::new(&*bytes).take(MAX_DUMP_BYTES as u64 + 1).read_to_end(&mut unpacked)?;
    if unpacked.len() > MAX_DUMP_BYTES {
        return Err(io::Error::other("it unpacks to more than the limit of 512 MiB"));
    }
    Ok(ByteView::from_vec(unpacked))
}

/// Enough of a regular file's unpacked content to tell its format.
pub(crate) fn start_of(path: &Path) -> io::Result<Vec<u8>> {
    let first = |reader: &mut dyn Read| {
        let mut start = Vec::new();
        reader.take(256).read_to_end(&mut start).map(|_| start)
    };
    let start = first(&mut open_regular(path)?)?;
    if start.starts_with(GZIP_MAGIC) { first(&mut MultiGzDecoder::new(File::open(path)?)) } else { Ok(start) }
}

/// Opening a pipe or a device may block, or do something.
fn open_regular(path: &Path) -> io::Result<File> {
    if path.metadata()?.is_file() {
        File::open(path)
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}
