//! Writes and reads the comment that names the directory where a generated test belongs.

use inquest_manifest::is_inside;

const COMMENT: &str = "// This file belongs in the directory ";

/// Whether a path is safe to put in a comment.
pub(crate) fn is_plain(path: &str) -> bool {
    regex!(r"^[\w./ +@-]+$").is_match(path)
}

/// Returns the comment followed by an empty line. A test at the repository's root needs no comment.
pub(crate) fn placement_comment(directory: &str) -> String {
    if is_plain(directory) { format!("{COMMENT}{directory}.\n\n") } else { String::new() }
}

/// The directory that a test's first line names.
pub(crate) fn directory_of(test: &str) -> &str {
    let named = test.lines().next().and_then(|line| line.strip_prefix(COMMENT)?.strip_suffix('.'));
    named.filter(|directory| is_inside(directory)).unwrap_or_default()
}
