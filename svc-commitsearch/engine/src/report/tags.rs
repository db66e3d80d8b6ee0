//! Matches versions to tags and commits.

use std::cmp::Reverse;

use gix::bstr::ByteSlice;

use inquest_stacktrace::is_same_package;

use crate::error::Result;
use crate::{CommitId, Repository};

/// Git never abbreviates a commit id to fewer digits.
const MIN_ID_DIGITS: usize = 7;
/// The words that a tag may have before its version without naming a package.
const RELEASE_WORDS: [&str; 7] = ["", "release", "releases", "rel", "version", "ver", "build"];
const SEPARATORS: [char; 5] = ['-', '_', '/', '@', '.'];

/// The kind of prefix that a tag has before its version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PrefixKind {
    /// The package's name, as in `cart-1.2.3`, `cart@1.2.3` or `cart/v1.2.3`.
    Package,
    /// No package name, as in `v1.2.3` or `release/1.2.3`.
    Plain,
}

/// The tags that match `version` of a package with one of these names, best match first.
pub(super) fn matching<'t>(tags: &'t [String], version: &str, names: &[&str]) -> Vec<(&'t str, PrefixKind)> {
    let mut found = Vec::new();
    for spelling in spellings(version) {
        let with_prefix_kind =
            |tag: &'t String| Some((tag.as_str(), prefix_kind(tag.strip_suffix(&spelling)?, names)?));
        found.extend(tags.iter().filter_map(with_prefix_kind));
    }
    found.sort_by_key(|(_, prefix_kind)| *prefix_kind);
    found
}

/// The ways in which a tag may spell a version, closest to the original first.
fn spellings(version: &str) -> Vec<String> {
    let version = version.strip_prefix('v').unwrap_or(version);
    let mut plain = version.split('+').next().unwrap_or(version);
    let mut all = vec![version.to_owned(), plain.to_owned()];
    // Windows pads every version to four parts.
    while let Some(shorter) = plain.strip_suffix(".0").filter(|shorter| shorter.contains('.')) {
        all.push(shorter.to_owned());
        plain = shorter;
    }
    all.push(version.replace('.', "_"));
    all.dedup();
    all
}

fn prefix_kind(prefix: &str, names: &[&str]) -> Option<PrefixKind> {
    let prefix = prefix.to_ascii_lowercase();
    let without_v = prefix.strip_suffix(['v', 'r']).unwrap_or(&prefix);
    [&prefix[..], without_v].into_iter().find_map(|prefix| {
        let word = prefix.trim_end_matches(SEPARATORS);
        // Maven names the tags of a multi-module project after the parent module.
        let is_word =
            |name: &str| is_same_package(name, word) || is_same_package(&format!("{name}-parent"), word);
        // The tags of a Go module in a subdirectory start with that subdirectory, and an npm tag may omit the scope.
        let names_it =
            |name: &&str| is_word(name) || name.match_indices('/').any(|(at, _)| is_word(&name[at + 1..]));
        match RELEASE_WORDS.contains(&word) {
            true => Some(PrefixKind::Plain),
            false => names.iter().any(names_it).then_some(PrefixKind::Package),
        }
    })
}

impl Repository {
    /// The names of all tags, highest version first.
    pub(super) fn tag_names(&self) -> Result<Vec<String>> {
        let references = self.git.references()?;
        let tags = references.tags()?.flatten();
        let mut names: Vec<String> =
            tags.map(|tag| tag.name().shorten().to_str_lossy().into_owned()).collect();
        names.sort_by_cached_key(|name| {
            let numbers =
                name.split(|it: char| !it.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
            Reverse(numbers.collect::<Vec<u64>>())
        });
        Ok(names)
    }

    /// The commit that a tag points to. Returns `None` for a broken tag, and for a tag of a tree or a file.
    pub(super) fn tag_commit(&self, name: &str) -> Option<CommitId> {
        let mut tag = self.git.find_reference(format!("refs/tags/{name}").as_str()).ok()?;
        Some(CommitId(tag.peel_to_commit().ok()?.id))
    }

    /// The commit whose id is the version or a part of it, as in `1.2-14-g3f2a91c` from `git describe` or Go's
    /// `v0.0.0-20240101000000-3f2a91c0de12`.
    pub(super) fn commit_in_version(&self, version: &str) -> Option<CommitId> {
        version.rsplit(['-', '+', '.']).find_map(|part| {
            let digits = part.strip_prefix('g').unwrap_or(part).to_ascii_lowercase();
            let is_id = digits.len() >= MIN_ID_DIGITS && digits.bytes().all(|it| it.is_ascii_hexdigit());
            is_id
                .then(|| self.resolve(&digits).ok())?
                .filter(|commit| commit.to_string().starts_with(&digits))
        })
    }
}
