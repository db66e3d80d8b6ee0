//! Limits a search to part of a repository.

use gix::bstr::ByteSlice;
use gix::glob::wildmatch;

use crate::error::{Error, Result};

const MAX_PATTERN_BYTES: usize = 1024;

/// A list of directories, files and patterns such as `lib/*.c`. An entry that starts with `!` excludes files. The
/// default filter accepts every file.
#[derive(Clone, Debug, Default)]
pub struct PathFilter {
    included: Vec<String>,
    excluded: Vec<String>,
}

impl PathFilter {
    /// Parses patterns that are relative to the repository's root.
    pub fn new<S: AsRef<str>>(patterns: impl IntoIterator<Item = S>) -> Result<PathFilter> {
        let mut filter = PathFilter::default();
        for pattern in patterns {
            let pattern = pattern.as_ref().trim();
            let (list, path) = match pattern.strip_prefix('!') {
                Some(path) => (&mut filter.excluded, path),
                None => (&mut filter.included, pattern),
            };
            let parts: Vec<&str> =
                path.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect();
            if path.is_empty() || path.len() > MAX_PATTERN_BYTES || parts.contains(&"..") {
                return Err(Error::BadPathFilter(pattern.chars().take(100).collect()));
            }
            list.push(if parts.is_empty() { "*".to_owned() } else { parts.join("/") });
        }
        Ok(filter)
    }

    pub(crate) fn accepts(&self, path: &str) -> bool {
        let any = |patterns: &[String]| patterns.iter().any(|pattern| covers(pattern, path));
        (self.included.is_empty() || any(&self.included)) && !any(&self.excluded)
    }
}

/// Whether the pattern matches the file or one of its parent directories. As in git, `*` also matches `/`.
fn covers(pattern: &str, path: &str) -> bool {
    let directories = path.match_indices('/').map(|(end, _)| &path[..end]);
    directories.chain([path]).any(|part| {
        part == pattern
            || wildmatch(pattern.as_bytes().as_bstr(), part.as_bytes().as_bstr(), wildmatch::Mode::empty())
    })
}
