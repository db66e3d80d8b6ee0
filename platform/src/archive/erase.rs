//! Erases records from an archive. Zeros take their places, so that all other places stay good.

use std::{
    fs::File,
    io::{self, Seek, SeekFrom},
    path::Path,
};

use tempfile::NamedTempFile;

use super::{
    Archive, DAY_SECONDS, Place,
    part::{Part, unless_gone},
};
use crate::{Error, Result, folder, lock};

impl Archive {
    /// Begins a new file, and gives its first place. Only records before it can be erased.
    pub fn seal(&self) -> Result<Place> {
        let mut files = lock(&self.0);
        if files.newest.bytes > 0 {
            let day = files.newest.day;
            files.start_file(day * DAY_SECONDS)?;
        }
        Ok(files.newest.number << 32)
    }

    /// Erases each record before `end`, which [`Archive::seal`] has given, that `keep` refuses. It blocks.
    pub fn retain(&self, end: Place, mut keep: impl FnMut(Place, &[u8]) -> bool) -> Result<()> {
        let (parts, folder) = {
            let files = lock(&self.0);
            (files.closed.clone(), files.folder.clone())
        };
        for part in parts.into_iter().filter(|part| part.number << 32 < end) {
            let mut erased = Vec::new();
            part.walk(&folder, |it| {
                if !is_blank(&it.record) && !keep(part.number << 32 | u64::from(it.given), &it.record) {
                    erased.push((it.offset, it.partition, it.record.len()));
                }
                Ok(())
            })?;
            if erased.is_empty() {
                continue;
            }
            let path = part.path(&folder);
            let copy = unless_gone(blanked_copy(part, &folder, &erased)).map_err(Error::io("copy", &path))?;
            // The file may have expired meanwhile, and must not come back.
            let files = lock(&self.0);
            if let Some(copy) = copy.filter(|_| files.closed.contains(&part)) {
                copy.persist(&path).map_err(|failure| Error::io("replace", &path)(failure.error))?;
            }
        }
        folder::remove_drafts(&folder)
    }
}

pub(super) fn is_blank(record: &[u8]) -> bool {
    record.iter().all(|byte| *byte == 0)
}

/// A copy of a file with blanks at these offsets. Each comes with its record's partition and length.
fn blanked_copy(mut part: Part, folder: &Path, erased: &[(u32, u8, usize)]) -> io::Result<NamedTempFile> {
    let mut copy = NamedTempFile::new_in(folder)?;
    io::copy(&mut File::open(part.path(folder))?, copy.as_file_mut())?;
    for &(offset, partition, length) in erased {
        copy.seek(SeekFrom::Start(offset.into()))?;
        part.append(&mut copy, partition, &vec![0; length])?;
    }
    copy.as_file().sync_all().map(|()| copy)
}
