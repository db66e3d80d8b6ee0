//! Quotes paths for the shell commands that are suggested to users.

use std::path::Path;

/// Returns a path as one word of a shell command.
pub fn quote(path: &Path) -> String {
    let text = path.to_string_lossy();
    // Quoting fails only for a NUL character, which no real path contains.
    shlex::try_quote(&text).as_deref().unwrap_or(&text).to_owned()
}
