//! A mapping that the caller has found for a trace.

use std::sync::Arc;

use crate::{Mapping, MappingFormat, Need};

/// A mapping, and the need that it satisfies.
pub struct Found {
    pub need: Need,
    pub mapping: Arc<Mapping>,
}

impl Found {
    /// Accepts a mapping that was found by name. Returns `None` for a source map whose debug id belongs to another
    /// build of the script.
    pub fn by_name(need: &Need, mapping: Arc<Mapping>) -> Option<Self> {
        let is_of_other_build = need.format == MappingFormat::SourceMap
            && need.debug_id.zip(mapping.debug_id()).is_some_and(|(wanted, own)| wanted != own);
        (!is_of_other_build).then(|| Self { need: need.clone(), mapping })
    }
}
