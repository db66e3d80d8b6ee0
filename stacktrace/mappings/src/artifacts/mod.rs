//! Pairs the scripts of a build with their source maps, and makes each map self-contained.
//!
//! The files come from a `directory` or from a `zip` file created by sentry-cli. They are read one at a time.

mod directory;
mod zip;

use std::collections::{HashMap, HashSet, VecDeque};

use base64::{Engine, engine::general_purpose::STANDARD};
use inquest_native::SymbolId;
use percent_encoding::percent_decode_str;
use symbolic_debuginfo::js::{discover_debug_id, discover_sourcemaps_location};
pub use zip::ZipFile;

use crate::{
    MappingError, MappingFormat, proguard,
    source_map::{
        header::{Header, json_of, with_script},
        scopes::MAX_PARSED_BYTES,
    },
    url::Location,
};

/// A mapping in the form in which it is stored.
pub struct MappingFile {
    pub format: MappingFormat,
    pub debug_id: Option<SymbolId>,
    /// The script's URL. Empty for a ProGuard mapping.
    pub url: String,
    pub content: Vec<u8>,
}

/// An iterator over the mappings of a build. Each item is a file name, with the mapping or the reason why it is
/// unusable.
pub struct Artifacts {
    entries: Vec<Entry>,
    read: Reader,
    /// The entries still to process. Scripts come first, because they may claim a map.
    waiting: VecDeque<usize>,
    claimed: HashSet<usize>,
    maps_by_name: HashMap<String, Vec<usize>>,
    maps_by_id: HashMap<SymbolId, usize>,
}

/// Reads the entry that has this index.
type Reader = Box<dyn FnMut(usize) -> Result<Vec<u8>, MappingError> + Send>;

struct Entry {
    /// The name to show in messages.
    name: String,
    url: String,
    is_script: bool,
    /// `debug_id` and `map_reference` come from a zip file's manifest, and override the values in the file itself.
    debug_id: Option<SymbolId>,
    map_reference: Option<String>,
}

impl Artifacts {
    /// Uses a single script or source map. Any other file yields nothing.
    pub fn of_file(url: &str, mut content: Vec<u8>) -> Self {
        let location = Location::parse(url);
        let is_script = location.is_script();
        let is_map = MappingFormat::of(&content) == Some(MappingFormat::SourceMap)
            && !is_non_script_map(location.name());
        let entry =
            Entry { name: url.into(), url: url.into(), is_script, debug_id: None, map_reference: None };
        let entries = Vec::from_iter((is_script || is_map).then_some(entry));
        Self::new(entries, Box::new(move |_| Ok(std::mem::take(&mut content))))
    }

    fn new(entries: Vec<Entry>, read: Reader) -> Self {
        let (scripts, maps): (Vec<usize>, Vec<usize>) =
            (0..entries.len()).partition(|index| entries[*index].is_script);
        let (mut maps_by_name, mut maps_by_id) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        for &index in &maps {
            maps_by_name.entry(crate::url::file_name(&entries[index].url)).or_default().push(index);
            maps_by_id.extend(entries[index].debug_id.map(|id| (id, index)));
        }
        let waiting = scripts.into_iter().chain(maps).collect();
        Self { entries, read, waiting, claimed: HashSet::new(), maps_by_name, maps_by_id }
    }

    /// Returns a script's map, with the index of the entry to name in messages. Returns `None` if the script has no
    /// map.
    fn of_script(&mut self, index: usize) -> Option<(usize, Result<MappingFile, MappingError>)> {
        let bytes = match (self.read)(index) {
            Ok(bytes) => bytes,
            Err(error) => return Some((index, Err(error))),
        };
        let (script, entry) = (inquest_text::decode(&bytes), &self.entries[index]);
        let debug_id = entry.debug_id.or_else(|| SymbolId::of_uuid(&discover_debug_id(&script)?.to_string()));
        let reference = entry.map_reference.as_deref().or_else(|| discover_sourcemaps_location(&script));
        let url = entry.url.clone();
        let (named, map) = match reference.and_then(|it| it.strip_prefix("data:")) {
            Some(data) => (index, inline_map(data)),
            None => {
                let map = self.map_of(&url, reference, debug_id)?;
                self.claimed.insert(map);
                (map, (self.read)(map))
            }
        };
        // An inline map is the script's last line, and need not be stored twice.
        let code = script.rfind("//# sourceMappingURL=data:").map_or(&*script, |at| &script[..at]);
        let debug_id = debug_id.or(self.entries[named].debug_id);
        Some((named, map.and_then(|map| source_map(&map, url, debug_id, code))))
    }

    /// Finds a script's map by `sourceMappingURL`, by debug id, or next to the script. A reference to another host,
    /// such as a private one for developers, is matched by its file name.
    fn map_of(&self, url: &str, reference: Option<&str>, debug_id: Option<SymbolId>) -> Option<usize> {
        let script = Location::parse(url);
        let closest = |wanted: &Location| {
            let same_name = self.maps_by_name.get(wanted.name())?.iter();
            let maps = same_name.map(|index| (*index, Location::parse(&self.entries[*index].url)));
            maps.max_by_key(|(_, map)| (map.segments == wanted.segments, map.common_end(wanted)))
        };
        let exactly = |wanted: Location| closest(&wanted).filter(|(_, map)| map.segments == wanted.segments);
        let elsewhere = || closest(&Some(Location::parse(reference?)).filter(|it| it.is_absolute)?);
        let by_reference =
            reference.and_then(|reference| exactly(script.join(reference))).map(|(index, _)| index);
        by_reference.or_else(|| self.maps_by_id.get(&debug_id?).copied()).or_else(|| {
            exactly(Location::parse(&format!("{url}.map"))).or_else(elsewhere).map(|(index, _)| index)
        })
    }

    /// Reads a ProGuard mapping, or a source map that no script claimed. The script is assumed to be next to the map.
    fn of_unpaired_file(&mut self, index: usize) -> Result<MappingFile, MappingError> {
        let (content, entry) = ((self.read)(index)?, &self.entries[index]);
        if MappingFormat::of(&content) == Some(MappingFormat::Proguard) {
            let debug_id = MappingFile::uuid_in_name(&entry.name).or_else(|| proguard::uuid_of(&content));
            return Ok(MappingFile {
                format: MappingFormat::Proguard,
                debug_id,
                url: String::new(),
                content,
            });
        }
        let url = entry.url.trim_end_matches(".gz").trim_end_matches(".map");
        source_map(&content, url.to_owned(), entry.debug_id, "")
    }
}

impl Iterator for Artifacts {
    type Item = (String, Result<MappingFile, MappingError>);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let index = self.waiting.pop_front()?;
            let found = match self.entries[index].is_script {
                true => self.of_script(index),
                false => (!self.claimed.contains(&index)).then(|| (index, self.of_unpaired_file(index))),
            };
            if let Some((index, file)) = found {
                return Some((self.entries[index].name.clone(), file));
            }
        }
    }
}

impl MappingFile {
    /// Returns the UUID in a name such as `UUID.txt`, which is how Sentry's tools name a ProGuard mapping. It overrides
    /// the UUID derived from the content.
    pub fn uuid_in_name(name: &str) -> Option<SymbolId> {
        crate::url::file_name(name).split('.').next().and_then(SymbolId::of_uuid)
    }
}

fn source_map(
    map: &[u8],
    url: String,
    debug_id: Option<SymbolId>,
    script: &str,
) -> Result<MappingFile, MappingError> {
    let text = inquest_text::decode(map);
    let json = json_of(&text);
    let header = Header::read(json)?;
    let keeps_script = (1..=MAX_PARSED_BYTES).contains(&script.len()) && header.needs_script();
    Ok(MappingFile {
        format: MappingFormat::SourceMap,
        debug_id: debug_id.or(header.debug_id()),
        url,
        content: if keeps_script { with_script(json, script) } else { json.to_owned() }.into_bytes(),
    })
}

/// Whether a file is the map of a style sheet or of type declarations, which no stack trace needs.
fn is_non_script_map(name: &str) -> bool {
    [".css.map", ".d.ts.map", ".d.mts.map", ".d.cts.map"].iter().any(|ending| name.ends_with(ending))
}

/// Decodes an inline map. `data` is the part of its URL after `data:`.
fn inline_map(data: &str) -> Result<Vec<u8>, MappingError> {
    let (media_type, content) = data.split_once(',').unwrap_or_default();
    let content: Vec<u8> = percent_decode_str(content).collect();
    match media_type.ends_with(";base64") {
        true => STANDARD.decode(content).map_err(|error| MappingError::damaged("inline source map", error)),
        false => Ok(content),
    }
}
