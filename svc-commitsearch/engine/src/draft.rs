//! Drafts: commits that exist only in memory. A draft can be read, compared and archived like any other commit.

use std::collections::BTreeMap;
use std::ops::Range;

use gix::ObjectId;
use gix::objs::tree::{Entry, EntryKind};

use crate::change::Role;
use crate::change::diff::{Lines, changed_spans};
use crate::error::{Error, Result};
use crate::limits::MAX_DIRECTORY_DEPTH;
use crate::{CommitId, Repository};

/// The new content of files, by path. `None` deletes the file.
pub type Edits = BTreeMap<String, Option<Vec<u8>>>;
/// Like [`Edits`], but with each file's content as a git object.
pub(crate) type Objects = BTreeMap<String, Option<(EntryKind, ObjectId)>>;

/// A file of the program's own source code that differs between two commits.
pub struct TextChange {
    pub path: String,
    pub old: String,
    pub new: String,
    /// The ranges of added lines in `new`, counted from 0.
    pub added: Vec<Range<usize>>,
}

impl Repository {
    /// Creates a draft that applies `edits` to `parent`. Files keep their modes, and equal edits result in the same id.
    pub fn draft(&self, parent: CommitId, edits: &Edits) -> Result<CommitId> {
        let mut objects = Objects::new();
        for (path, content) in edits {
            let kind = self.entry_at(parent, path)?.map_or(EntryKind::Blob, |(kind, _)| kind);
            objects.insert(path.clone(), content.as_ref().map(|it| self.object(kind, it)).transpose()?);
        }
        self.draft_of(parent, &objects)
    }

    /// Reads a file as text. Returns `None` if the file is missing, binary, too large or not UTF-8.
    pub fn text_at(&self, commit: CommitId, path: &str) -> Result<Option<String>> {
        let Some(blob) = self.find_file(self.commit(commit)?.tree, path)? else { return Ok(None) };
        Ok(self.text(blob)?.and_then(|text| String::from_utf8(text).ok()))
    }

    /// Lists the source files that differ between two commits. Tests, documents and vendored files are skipped.
    pub fn source_changes(&self, old: CommitId, new: CommitId) -> Result<Vec<TextChange>> {
        let mut changes = Vec::new();
        for change in self.changed_files(Some(self.commit(old)?.tree), self.commit(new)?.tree)? {
            let path = change.path().to_owned();
            if Role::of(&path) == Role::Code
                && let Some(new) = self.text_at(new, &path)?
            {
                let old = self.text_at(old, &path)?.unwrap_or_default();
                let spans = changed_spans(&Lines::new(old.as_bytes()), &Lines::new(new.as_bytes()));
                changes.push(TextChange {
                    path,
                    old,
                    new,
                    added: spans.into_iter().map(|it| it.1).collect(),
                });
            }
        }
        Ok(changes)
    }

    /// The edits that restore the test files which were changed or deleted between two commits.
    pub fn edits_restoring_tests(&self, old: CommitId, new: CommitId) -> Result<Edits> {
        let mut edits = Edits::new();
        for change in self.changed_files(Some(self.commit(old)?.tree), self.commit(new)?.tree)? {
            if Role::of(change.path()) == Role::Test
                && let Some(text) = self.text_at(old, change.path())?
            {
                edits.insert(change.path().to_owned(), Some(text.into_bytes()));
            }
        }
        Ok(edits)
    }

    pub(crate) fn object(&self, kind: EntryKind, content: &[u8]) -> Result<(EntryKind, ObjectId)> {
        Ok((kind, self.git.write_blob(content)?.detach()))
    }

    /// The kind and id of the entry at `path`. Returns `None` if there is no such entry or it is a directory.
    pub(crate) fn entry_at(&self, commit: CommitId, path: &str) -> Result<Option<(EntryKind, ObjectId)>> {
        let mut found = (EntryKind::Tree, self.commit(commit)?.tree);
        for name in path.split('/') {
            let entries = if found.0 == EntryKind::Tree { self.entries(found.1)? } else { Vec::new() };
            let Some(entry) = entries.iter().find(|entry| entry.name == name.as_bytes()) else {
                return Ok(None);
            };
            found = (entry.kind, entry.id);
        }
        Ok(Some(found).filter(|(kind, _)| *kind != EntryKind::Tree))
    }

    pub(crate) fn draft_of(&self, parent: CommitId, objects: &Objects) -> Result<CommitId> {
        let is_unsafe = |name: &str| matches!(name, "" | "." | "..") || name.eq_ignore_ascii_case(".git");
        let is_refused = |path: &&String| {
            path.split('/').any(is_unsafe)
                || path.contains('\0')
                || path.split('/').count() > MAX_DIRECTORY_DEPTH
        };
        if let Some(path) = objects.keys().find(is_refused) {
            return Err(Error::BadPatch(format!("{path:?} is not a path that a repository can hold")));
        }
        let tree = self.edited_tree(Some(self.commit(parent)?.tree), objects)?;
        let author = gix::actor::Signature { name: "Inquest".into(), ..Default::default() };
        let commit = gix::objs::Commit {
            tree: self.git.write_object(tree)?.detach(),
            parents: [parent.0].into(),
            committer: author.clone(),
            author,
            encoding: None,
            message: "A draft".into(),
            extra_headers: Vec::new(),
        };
        Ok(CommitId(self.git.write_object(commit)?.detach()))
    }

    fn edited_tree(&self, tree: Option<ObjectId>, objects: &Objects) -> Result<gix::objs::Tree> {
        let old = tree.map(|tree| self.entries(tree)).transpose()?.unwrap_or_default();
        let mut entries: BTreeMap<Vec<u8>, _> =
            old.into_iter().map(|it| (it.name, (it.kind, it.id))).collect();
        let mut directories = BTreeMap::<&str, Objects>::new();
        for (path, object) in objects {
            match (path.split_once('/'), object) {
                (Some((directory, rest)), _) => {
                    _ = directories.entry(directory).or_default().insert(rest.into(), *object)
                }
                (None, Some(object)) => _ = entries.insert(path.clone().into(), *object),
                (None, None) => _ = entries.remove(path.as_bytes()),
            }
        }
        for (name, inside) in directories {
            let old = entries.get(name.as_bytes()).filter(|it| it.0 == EntryKind::Tree).map(|it| it.1);
            let new = self.edited_tree(old, &inside)?;
            if !new.entries.is_empty() {
                entries.insert(name.into(), (EntryKind::Tree, self.git.write_object(new)?.detach()));
            } else if old.is_some() {
                entries.remove(name.as_bytes());
            }
        }
        let entry = |(name, (kind, oid)): (Vec<u8>, (EntryKind, ObjectId))| Entry {
            mode: kind.into(),
            filename: name.into(),
            oid,
        };
        let mut entries: Vec<Entry> = entries.into_iter().map(entry).collect();
        entries.sort();
        Ok(gix::objs::Tree { entries })
    }
}
