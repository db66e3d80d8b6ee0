//! Tells the operating system's directories from others.

use std::env;
use std::path::Path;

/// The `PATH` entries that every build has.
pub(crate) const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// The directories that every sandbox can read.
const SYSTEM_DIRECTORIES: [&str; 5] = ["/usr", "/bin", "/sbin", "/lib", "/lib64"];

pub(crate) fn is_system(path: &Path) -> bool {
    SYSTEM_DIRECTORIES.iter().any(|directory| path.starts_with(directory))
}

pub(crate) fn is_on_system_path(directory: &Path) -> bool {
    env::split_paths(SYSTEM_PATH).any(|listed| listed == directory)
}

/// The installation prefix of a program: the parent of its `bin` directory.
pub(crate) fn prefix_of(program: &Path) -> Option<&Path> {
    program.parent().filter(|directory| directory.ends_with("bin"))?.parent()
}
