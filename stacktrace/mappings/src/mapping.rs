//! A source map or a ProGuard mapping, converted for lookups.

use inquest_native::{Cached, SymbolId, catch_panic};
use inquest_text::decode;

use crate::{
    MappingError,
    proguard::{self, Proguard},
    source_map::{self, SourceMap},
};

/// The number of bytes needed to detect a file's format. R8 starts a mapping with several lines of comments.
pub(crate) const START_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MappingFormat {
    SourceMap,
    /// A mapping from ProGuard or R8, which use the same format.
    Proguard,
}

pub struct Mapping(pub(crate) Converted);

pub(crate) enum Converted {
    SourceMap(Box<SourceMap>),
    Proguard(Proguard),
}

impl MappingFormat {
    /// Detects the format from the start of a file.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let start = decode(&bytes[..bytes.len().min(START_BYTES)]);
        if source_map::matches_start(&start) {
            Some(Self::SourceMap)
        } else {
            proguard::matches_start(&start).then_some(Self::Proguard)
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::SourceMap => "sourcemap",
            Self::Proguard => "proguard",
        }
    }

    /// The inverse of [`MappingFormat::name`].
    pub fn from_name(name: &str) -> Option<Self> {
        [Self::SourceMap, Self::Proguard].into_iter().find(|format| format.name() == name)
    }
}

impl Mapping {
    pub fn convert(bytes: &[u8]) -> Result<Self, MappingError> {
        let format = MappingFormat::of(bytes).ok_or(MappingError::NotAMapping)?;
        let convert = || match format {
            MappingFormat::SourceMap => {
                SourceMap::convert(&inquest_text::decode(bytes)).map(Box::new).map(Converted::SourceMap)
            }
            MappingFormat::Proguard => Proguard::convert(bytes).map(Converted::Proguard),
        };
        let overflow = || Err(MappingError::damaged("mapping", "its numbers are out of range"));
        catch_panic(convert).unwrap_or_else(overflow).map(Self)
    }

    pub fn format(&self) -> MappingFormat {
        match self.0 {
            Converted::SourceMap(_) => MappingFormat::SourceMap,
            Converted::Proguard(_) => MappingFormat::Proguard,
        }
    }

    /// Returns the id that a source map declares, or the id that Sentry's tools derive from a ProGuard mapping's
    /// content.
    pub fn debug_id(&self) -> Option<SymbolId> {
        match &self.0 {
            Converted::SourceMap(map) => map.debug_id,
            Converted::Proguard(mapping) => mapping.uuid,
        }
    }
}

impl Cached for Mapping {
    fn size_bytes(&self) -> usize {
        match &self.0 {
            Converted::SourceMap(map) => map.size_bytes,
            Converted::Proguard(mapping) => mapping.size_bytes(),
        }
    }
}
