//! Recognizes the operating system's libraries by their paths.

const SYSTEM_DIRECTORIES: [&str; 4] = ["/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"];
const APPLE_SYSTEM_DIRECTORIES: [&str; 2] = ["/System/", "/Library/Developer/CoreSimulator/"];

pub(crate) fn is_system_library(path: &str) -> bool {
    let is_below = |directories: &[&str]| directories.iter().any(|directory| path.starts_with(directory));
    let is_library = path.ends_with(".so") || path.contains(".so.") || path.ends_with(".dylib");
    (is_library && (path.starts_with("linux-") || is_below(&SYSTEM_DIRECTORIES)))
        || is_below(&APPLE_SYSTEM_DIRECTORIES)
        || path == "/usr/lib/dyld"
}
