//! Maps a frame in a built JavaScript file to its location in the sources.

use inquest_manifest::{Tree, split};
use inquest_source::Lexed;
use inquest_stacktrace::{Frame, short_name};
use sourcemap::{DecodedMap, SourceMapRef};

use super::layout::Layout;
use crate::Source;

/// Reads the source map of a built file, from a `.map` file or from an inline map.
pub(super) fn map_of(source: &Source, built: &str) -> Option<DecodedMap> {
    let inline = || -> Option<_> {
        let reference: SourceMapRef =
            sourcemap::locate_sourcemap_reference_slice(source.read(built)?.as_bytes()).ok()??;
        reference.get_embedded_sourcemap().ok()?
    };
    source
        .read(&format!("{built}.map"))
        .and_then(|text| sourcemap::decode_slice(text.as_bytes()).ok())
        .or_else(inline)
}

/// Returns a frame's source file and line. Without a source map, the file is found by the function's name, and the line
/// is unknown.
pub(super) fn origin(
    source: &Source,
    layout: &Layout,
    built: &str,
    map: Option<&DecodedMap>,
    frame: &Frame,
) -> Option<(String, Option<u32>)> {
    let mapped = || {
        let token =
            map?.lookup_token(frame.line?.checked_sub(1)?, frame.column.unwrap_or(1).saturating_sub(1))?;
        let file = layout.resolve(source, split(built).0, &format!("./{}", token.get_source()?));
        Some((file.flatten()?, Some(token.get_src_line() + 1)))
    };
    let named = || {
        let (name, package) = (short_name(&frame.function), layout.as_built(built)?.0);
        let defines = |path: &&str| {
            let text = source.read(path).filter(|text| text.contains(name)).unwrap_or_default();
            Lexed::new(path, text.as_bytes()).functions().iter().any(|function| function.name == name)
        };
        let twin = layout.source_of(source, built);
        let all: Vec<&str> =
            source.below(package).filter(|path| layout.is_production_code(path)).filter(defines).collect();
        let file = all.iter().find(|path| all.len() == 1 || Some(**path) == twin.as_deref())?;
        Some(((*file).to_owned(), None))
    };
    if map.is_some() { mapped() } else { named() }
}
