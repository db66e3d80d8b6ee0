//! The ids of an embedded log's recent messages, for detecting duplicates.
//!
//! At startup the ids are read from the segments. Under load a segment may be deleted while its ids are still needed,
//! so the ids are first saved in a small file. The file holds fingerprints and their CRC-32, and is named after the
//! time of its newest id.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{
    DamageLog, Error, Result, directory, ids,
    recent_ids::{self, Fingerprint, GENERATION_SECONDS, fingerprint, is_expired},
};

const EXTENSION: &str = "ids";

pub(super) struct RecentIds {
    directory: PathBuf,
    known: recent_ids::RecentIds,
    /// The fingerprints that are not in a file yet, grouped by generation. Each group has the time of its newest id.
    unsaved: Vec<(u64, Vec<Fingerprint>)>,
}

impl RecentIds {
    /// Reads the saved ids of a log's directory.
    pub(super) fn open(directory: &Path, now: u64, damage: &DamageLog) -> Result<Self> {
        let mut recent =
            Self { directory: directory.to_owned(), known: Default::default(), unsaved: Vec::new() };
        for (time, path) in recent.current_files(now)? {
            let content = fs::read(&path).map_err(Error::io("read", &path))?;
            let (fingerprints, checksum) = content.split_last_chunk().unwrap_or((&[], &[1; 4]));
            if crc32fast::hash(fingerprints) != u32::from_le_bytes(*checksum) {
                damage.repaired(
                    &path,
                    "It holds the ids of recent messages, so a retry of one of them may count twice.",
                );
            }
            // A damaged fingerprint matches no id, and the other fingerprints are still useful.
            fingerprints.as_chunks().0.iter().for_each(|it| recent.known.insert_fingerprint(*it, time));
        }
        Ok(recent)
    }

    pub(super) fn contains(&mut self, id: &str, now: u64) -> bool {
        self.known.contains(id, now)
    }

    pub(super) fn insert(&mut self, id: &str, time: u64) {
        if id.is_empty() {
            return;
        }
        let fingerprint = fingerprint(id);
        self.known.insert_fingerprint(fingerprint, time);
        match self.unsaved.last_mut() {
            Some((newest, run)) if *newest / GENERATION_SECONDS == time / GENERATION_SECONDS => {
                *newest = time.max(*newest);
                run.push(fingerprint);
            }
            _ => {
                self.unsaved.retain(|(newest, _)| !is_expired(*newest, time));
                self.unsaved.push((time, vec![fingerprint]));
            }
        }
    }

    /// Saves the ids. Call this before deleting a segment that was last written at `segment_time`. A failure is only
    /// logged, because deleting segments is how a full disk recovers.
    pub(super) fn save(&mut self, segment_time: u64, now: u64) {
        if let Err(error) = self.try_save(segment_time, now) {
            tracing::warn!(%error, "recent ids are not saved, so a retry after a restart may count twice");
        }
    }

    fn try_save(&mut self, segment_time: u64, now: u64) -> Result<()> {
        self.current_files(now)?;
        if is_expired(segment_time, now) {
            return Ok(());
        }
        while let Some((time, run)) = self.unsaved.last() {
            let content = [run.as_flattened(), &crc32fast::hash(run.as_flattened()).to_le_bytes()].concat();
            let name = format!("{time}-{}.{EXTENSION}", ids::random());
            directory::write_atomically(&self.directory.join(name), &content)?;
            self.unsaved.pop();
        }
        Ok(())
    }

    /// Lists the id files with their times, and deletes the expired files.
    fn current_files(&self, now: u64) -> Result<Vec<(u64, PathBuf)>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.directory).map_err(Error::io("list", &self.directory))? {
            let path = entry.map_err(Error::io("list", &self.directory))?.path();
            let time = path.file_stem().and_then(|stem| stem.to_str()?.split_once('-')?.0.parse().ok());
            match time.filter(|_| path.extension().is_some_and(|it| it == EXTENSION)) {
                Some(time) if is_expired(time, now) => {
                    fs::remove_file(&path).map_err(Error::io("remove", &path))?;
                }
                Some(time) => files.push((time, path)),
                None => {}
            }
        }
        Ok(files)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn saved_ids_are_known_after_a_restart_until_they_expire() {
        let directory = tempfile::tempdir().unwrap();
        let open = |now| RecentIds::open(directory.path(), now, &DamageLog::of(directory.path())).unwrap();
        let mut recent = open(1000);
        recent.insert("a", 1000);
        recent.insert("b", 1300);
        recent.save(1300, 1300);
        let known = |now| ["a", "b"].map(|id| open(now).contains(id, now));
        assert_eq!([known(1600), known(1700), known(2000)], [[true, true], [false, true], [false, false]]);
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 0);
    }

    #[test]
    fn a_flipped_bit_is_reported_and_costs_one_id() {
        let directory = tempfile::tempdir().unwrap();
        let damage = DamageLog::of(directory.path());
        let mut recent = RecentIds::open(directory.path(), 1000, &damage).unwrap();
        recent.insert("a", 1000);
        recent.insert("b", 1000);
        recent.save(1000, 1000);
        let (_, path) = recent.current_files(1000).unwrap().remove(0);
        let mut content = fs::read(&path).unwrap();
        content[0] ^= 1;
        fs::write(&path, content).unwrap();
        let mut recent = RecentIds::open(directory.path(), 1000, &damage).unwrap();
        assert_eq!(
            (["a", "b"].map(|id| recent.contains(id, 1000)), damage.list().unwrap().len()),
            ([false, true], 1)
        );
    }
}
