//! Finds and reads large binary files, which are memory-mapped instead of copied.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use flate2::read::MultiGzDecoder;
use symbolic_common::ByteView;

use crate::MAX_DUMP_BYTES;

/// The number of bytes needed to detect the format of a dump or a symbol file.
pub(crate) const START_BYTES: usize = 256;

pub type FileBytes = ByteView<'static>;

/// Returns a regular file's content, unpacked if it is gzipped.
pub fn read_file(path: &Path) -> io::Result<FileBytes> {
    let bytes = ByteView::map_file(open_regular(path)?)?;
    if !inquest_text::is_gzip(&bytes) {
        return Ok(bytes);
    }
    let mut unpacked = Vec::new();
    MultiGzDecoder::new(&*bytes).take(MAX_DUMP_BYTES as u64 + 1).read_to_end(&mut unpacked)?;
    if unpacked.len() > MAX_DUMP_BYTES {
        return Err(io::Error::other("it unpacks to more than the limit of 512 MiB"));
    }
    Ok(ByteView::from_vec(unpacked))
}

/// Returns the first bytes of a regular file, unpacked if it is gzipped.
pub fn start_of(path: &Path, bytes: usize) -> io::Result<Vec<u8>> {
    let first = |reader: &mut dyn Read| {
        let mut start = Vec::new();
        reader.take(bytes as u64).read_to_end(&mut start).map(|_| start)
    };
    let start = first(&mut open_regular(path)?)?;
    if inquest_text::is_gzip(&start) { first(&mut MultiGzDecoder::new(File::open(path)?)) } else { Ok(start) }
}

/// Lists the files below a directory, sorted by name. A subdirectory is searched only if `is_wanted` accepts it.
pub fn files_below(directory: &Path, is_wanted: impl Fn(&Path) -> bool) -> io::Result<Vec<PathBuf>> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    let mut waiting = entries(directory)?;
    while let Some(path) = waiting.pop() {
        // A symbolic link may be dangling, point to a file that was already found, or form a cycle.
        if !path.canonicalize().is_ok_and(|real| seen.insert(real)) {
            continue;
        }
        if !path.is_dir() {
            found.push(path);
        } else if is_wanted(&path) {
            waiting.extend(entries(&path).unwrap_or_default());
        }
    }
    Ok(found)
}

/// Lists a directory in reverse order of names.
fn entries(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths =
        fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort_by(|a, b| b.cmp(a));
    Ok(paths)
}

/// Opens only a regular file, because opening a pipe or a device may block or have side effects.
fn open_regular(path: &Path) -> io::Result<File> {
    if path.metadata()?.is_file() {
        File::open(path)
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}
