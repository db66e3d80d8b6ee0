//! Small tests on the Unix and Windows paths that appear in frames.

/// The extensions of JVM source files. Their frames have a package instead of a directory.
pub(crate) const JVM_EXTENSIONS: [&str; 4] = [".java", ".kt", ".scala", ".groovy"];

/// Returns the last component of a Unix or Windows path.
pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// Whether a path is a system header. Compilers differ in how they inline the code of such headers.
pub fn is_system_header(path: &str) -> bool {
    path.starts_with("/usr/include/") || path.starts_with("/usr/lib/") || path.contains("/include/c++/")
}

/// Whether a text starts like a path: with a slash, `./`, `..` or a drive letter.
pub(crate) fn is_rooted(path: &str) -> bool {
    path.starts_with(['/', '\\'])
        || matches!(path.as_bytes(), [b'.', b'.' | b'/', ..] | [_, b':', b'\\' | b'/', ..])
}
