//! Reads JavaScript source maps.
//!
//! A map provides a frame's file and line, but not its function. `scopes` finds the function by parsing the original
//! source in the map. If that is not possible, it parses the generated script, which `header` embeds in the map.

pub(crate) mod header;
pub(crate) mod scopes;
mod unminify;

use std::{collections::HashSet, sync::OnceLock};

pub(crate) use header::matches_start;
use header::{Header, json_of, language_of};
use inquest_native::SymbolId;
use inquest_source::Language;
use inquest_stacktrace::Frame;
use scopes::{Position, Scopes};
use sourcemap::{DecodedMap, RawToken, SourceMapHermes, Token};
pub(crate) use unminify::Unminifier;

use crate::{MappingError, url::Location};

pub(crate) struct SourceMap {
    pub(crate) debug_id: Option<SymbolId>,
    pub(crate) size_bytes: usize,
    decoded: Decoded,
    /// The sources that the bundler has marked as third-party code.
    ignored: HashSet<u32>,
    /// The functions of each source. A source is parsed when a frame first refers to it.
    scopes: Vec<OnceLock<Option<Scopes>>>,
    script: Option<String>,
    script_scopes: OnceLock<Option<Scopes>>,
}

enum Decoded {
    Plain(sourcemap::SourceMap),
    /// React Native's maps list the functions themselves.
    Hermes(SourceMapHermes),
}

impl SourceMap {
    pub(crate) fn convert(text: &str) -> Result<Self, MappingError> {
        let json = json_of(text);
        let header = Header::read(json)?;
        let damaged = |error| MappingError::damaged("source map", error);
        let decoded = match sourcemap::decode_slice(json.as_bytes()).map_err(damaged)? {
            DecodedMap::Regular(map) => Decoded::Plain(map),
            DecodedMap::Index(index) => Decoded::Plain(index.flatten().map_err(damaged)?),
            DecodedMap::Hermes(map) => Decoded::Hermes(map),
        };
        let map = decoded.map();
        Ok(Self {
            debug_id: header.debug_id(),
            // The parsed functions and the line index take at most as much memory as the sources.
            size_bytes: 2 * json.len() + header.segments() * size_of::<RawToken>(),
            ignored: map.ignore_list().copied().collect(),
            scopes: (0..map.get_source_count()).map(|_| OnceLock::new()).collect(),
            script: header.script,
            script_scopes: OnceLock::new(),
            decoded,
        })
    }

    /// Whether the frame's function can be named without parsing any source.
    pub(crate) fn is_ready_for(&self, frame: &Frame) -> bool {
        let token = position_of(frame).and_then(|position| self.token(position));
        let Some(token) = token.filter(|_| matches!(self.decoded, Decoded::Plain(_))) else { return true };
        match self.scopes.get(token.get_src_id() as usize).and_then(OnceLock::get) {
            Some(None) => self.script_scopes.get().is_some(),
            parsed => parsed.is_some(),
        }
    }

    /// Returns the token at a position of the script, or `None` in code that the bundler added.
    fn token(&self, (line, column): Position) -> Option<Token<'_>> {
        let token = self.decoded.map().lookup_token(line, column);
        token.filter(|token| token.get_dst_line() == line && token.has_source())
    }

    /// Returns the original name of the identifier that starts at a position of the script.
    fn name_at(&self, position: Position) -> Option<&str> {
        self.token(position)
            .filter(|token| token.get_dst() == position)?
            .get_name()
            .filter(|it| !it.is_empty())
    }

    /// Names the function that contains a position of the script. `token` is the token at that position. The name is
    /// empty for an anonymous function or top-level code, and `None` if there is no text to parse.
    fn function(&self, position: Position, token: Token) -> Option<String> {
        if let Decoded::Hermes(map) = &self.decoded {
            let name = map.get_scope_for_token(token)?;
            return Some(if name.starts_with('<') { "" } else { name }.to_owned());
        }
        let in_source = self.scopes.get(token.get_src_id() as usize)?.get_or_init(|| {
            let language = language_of(&Location::parse(token.get_source()?))?;
            let content = self.decoded.map().get_source_contents(token.get_src_id())?;
            Scopes::of(language, content)
        });
        let name = match in_source {
            Some(scopes) => scopes.at(token.get_src()).map(|scope| scope.name(|_| None)),
            None => {
                let scopes = self
                    .script_scopes
                    .get_or_init(|| Scopes::of(Language::JavaScript, self.script.as_ref()?));
                scopes.as_ref()?.at(position).map(|scope| scope.name(|at| self.name_at(at)))
            }
        };
        Some(name.unwrap_or_default())
    }
}

impl Decoded {
    fn map(&self) -> &sourcemap::SourceMap {
        match self {
            Self::Plain(map) => map,
            Self::Hermes(map) => map,
        }
    }
}

/// Returns a frame's zero-based position. Runtimes count lines and columns from 1.
fn position_of(frame: &Frame) -> Option<Position> {
    Some((frame.line?.checked_sub(1)?, frame.column?.saturating_sub(1)))
}
