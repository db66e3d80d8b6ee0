//! Opens fjall's files, and salvages the readable records if the files are damaged.
//!
//! The newest records are in the journal, older records are in tables, and many are in both. Damage to the journal
//! rolls the store back to the last intact commit, which keeps its records consistent with each other.

use std::{
    fs,
    ops::Bound,
    panic::catch_unwind,
    path::{Path, PathBuf},
};

use super::{Fjall, journal};
use crate::{
    Error, Result, directory,
    store::{
        commit,
        records::{ALL_KEYS, Entry, Records, View},
        salvage::{Opened, Recovery, Salvage},
    },
};

/// The file that holds the invalid end of the journal, until recovery has examined it.
const CUT_FILE: &str = "cut-journal";
const LOCK_FILE: &str = "lock";
/// This journal file exists for as long as the journal holds every write since the store was created.
const FIRST_JOURNAL: &str = "0.jnl";

/// Where the journal was cut.
struct Cut {
    file: PathBuf,
    /// The last commit that the file still has.
    last_commit: Option<u64>,
}

pub(in crate::store) fn open(recovery: Recovery<'_>) -> Result<Opened> {
    let Recovery { directory, synced, damage } = recovery;
    // A server that uses format 1 holds only fjall's own lock, so wait for that lock too.
    drop(directory::lock(directory, &directory.join(LOCK_FILE))?);
    let cut_journal = cut_invalid_tail(directory)?;
    let records = match open_guarded(directory) {
        Ok(records) => records,
        Err(Error::Damaged { cause, .. }) => return salvage(None, &cause, recovery),
        Err(error) => return Err(error),
    };
    match records.view().range(ALL_KEYS).find_map(Result::err) {
        Some(Error::Damaged { cause, .. }) => {
            return salvage(Some(records), &cause, recovery);
        }
        Some(error) => return Err(error),
        None => {}
    }

    let cut_path = directory.join(CUT_FILE);
    let cut = if cut_path.exists() { read(&cut_path)? } else { Vec::new() };
    let cut_commits: Vec<_> =
        journal::batches(cut.clone()).map(|writes| commit::number_of(&writes)).collect();
    let later_batches = cut_commits.len();
    let last = commit::catch_up(&records, journal::batches(cut).map(Ok))?;
    let file = cut_journal.as_ref().map_or(directory, |cut| &cut.file);
    let loss = match synced {
        Some(synced) if last < synced => Some(format!("from commit {synced} to commit {last}")),
        // Without commit numbers, only intact batches after the cut distinguish damage from a torn write.
        None if later_batches > 0 && last == 0 => Some(format!("by about {} commits", later_batches + 1)),
        _ => None,
    };
    if let Some(loss) = loss {
        let problem = format!(
            "It was damaged, so the records went back {loss}. What the bus still holds is handled again; \
             other changes since then are lost."
        );
        damage.lost(file, problem);
        return Ok(Opened::Salvaged(Salvage::of(Box::new(records), false)));
    }
    if cut_path.exists() {
        let first_cut = cut_journal.as_ref().and_then(|cut| cut.last_commit).map(|last| last + 1);
        if cut_commits.into_iter().chain([first_cut]).flatten().any(|number| Some(number) <= synced) {
            damage.repaired(
                file,
                "It was damaged in a part that was not needed, or that could be read all the same.",
            );
            // Copy the records, so that a journal with a hole is not later mistaken for a complete copy.
            return Ok(Opened::Salvaged(Salvage::of(Box::new(records), true)));
        }
        records.sync()?;
        directory::remove_file(&cut_path)?;
    }
    Ok(Opened::Usable(Box::new(records)))
}

/// Moves everything after the journal's last valid batch to [`CUT_FILE`].
fn cut_invalid_tail(directory: &Path) -> Result<Option<Cut>> {
    let mut files = journal::files(directory)?.into_iter();
    while let Some(path) = files.next() {
        let bytes = read(&path)?;
        let (sound, rest) = bytes.split_at(journal::valid_length(&bytes));
        if written(rest).is_empty() {
            continue;
        }
        let mut cut = written(rest).to_vec();
        for later in files.as_slice() {
            cut.extend(written(&read(later)?));
        }
        // If an earlier attempt was killed here, its copy is the more complete one.
        if !directory.join(CUT_FILE).exists() {
            directory::write_atomically(&directory.join(CUT_FILE), &cut)?;
        }
        files.as_slice().iter().try_for_each(|later| directory::truncate(later, 0))?;
        directory::truncate(&path, sound.len() as u64)?;
        let last_commit = journal::batches(sound.into()).last().and_then(|writes| commit::number_of(&writes));
        return Ok(Some(Cut { file: path, last_commit }));
    }
    Ok(None)
}

/// Strips the trailing zeros of a preallocated journal.
fn written(bytes: &[u8]) -> &[u8] {
    const ZEROS: [u8; 4096] = [0; 4096];
    let blank = bytes.rchunks(ZEROS.len()).take_while(|chunk| ZEROS.starts_with(chunk)).map(<[u8]>::len);
    let bytes = &bytes[..bytes.len() - blank.sum::<usize>()];
    &bytes[..bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)]
}

fn open_guarded(directory: &Path) -> Result<Fjall> {
    catch_unwind(|| Fjall::open(directory))
        .unwrap_or_else(|_| Err(Error::damaged(directory, "fjall panicked on it")))
}

/// Combines the readable records of the tables with the journal.
fn salvage(
    records: Option<Fjall>,
    cause: &str,
    Recovery { directory, synced, damage }: Recovery<'_>,
) -> Result<Opened> {
    let mut journal = Vec::new();
    for path in journal::files(directory)? {
        journal.extend(written(&read(&path)?));
    }
    let last = journal::batches(journal.clone()).filter_map(|writes| commit::number_of(&writes)).last();
    let is_complete = directory.join(FIRST_JOURNAL).exists() && last.unwrap_or(0) >= synced.unwrap_or(0);
    match is_complete {
        true => damage.repaired(directory, format!("A table was damaged ({cause}). The journal held the same records.")),
        false => damage.lost(
            directory,
            format!("A table was damaged ({cause}). The records that could be read were saved, and the rest are lost."),
        ),
    }
    let readable = records.filter(|_| !is_complete).into_iter().flat_map(|records| {
        let view = records.view();
        (0..=u8::MAX).flat_map(move |partition| {
            // The records stay open for as long as they are read.
            let _ = &records;
            readable_entries(&*view, partition)
        })
    });
    let batches = commit::copy_of(readable.map(Ok)).chain(journal::batches(journal).map(Ok));
    Ok(Opened::Salvaged(Salvage { batches: Box::new(batches), is_complete }))
}

/// The entries whose keys start with this byte, read from both ends up to the damage.
fn readable_entries(view: &dyn View, first_byte: u8) -> impl Iterator<Item = Entry> + use<> {
    let end = first_byte.checked_add(1).map_or(Bound::Unbounded, |next| Bound::Excluded(vec![next]));
    let range = (Bound::Included(vec![first_byte]), end);
    let is_damaged = view.range(range.clone()).any(|entry| entry.is_err());
    let from_the_end = is_damaged.then(|| view.range(range.clone()).rev().map_while(Result::ok));
    view.range(range).map_while(Result::ok).chain(from_the_end.into_iter().flatten())
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(Error::io("read", path))
}
