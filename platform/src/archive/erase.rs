//! Erases records from an archive. Zeros take their places, so that all other places stay good.

use std::{
    fs::File,
    io::{self, Seek, SeekFrom},
    path::Path,
};

use tempfile::NamedTempFile;

use super::{
    Archive, DAY_SECONDS, Place, note_damage,
    part::{HEADER_BYTES, Part, unless_gone},
};
use crate::{Error, Result, directory, lock};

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
        let (parts, directory) = {
            let files = lock(&self.0);
            (files.closed.clone(), files.directory.clone())
        };
        for part in parts.into_iter().filter(|part| part.number << 32 < end) {
            self.rewrite(part, &mut keep)?;
        }
        directory::remove_drafts(&directory)
    }

    /// Blanks what cannot be read in the file that holds a place, so that its damage is noted only once.
    pub(super) fn repair(&self, place: Place) -> Result<()> {
        if lock(&self.0).newest.number == place >> 32 {
            self.seal()?;
        }
        let part = lock(&self.0).closed.iter().copied().find(|part| part.number == place >> 32);
        part.map_or(Ok(()), |part| self.rewrite(part, &mut |_, _| true))
    }

    /// Blanks the records that `keep` refuses. It also blanks what cannot be read, which may be of any of them.
    fn rewrite(&self, part: Part, keep: &mut impl FnMut(Place, &[u8]) -> bool) -> Result<()> {
        let (directory, damage, rewriting) = {
            let files = lock(&self.0);
            (files.directory.clone(), files.damage.clone(), files.rewriting.clone())
        };
        let (_turn, path) = (lock(&rewriting), part.path(&directory));
        let (mut erased, mut readable) = (Vec::new(), Vec::new());
        let is_whole = part.walk(&directory, |it| {
            readable.push((it.offset, it.offset + (HEADER_BYTES + it.record.len()) as u32));
            if !is_blank(&it.record) && !keep(part.number << 32 | u64::from(it.given), &it.record) {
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
        let copy = unless_gone(blanked_copy(part, &directory, &erased)).map_err(Error::io("copy", &path))?;
        // The file may have expired meanwhile, and must not come back.
        let files = lock(&self.0);
        if let Some(copy) = copy.filter(|_| files.closed.contains(&part)) {
            copy.persist(&path).map_err(|failure| Error::io("replace", &path)(failure.error))?;
        }
        Ok(())
    }
}

pub(super) fn is_blank(record: &[u8]) -> bool {
    record.iter().all(|byte| *byte == 0)
}

/// A copy of a file with blanks at these offsets. Each comes with its record's partition and length.
fn blanked_copy(mut part: Part, directory: &Path, erased: &[(u32, u8, usize)]) -> io::Result<NamedTempFile> {
    let mut copy = NamedTempFile::new_in(directory)?;
    io::copy(&mut File::open(part.path(directory))?, copy.as_file_mut())?;
    for &(offset, partition, length) in erased {
        copy.seek(SeekFrom::Start(offset.into()))?;
        part.append(&mut copy, partition, &vec![0; length])?;
    }
    copy.as_file().sync_all().map(|()| copy)
}
