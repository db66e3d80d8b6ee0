//! Finds the files that differ between two trees, and detects renames.

use std::collections::{BTreeMap, HashMap, HashSet};

use gix::ObjectId;
use gix::bstr::ByteSlice;
use gix::objs::tree::EntryKind;

use crate::Repository;
use crate::error::{Error, Result};
use crate::limits::{MAX_DIRECTORY_DEPTH, MAX_FILES, MAX_TEXT_FILE_BYTES};

/// As in git, a file is binary if this many bytes at its start contain a NUL.
const BINARY_PROBE_BYTES: usize = 8_000;
/// If more files were added or removed, renames are detected only by equal name or equal content.
const MAX_RENAME_CANDIDATES: usize = 100;
/// The least share of lines that a renamed file must keep.
const RENAME_SIMILARITY: f64 = 0.5;

/// A file that was added, removed, changed or renamed.
#[derive(Clone, Debug)]
pub(crate) struct FileChange {
    pub(crate) old: Option<Version>,
    pub(crate) new: Option<Version>,
}

/// One version of a file in a tree.
#[derive(Clone, Debug)]
pub(crate) struct Version {
    pub(crate) path: String,
    pub(crate) kind: EntryKind,
    pub(crate) id: ObjectId,
}

impl FileChange {
    /// The new path, or the old path if the file was removed.
    pub(crate) fn path(&self) -> &str {
        self.new.as_ref().or(self.old.as_ref()).map_or("", |version| &version.path)
    }

    pub(crate) fn versions(&self) -> impl Iterator<Item = &Version> {
        self.old.iter().chain(&self.new)
    }
}

impl Version {
    pub(crate) fn is_regular(&self) -> bool {
        matches!(self.kind, EntryKind::Blob | EntryKind::BlobExecutable)
    }

    fn name(&self) -> &str {
        inquest_stacktrace::file_name(&self.path)
    }
}

impl Repository {
    /// The files that differ, ordered by path. A rename is listed as a removal and an addition.
    pub(crate) fn changed_files(&self, old: Option<ObjectId>, new: ObjectId) -> Result<Vec<FileChange>> {
        let mut changes = Vec::new();
        self.compare_directories("", old, Some(new), &mut changes)?;
        Ok(changes)
    }

    /// Detects renames, and replaces each matching removal and addition with a single change.
    pub(crate) fn pair_renames(&self, changes: Vec<FileChange>) -> Result<Vec<FileChange>> {
        let (mut paired, mut removed, mut added) = (Vec::new(), Vec::new(), Vec::new());
        for change in changes {
            match change {
                FileChange { old: Some(old), new: None } if old.is_regular() => removed.push(old),
                FileChange { old: None, new: Some(new) } if new.is_regular() => added.push(new),
                change => paired.push(change),
            }
        }
        pair_by(&mut removed, &mut added, &mut paired, |file| (file.id, file.name().to_owned()));
        pair_by(&mut removed, &mut added, &mut paired, |file| file.id);
        if removed.len().max(added.len()) > MAX_RENAME_CANDIDATES {
            pair_by(&mut removed, &mut added, &mut paired, |file| file.name().to_owned());
        }
        if removed.len().max(added.len()) <= MAX_RENAME_CANDIDATES && !removed.is_empty() && !added.is_empty()
        {
            self.pair_similar(&mut removed, &mut added, &mut paired)?;
        }
        paired.extend(removed.into_iter().map(|old| FileChange { old: Some(old), new: None }));
        paired.extend(added.into_iter().map(|new| FileChange { old: None, new: Some(new) }));
        paired.sort_by(|a, b| a.path().cmp(b.path()));
        Ok(paired)
    }

    /// Reads a blob. Returns `None` if it is binary, too large, or missing from a partial clone.
    pub(crate) fn text(&self, blob: ObjectId) -> Result<Option<Vec<u8>>> {
        if self.git.try_find_header(blob)?.is_none_or(|header| header.size() > MAX_TEXT_FILE_BYTES) {
            return Ok(None);
        }
        let content = self.blob(blob)?;
        Ok((!content[..content.len().min(BINARY_PROBE_BYTES)].contains(&0)).then_some(content))
    }

    fn compare_directories(
        &self,
        directory: &str,
        old: Option<ObjectId>,
        new: Option<ObjectId>,
        changes: &mut Vec<FileChange>,
    ) -> Result<()> {
        if directory.matches('/').count() > MAX_DIRECTORY_DEPTH {
            return Err(Error::UnsafePath(directory.to_owned()));
        }
        // A directory and a file with the same name are separate entries, so the key includes the kind.
        let mut names: BTreeMap<_, [Option<(EntryKind, ObjectId)>; 2]> = BTreeMap::new();
        for (side, tree) in [old, new].into_iter().enumerate() {
            for entry in tree.map(|tree| self.entries(tree)).transpose()?.unwrap_or_default() {
                let sides = names.entry((entry.name, entry.kind == EntryKind::Tree)).or_default();
                sides[side] = Some((entry.kind, entry.id));
            }
        }
        for ((name, is_directory), [old, new]) in names.into_iter().filter(|(_, [old, new])| old != new) {
            let path = format!("{directory}{}", name.to_str_lossy());
            if is_directory {
                self.compare_directories(
                    &(path + "/"),
                    old.map(|side| side.1),
                    new.map(|side| side.1),
                    changes,
                )?;
            } else if changes.len() == MAX_FILES {
                return Err(Error::TooManyFiles(MAX_FILES));
            } else {
                let version = |(kind, id)| Version { path: path.clone(), kind, id };
                changes.push(FileChange { old: old.map(version), new: new.map(version) });
            }
        }
        Ok(())
    }

    fn pair_similar(
        &self,
        removed: &mut Vec<Version>,
        added: &mut Vec<Version>,
        paired: &mut Vec<FileChange>,
    ) -> Result<()> {
        let read = |files: &[Version]| -> Result<Vec<HashSet<Vec<u8>>>> {
            files.iter().map(|file| Ok(distinct_lines(&self.text(file.id)?.unwrap_or_default()))).collect()
        };
        let (old_lines, new_lines) = (read(removed)?, read(added)?);
        let mut pairs = Vec::new();
        for (from, old) in old_lines.iter().enumerate() {
            for (to, new) in new_lines.iter().enumerate() {
                let similarity =
                    old.intersection(new).count() as f64 / old.len().max(new.len()).max(1) as f64;
                if similarity >= RENAME_SIMILARITY {
                    pairs.push((similarity, from, to));
                }
            }
        }
        pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut old: Vec<Option<Version>> = removed.drain(..).map(Some).collect();
        let mut new: Vec<Option<Version>> = added.drain(..).map(Some).collect();
        for (_, from, to) in pairs {
            if old[from].is_some() && new[to].is_some() {
                paired.push(FileChange { old: old[from].take(), new: new[to].take() });
            }
        }
        removed.extend(old.into_iter().flatten());
        added.extend(new.into_iter().flatten());
        Ok(())
    }
}

fn distinct_lines(text: &[u8]) -> HashSet<Vec<u8>> {
    text.lines().map(<[u8]>::trim_ascii).filter(|line| !line.is_empty()).map(<[u8]>::to_vec).collect()
}

/// Moves each removed and added file with equal keys into `paired`.
fn pair_by<K: std::hash::Hash + Eq>(
    removed: &mut Vec<Version>,
    added: &mut Vec<Version>,
    paired: &mut Vec<FileChange>,
    key: impl Fn(&Version) -> K,
) {
    let mut positions: HashMap<K, Vec<usize>> = HashMap::new();
    for (position, file) in removed.iter().enumerate().rev() {
        positions.entry(key(file)).or_default().push(position);
    }
    let mut old: Vec<Option<Version>> = removed.drain(..).map(Some).collect();
    for new in std::mem::take(added) {
        match positions.get_mut(&key(&new)).and_then(Vec::pop) {
            Some(position) => paired.push(FileChange { old: old[position].take(), new: Some(new) }),
            None => added.push(new),
        }
    }
    removed.extend(old.into_iter().flatten());
}
