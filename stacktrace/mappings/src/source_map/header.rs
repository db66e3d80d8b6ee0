//! Reads a source map's metadata without decoding its positions.

use std::borrow::Cow;

use inquest_native::SymbolId;
use inquest_source::Language;
use serde::Deserialize;

use super::scopes::MAX_PARSED_BYTES;
use crate::{MAX_SEGMENTS, MAX_SOURCE_MAP_BYTES, MappingError, url::Location};

/// An optional prefix that prevents a browser from running the file as a script.
const XSSI_PREFIX: &str = ")]}";
const KEYS: [&str; 6] =
    ["\"version\"", "\"mappings\"", "\"sources\"", "\"sections\"", "\"names\"", "\"file\""];
/// The extensions of sources that have no functions.
const DATA_EXTENSIONS: [&str; 5] = ["json", "css", "scss", "svg", "png"];

#[derive(Deserialize)]
pub(crate) struct Header<'t> {
    #[serde(borrow)]
    mappings: Option<Cow<'t, str>>,
    sources: Option<Vec<Option<String>>>,
    #[serde(rename = "sourcesContent")]
    contents: Option<Vec<Option<Length>>>,
    #[serde(borrow)]
    sections: Option<Vec<Section<'t>>>,
    #[serde(rename = "debugId")]
    debug_id: Option<String>,
    #[serde(rename = "debug_id")]
    older_debug_id: Option<String>,
    /// The generated script, which [`with_script`] has added.
    #[serde(rename = "x_inquest_script")]
    pub(crate) script: Option<String>,
}

#[derive(Deserialize)]
struct Section<'t> {
    #[serde(borrow)]
    map: Option<Header<'t>>,
}

/// The length of a JSON string. The string itself is discarded.
#[derive(Deserialize)]
#[serde(from = "String")]
struct Length(usize);

impl From<String> for Length {
    fn from(text: String) -> Self {
        Self(text.len())
    }
}

/// Whether a text starts like a source map.
pub(crate) fn matches_start(text: &str) -> bool {
    let json = json_of(text);
    json.starts_with('{') && KEYS.iter().chain(&["\"sourcesContent\""]).any(|key| json.contains(key))
}

pub(crate) fn json_of(text: &str) -> &str {
    let text = text.trim();
    text.strip_prefix(XSSI_PREFIX).map_or(text, |rest| rest.trim_start_matches(['\'', ',']).trim_start())
}

/// Embeds the generated script in its map, as the last key. `json` must have been accepted by [`Header::read`].
pub(crate) fn with_script(json: &str, script: &str) -> String {
    let script = serde_json::Value::from(script);
    format!("{},\"x_inquest_script\":{script}}}", json.strip_suffix('}').unwrap_or(json))
}

impl<'t> Header<'t> {
    pub(crate) fn read(json: &'t str) -> Result<Self, MappingError> {
        MappingError::check_size("the source map", json.len() as u64, MAX_SOURCE_MAP_BYTES as u64)?;
        let header: Self =
            serde_json::from_str(json).map_err(|error| MappingError::damaged("source map", error))?;
        if header.mappings.is_none() && header.sections.is_none() {
            return Err(MappingError::NotAMapping);
        }
        match header.segments() {
            ..=MAX_SEGMENTS => Ok(header),
            _ => {
                Err(MappingError::PastLimit(format!("the source map has more than {MAX_SEGMENTS} segments")))
            }
        }
    }

    pub(crate) fn debug_id(&self) -> Option<SymbolId> {
        SymbolId::of_uuid(self.older_debug_id.as_ref().or(self.debug_id.as_ref())?)
    }

    /// Whether the functions of some source can be found only in the generated script.
    pub(crate) fn needs_script(&self) -> bool {
        let is_parsable = |position: usize, source: &Location| {
            let content = self.contents.as_ref().and_then(|all| all.get(position)?.as_ref());
            content.is_some_and(|length| length.0 <= MAX_PARSED_BYTES) && language_of(source).is_some()
        };
        let sources =
            self.sources.iter().flatten().map(|it| Location::parse(it.as_deref().unwrap_or_default()));
        let mut code = sources.enumerate().filter(|(_, source)| !source.has_extension(&DATA_EXTENSIONS));
        self.script.is_none()
            && (code.any(|(position, source)| !is_parsable(position, &source))
                || self.parts().any(Self::needs_script))
    }

    pub(crate) fn segments(&self) -> usize {
        let own =
            self.mappings.as_deref().unwrap_or_default().bytes().filter(|byte| matches!(byte, b',' | b';'));
        own.count() + self.parts().map(Self::segments).sum::<usize>()
    }

    /// Returns the maps of an index map's sections. Recursing into them is safe because the JSON parser limits the
    /// depth.
    fn parts(&self) -> impl Iterator<Item = &Header<'t>> {
        self.sections.iter().flatten().filter_map(|section| section.map.as_ref())
    }
}

/// Returns a source's language, or `None` if `scopes` cannot parse it, as with Vue or CoffeeScript.
pub(crate) fn language_of(source: &Location) -> Option<Language> {
    let language = Language::of(source.name(), b"");
    language.filter(|it| matches!(it, Language::JavaScript | Language::TypeScript | Language::Tsx))
}
