//! Unpacks a source snapshot. Any client may have uploaded it, so it is untrusted.

use std::io::{self, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use tar::{Archive, EntryType};

use crate::Error;
use crate::image::{SourceFiles, digest};

const MAX_BYTES: u64 = 1 << 30;
const MAX_ENTRIES: usize = 500_000;
/// The key of a global pax record, as `symex.proto` describes it.
const MISSING_SUBMODULE: &str = "INQUEST.missing_submodule";
const MAX_RECORD_BYTES: u64 = 4096;
const MAX_NAMED_SUBMODULES: usize = 8;

/// Creates `directory` and unpacks into it, writing nothing outside it. Returns the submodules that the snapshot lists
/// as missing.
pub(crate) fn unpack(snapshot: &[u8], directory: &Path) -> Result<Vec<String>, Error> {
    std::fs::create_dir(directory).map_err(Error::io("create", directory))?;
    unpack_entries(snapshot, directory).map_err(|error| match error.kind() {
        io::ErrorKind::StorageFull => Error::io("unpack the source in", directory)(error),
        _ => Error::Snapshot(error),
    })
}

/// Lists a snapshot's files with the digests of their contents.
pub fn files_in(snapshot: &[u8]) -> Result<SourceFiles, Error> {
    let list = || {
        let (mut archive, mut files) =
            (Archive::new(MultiGzDecoder::new(snapshot).take(2 * MAX_BYTES)), SourceFiles::new());
        for entry in archive.entries()?.take(MAX_ENTRIES) {
            let (mut entry, mut content) = (entry?, Vec::new());
            if !entry.header().entry_type().is_dir() {
                let path = entry.path()?.to_string_lossy().trim_start_matches("./").to_owned();
                entry.read_to_end(&mut content)?;
                files.insert(path, digest(&content));
            }
        }
        Ok(files)
    };
    list().map_err(Error::Snapshot)
}

fn unpack_entries(snapshot: &[u8], directory: &Path) -> io::Result<Vec<String>> {
    let refuse = |problem: String| Err(io::Error::new(io::ErrorKind::InvalidData, problem));
    if !inquest_text::is_gzip(snapshot) {
        return refuse("it is not a .tar.gz file".to_owned());
    }
    // Limiting the reader also bounds the tar headers, which the entries' sizes do not include.
    let mut archive = Archive::new(MultiGzDecoder::new(snapshot).take(2 * MAX_BYTES));
    let mut bytes = 0u64;
    let mut missing_submodules = Vec::new();
    for (count, entry) in archive.entries()?.enumerate() {
        let mut entry = entry?;
        bytes = bytes.saturating_add(entry.size());
        if count == MAX_ENTRIES || bytes > MAX_BYTES {
            return refuse(format!("it holds more than {MAX_ENTRIES} files or more than 1 GiB"));
        }
        let name: String = entry.path()?.to_string_lossy().chars().take(256).collect();
        match entry.header().entry_type() {
            EntryType::Regular | EntryType::Directory | EntryType::Symlink | EntryType::Link => {}
            EntryType::XGlobalHeader => {
                if entry.size() <= MAX_RECORD_BYTES && missing_submodules.len() < MAX_NAMED_SUBMODULES {
                    let mut records = entry.pax_extensions()?.into_iter().flatten().map_while(Result::ok);
                    let record = records.find(|record| record.key() == Ok(MISSING_SUBMODULE));
                    missing_submodules.extend(record.and_then(|it| it.value().ok()).map(str::to_owned));
                }
                continue;
            }
            _ => return refuse(format!("{name:?} is not a file, directory or link")),
        }
        if !entry.unpack_in(directory)? {
            return refuse(format!("{name:?} leads out of the source"));
        }
    }
    // Read to the end, so that gzip detects a truncated archive.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(missing_submodules)
}
