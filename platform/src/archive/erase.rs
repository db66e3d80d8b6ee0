//! Erases records from an archive. They are overwritten with zeros, so that all other records keep their positions.

use std::{
    fs::File,
    io::{self, Seek, SeekFrom},
    path::Path,
    sync::Mutex,
};

use tempfile::NamedTempFile;

use super::{
    files::{ArchivePosition, Files},
    part::{HEADER_BYTES, Part, ignore_not_found, is_blank, note_damage},
};
use crate::{Error, Result, lock};

/// Zeroes the records of one file for which `keep` returns false. Unreadable bytes are zeroed too, because they may
/// belong to an erased record.
pub(super) fn rewrite(
    files: &Mutex<Files>,
    part: Part,
    keep: &mut impl FnMut(ArchivePosition, &[u8]) -> bool,
) -> Result<()> {
    let (directory, damage, rewriting) = {
        let files = lock(files);
        (files.directory.clone(), files.damage.clone(), files.rewriting.clone())
    };
    let (_turn, path) = (lock(&rewriting), part.path(&directory));
    let (mut erased, mut readable) = (Vec::new(), Vec::new());
    let is_whole = part.walk(&directory, |it| {
        readable.push((it.offset, it.offset + (HEADER_BYTES + it.record.len()) as u32));
        if !is_blank(&it.record) && !keep(part.number << 32 | u64::from(it.original_offset), &it.record) {
            erased.push((it.offset, it.partition, it.record.len()));
        }
        Ok(())
    })?;
    readable.sort_unstable();
    let last_end = readable.last().map_or(0, |(_, end)| *end);
    if !is_whole || part.ends_with_record_at(&directory, last_end) {
        note_damage(&damage, &path);
    }
    let ends = [0].into_iter().chain(readable.iter().map(|(_, end)| *end));
    for (start, end) in ends.zip(readable.iter().map(|(start, _)| *start).chain([part.bytes as u32])) {
        let length = (end.saturating_sub(start) as usize).saturating_sub(HEADER_BYTES);
        erased.extend((length > 0).then_some((start, 0, length)));
    }
    if erased.is_empty() {
        return Ok(());
    }
    let copy = ignore_not_found(blanked_copy(part, &directory, &erased)).map_err(Error::io("copy", &path))?;
    // The file may have expired in the meantime, and must not be recreated.
    let files = lock(files);
    if let Some(copy) = copy.filter(|_| files.closed.contains(&part)) {
        copy.persist(&path).map_err(|failure| Error::io("replace", &path)(failure.error))?;
    }
    Ok(())
}

/// Copies a file and zeroes the given records in the copy. Each is given by its offset, partition and length.
fn blanked_copy(mut part: Part, directory: &Path, erased: &[(u32, u8, usize)]) -> io::Result<NamedTempFile> {
    let mut copy = NamedTempFile::new_in(directory)?;
    io::copy(&mut File::open(part.path(directory))?, copy.as_file_mut())?;
    for &(offset, partition, length) in erased {
        copy.seek(SeekFrom::Start(offset.into()))?;
        part.append(&mut copy, partition, &vec![0; length])?;
    }
    copy.as_file().sync_all().map(|()| copy)
}
