//! Reads and writes patches in git's format.

use diffy::patch_set::{FileMode, FileOperation, FilePatch, ParseOptions, PatchKind, PatchSet};
use gix::bstr::ByteSlice;
use gix::objs::tree::EntryKind;

use crate::draft::Objects;
use crate::error::{Error, Result};
use crate::{CommitId, Repository};

/// The number of context lines that git prints after a change.
const CONTEXT_LINES: usize = 3;

impl Repository {
    /// Creates a draft that applies a patch from `git diff`, `git format-patch` or `diff -u` to `base`.
    pub fn apply_patch(&self, base: CommitId, patch: &[u8]) -> Result<CommitId> {
        // An editor or a clipboard may have added carriage returns, or dropped the last line feed.
        let mut patch = patch.to_vec();
        if patch.lines_with_terminator().any(|line| line.starts_with(b"--- ") && line.ends_with(b"\r\n")) {
            patch = patch.replace("\r\n", "\n");
        }
        patch.extend((!patch.ends_with(b"\n")).then_some(b'\n'));
        let is_git = patch.lines().any(|line| line.starts_with(b"diff --git "));
        let options = || if is_git { ParseOptions::gitdiff() } else { ParseOptions::unidiff() };
        // Trimming a patch also removes any empty context lines at the end of its last hunk, so try adding them back.
        let mut padded = (0..=CONTEXT_LINES).map(|count| [&patch[..], &b" \n".repeat(count)].concat());
        let whole = padded.find(|patch| PatchSet::parse_bytes(patch, options()).all(|file| file.is_ok()));
        let patch = whole.unwrap_or(patch);
        let mut objects = Objects::new();
        for file in PatchSet::parse_bytes(&patch, options()) {
            let file = file.map_err(|error| {
                Error::BadPatch(format!("the patch cannot be read: {error}; give the output of `git diff`"))
            })?;
            self.apply_to_file(base, &file, &mut objects)?;
        }
        self.draft_of(base, &objects)
    }

    fn apply_to_file(&self, base: CommitId, file: &FilePatch<[u8]>, objects: &mut Objects) -> Result<()> {
        let whole = |path: &[u8]| Some(path.to_str_lossy().into_owned());
        let bare = |path: &[u8]| whole(path.strip_prefix(b"a/").or(path.strip_prefix(b"b/")).unwrap_or(path));
        let (from, to) = match file.operation() {
            FileOperation::Create(path) => (None, bare(path)),
            FileOperation::Delete(path) => (bare(path), None),
            FileOperation::Modify { modified, .. } => (bare(modified), bare(modified)),
            FileOperation::Rename { from, to } | FileOperation::Copy { from, to } => (whole(from), whole(to)),
        };
        let refusal = |cause: &dyn std::fmt::Display| {
            let path = from.as_ref().or(to.as_ref()).map_or("", String::as_str);
            Error::BadPatch(format!("the patch does not apply to {path} at {}: {cause}", base.short()))
        };
        // A series of patches may change one file several times.
        let current =
            |path: &String| objects.get(path).copied().map_or_else(|| self.entry_at(base, path), Ok);
        let old = match (&from, &to) {
            (Some(path), _) => Some(current(path)?.ok_or_else(|| refusal(&"there is no such file"))?),
            (None, Some(path)) if current(path)?.is_some() => {
                return Err(refusal(&"the file already exists"));
            }
            (None, _) => None,
        };
        let kind = match file.new_mode() {
            Some(FileMode::Regular) => EntryKind::Blob,
            Some(FileMode::Executable) => EntryKind::BlobExecutable,
            Some(FileMode::Symlink) => EntryKind::Link,
            Some(FileMode::Gitlink) => EntryKind::Commit,
            None => old.map_or(EntryKind::Blob, |(kind, _)| kind),
        };
        if kind == EntryKind::Commit {
            return Err(refusal(&"it is a submodule; commit the change, and check that revision"));
        }
        if let Some(from) = from.as_ref().filter(|_| !file.operation().is_copy()) {
            objects.insert(from.clone(), None);
        }
        let Some(path) = to.clone() else { return Ok(()) };
        let old = old.map(|(_, id)| self.blob(id)).transpose()?.unwrap_or_default();
        let new = match file.patch() {
            PatchKind::Text(patch) => diffy::apply_bytes(&old, patch).map_err(|error| refusal(&error))?,
            PatchKind::Binary(patch) => patch
                .apply(&old)
                .map_err(|_| refusal(&"it is binary; make the patch with `git diff --binary`"))?,
        };
        objects.insert(path, Some(self.object(kind, &new)?));
        Ok(())
    }

    /// Writes a patch for `git apply`. Returns `None` if a changed file is not UTF-8 text, or has a name that needs
    /// quoting.
    pub fn patch_between(&self, old: CommitId, new: CommitId) -> Result<Option<String>> {
        let mut patch = String::new();
        for change in self.changed_files(Some(self.commit(old)?.tree), self.commit(new)?.tree)? {
            let path = change.path();
            let text = |commit, is_there: bool| {
                if is_there { self.text_at(commit, path) } else { Ok(Some(String::new())) }
            };
            let texts = text(old, change.old.is_some())?.zip(text(new, change.new.is_some())?);
            let is_plain = !path.contains(|it: char| it.is_control() || "\"\\".contains(it));
            let Some((before, after)) = texts.filter(|_| is_plain) else { return Ok(None) };
            patch += &format!("diff --git a/{path} b/{path}\n");
            let mode = |kind| if kind == EntryKind::BlobExecutable { "100755" } else { "100644" };
            patch += &match (&change.old, &change.new) {
                (None, Some(new)) => {
                    format!("new file mode {}\n--- /dev/null\n+++ b/{path}\n", mode(new.kind))
                }
                (Some(old), None) => {
                    format!("deleted file mode {}\n--- a/{path}\n+++ /dev/null\n", mode(old.kind))
                }
                _ => format!("--- a/{path}\n+++ b/{path}\n"),
            };
            let hunks = diffy::create_patch(&before, &after);
            let hunks =
                diffy::PatchFormatter::new().suppress_blank_empty(false).fmt_patch(&hunks).to_string();
            patch.extend(hunks.split_inclusive('\n').skip_while(|line| !line.starts_with("@@")));
        }
        Ok(Some(patch))
    }
}
