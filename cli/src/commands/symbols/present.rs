//! Describes stored symbol files.

use inquest_native::SymbolId;
use inquest_proto::v1::{SymbolFile, SymbolRelease};

/// Returns the id or the release by which reports are matched to the file.
pub(super) fn matched_by(file: &SymbolFile) -> String {
    match &file.release {
        Some(release) => format!("{} {}", version_of(release), release.url).trim_end().to_owned(),
        None => shown_id(&file.build_id, &file.debug_id).to_owned(),
    }
}

/// Formats a release, such as `shop@1.2 (dist 7)`.
pub(super) fn version_of(SymbolRelease { program, version, dist, .. }: &SymbolRelease) -> String {
    let name = if program.is_empty() { version.clone() } else { format!("{program}@{version}") };
    if dist.is_empty() { name } else { format!("{name} (dist {dist})") }
}

/// Returns the id that the toolchain prints: an ELF build id, or else the debug id.
pub(super) fn shown_id<'a>(build_id: &'a str, debug_id: &'a str) -> &'a str {
    if build_id.parse::<SymbolId>() == debug_id.parse() { build_id } else { debug_id }
}

pub(super) fn contents(file: &SymbolFile) -> &'static str {
    match (file.has_debug_info, file.has_unwind_tables) {
        (true, true) => "lines and unwind tables",
        (true, false) => "lines",
        (false, true) => "unwind tables but no lines",
        (false, false) => "names but no lines",
    }
}
