//! Small tests on the Unix and Windows paths that appear in frames.

/// Extensions of sources whose frames give a package in place of a directory.
pub(crate) const JVM_EXTENSIONS: [&str; 4] = [".java", ".kt", ".scala", ".groovy"];

/// The last component of a Unix or Windows path.
pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// Whether code comes from the system's headers, which compilers inline into a program in different ways.
pub fn is_system_header(path: &str) -> bool {
    path.starts_with("/usr/include/") || path.starts_with("/usr/lib/") || path.contains("/include/c++/")
}

pub(crate) fn is_rooted(path: &str) -> bool {
    path.starts_with(['/', '\\'])
        || matches!(path.as_bytes(), [b'.', b'.' | b'/', ..] | [_, b':', b'\\' | b'/', ..])
}
