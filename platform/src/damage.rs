//! Records damage to stored files. Each note is logged and stored in the data directory. `inquest doctor` and a metric
//! show the note until an operator clears it.

use std::{
    fmt::Display,
    fs,
    path::{Path, PathBuf},
};

use inquest_proto::{time, v1::Damage};

use crate::{Error, Result, directory, ids};

const DIRECTORY: &str = "damage";
const NOTE_EXTENSION: &str = "json";
/// The most notes to store, because a failing disk may damage any number of files. Further damage is only logged.
const MAX_NOTES: usize = 200;
const NOTHING_LOST: &str = "Nothing was lost. Check the disk, and then run `inquest services clear-damage`.";
const SOMETHING_LOST: &str = "Check the disk. To get back what a backup has, run `inquest restore FILE --replace`. \
                              Then run `inquest services clear-damage`.";

/// The damage notes of one data directory.
#[derive(Clone)]
pub struct DamageLog(PathBuf);

impl DamageLog {
    pub fn of(data: &Path) -> Self {
        Self(data.join(DIRECTORY))
    }

    /// Records damage that was repaired from another copy.
    pub(crate) fn repaired(&self, file: &Path, problem: impl Display) {
        self.note(file, problem.to_string(), false);
    }

    /// Records damage that lost data. `problem` describes what was lost.
    pub(crate) fn lost(&self, file: &Path, problem: impl Display) {
        self.note(file, problem.to_string(), true);
    }

    /// Returns a new path next to the notes, where a damaged file or directory can be kept for inspection.
    pub(crate) fn quarantine_path(&self, of: &Path) -> Result<PathBuf> {
        directory::create(&self.0)?;
        Ok(self.0.join(format!("{}.{}", of.file_name().unwrap_or_default().display(), ids::random())))
    }

    /// The notes, oldest first.
    pub fn list(&self) -> Result<Vec<Damage>> {
        let mut notes = Vec::new();
        for path in directory::list(&self.0)? {
            if path.extension().is_some_and(|extension| extension == NOTE_EXTENSION) {
                let text = fs::read(&path).map_err(Error::io("read", &path))?;
                let unreadable =
                    |_| describe(&path, "This note of earlier damage cannot be read.".into(), true);
                notes.push(serde_json::from_slice(&text).unwrap_or_else(unreadable));
            }
        }
        notes.sort_by_key(|note: &Damage| note.find_time.map(|time| (time.seconds, time.nanos)));
        Ok(notes)
    }

    /// Deletes the notes and the quarantined files.
    pub(crate) fn clear(&self) -> Result<()> {
        directory::remove(&self.0)
    }

    /// Deletes the quarantined files and keeps the notes. An erasure needs this, because it cannot search damaged
    /// files.
    pub(crate) fn remove_quarantined(&self) -> Result<()> {
        let is_quarantined =
            |path: &PathBuf| path.extension().is_none_or(|extension| extension != NOTE_EXTENSION);
        let mut remains = directory::list(&self.0)?.into_iter().filter(is_quarantined);
        remains.try_for_each(|path| {
            if path.is_dir() { directory::remove(&path) } else { directory::remove_file(&path) }
        })
    }

    fn note(&self, file: &Path, problem: String, data_lost: bool) {
        let note = describe(file, problem, data_lost);
        // The same damage may be found many times, and gets only one note.
        let path = self.0.join(ids::derived(&[&note.file, &note.problem])).with_extension(NOTE_EXTENSION);
        if path.exists() {
            return;
        }
        tracing::error!(file = note.file, "stored data is damaged. {} {}", note.problem, note.remedy);
        let store = || {
            directory::create(&self.0)?;
            if directory::list(&self.0)?.len() >= MAX_NOTES {
                return Ok(());
            }
            directory::write_atomically(&path, &serde_json::to_vec(&note).expect("a note holds only text"))
        };
        if let Err(error) = store() {
            tracing::error!(%error, "the damage note could not be stored");
        }
    }
}

fn describe(file: &Path, problem: String, data_lost: bool) -> Damage {
    Damage {
        file: file.display().to_string(),
        problem,
        remedy: if data_lost { SOMETHING_LOST } else { NOTHING_LOST }.into(),
        data_lost,
        find_time: Some(time::now()),
    }
}
