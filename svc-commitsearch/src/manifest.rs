//! Finds the `inquest.toml` that applies to a commit.

use inquest_commitsearch_engine::{CommitId, Repository};
use inquest_manifest::{FILE_NAME, MAX_BYTES, from_root, join, parse};
use inquest_proto::v1::Manifest;

use crate::Error;

/// The manifest for a commit: `given` if it is set, or else the commit's `inquest.toml`.
///
/// If a subdirectory of the repository was opened, the nearest file in or above that directory is used. Paths in the
/// result are always relative to the repository's root.
pub fn manifest_at(
    repository: &Repository,
    commit: CommitId,
    given: Option<&str>,
) -> Result<Option<Manifest>, Error> {
    let subdirectory = repository.subdirectory();
    let above = subdirectory.rmatch_indices('/').map(|(end, _)| &subdirectory[..end]);
    let mut found = None;
    for directory in [subdirectory].into_iter().chain(above).chain([""]) {
        let path = join(directory, FILE_NAME);
        if let Some(bytes) = repository.read_file(commit, &path, MAX_BYTES as u64)? {
            found = Some((directory, path, bytes));
            break;
        }
    }
    let directory = found.as_ref().map_or(subdirectory, |(directory, ..)| directory);
    let manifest = match (given, &found) {
        (Some(text), _) => parse(text).map_err(Error::GivenManifest)?,
        (None, Some((_, path, bytes))) => parse(&inquest_text::decode(bytes)).map_err(|problem| {
            Error::CommittedManifest { path: path.clone(), commit: commit.short(), problem }
        })?,
        (None, None) => return Ok(None),
    };
    Ok(Some(from_root(manifest, directory)))
}
