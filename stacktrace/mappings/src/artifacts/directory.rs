//! Finds scripts and mappings on disk.

use std::{
    io,
    path::{Path, PathBuf},
};

use inquest_native::{files_below, read_file, start_of};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use symbolic_debuginfo::js::discover_sourcemaps_location;

use super::{Artifacts, Entry};
use crate::{
    MappingError, MappingFormat,
    mapping::START_BYTES,
    url::{Location, PACKAGES_DIRECTORY},
};

/// The characters of a file name that must be escaped in a URL.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'?').add(b'#');

impl Artifacts {
    /// Finds the mappings below a directory, skipping `node_modules`. A script's URL is `url_prefix` followed by its
    /// relative path. If `path` is a single script or map, it is paired with its map or script. Any other file yields
    /// nothing.
    pub fn on_disk(path: &Path, url_prefix: &str) -> io::Result<Self> {
        let (root, paths) = match path.metadata()?.is_dir() {
            true => {
                let mut paths = files_below(path, |directory| !directory.ends_with(PACKAGES_DIRECTORY))?;
                paths.retain(|path| is_script(path) || (may_be_mapping(path) && is_mapping(path)));
                (path, paths)
            }
            false => (path.parent().unwrap_or(path), with_counterpart(path)),
        };
        let entry = |path: &PathBuf| {
            let relative = path.strip_prefix(root).unwrap_or(path).to_string_lossy();
            Entry {
                name: path.display().to_string(),
                url: format!(
                    "{}/{}",
                    url_prefix.strip_suffix('/').unwrap_or(url_prefix),
                    utf8_percent_encode(&relative, ESCAPED)
                ),
                is_script: is_script(path),
                debug_id: None,
                map_reference: None,
            }
        };
        let entries = paths.iter().map(entry).collect();
        let read = move |index: usize| {
            read_file(&paths[index])
                .map(|it| it.to_vec())
                .map_err(|error| MappingError::Unreadable(error.to_string()))
        };
        Ok(Self::new(entries, Box::new(read)))
    }
}

fn with_counterpart(path: &Path) -> Vec<PathBuf> {
    let counterparts = if is_script(path) {
        let reference = read_file(path).ok().and_then(|bytes| {
            let reference = discover_sourcemaps_location(&inquest_text::decode(&bytes))?.to_owned();
            Some(path.with_file_name(&*percent_encoding::percent_decode_str(&reference).decode_utf8_lossy()))
        });
        let mut maps = reference.into_iter().chain([path.with_added_extension("map")]);
        maps.find(|map| is_mapping(map))
    } else if is_mapping(path) {
        Some(path.with_extension("")).filter(|script| is_script(script) && script.is_file())
    } else {
        return Vec::new();
    };
    counterparts.into_iter().chain([path.to_owned()]).collect()
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn is_script(path: &Path) -> bool {
    Location::parse(&utf8_percent_encode(&name_of(path), ESCAPED).to_string()).is_script()
}

/// Whether a file's name suggests a mapping. The content alone is not enough, because many JSON files start like a
/// source map.
fn may_be_mapping(path: &Path) -> bool {
    let name = name_of(path);
    let name = name.trim_end_matches(".gz");
    (name.ends_with(".map") || name.ends_with(".txt")) && !super::is_non_script_map(name)
}

fn is_mapping(path: &Path) -> bool {
    start_of(path, START_BYTES).is_ok_and(|start| MappingFormat::of(&start).is_some())
}
