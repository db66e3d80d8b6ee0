//! Determines which mappings could improve a trace.

use std::{collections::HashMap, fmt, iter};

use inquest_native::SymbolId;
use inquest_stacktrace::{Format, Frame, Module, Trace};
use uuid::Uuid;

use crate::{
    MappingFormat, proguard,
    url::{self, Location},
};

/// The path of the module that carries the UUID of an event's ProGuard mapping.
pub const PROGUARD_MODULE: &str = "proguard";
/// A frame beyond this column is assumed to be in minified code.
const MINIFIED_COLUMN: u32 = 200;
/// The maximum number of mappings requested for a trace. The innermost frames have priority.
const MAX_NEEDS: usize = 64;

/// A mapping that a trace may need.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Need {
    pub format: MappingFormat,
    /// The mapping's debug id, if the report has one.
    pub debug_id: Option<SymbolId>,
    /// The script's URL or path, as written in its frames. Empty for a ProGuard mapping.
    pub script: String,
    /// Whether the trace is clearly minified or obfuscated. If not, it may already be correct without a mapping.
    pub is_evident: bool,
}

/// Returns the id under which a release's mapping is stored. It is derived from the version and the script's file name,
/// so several files may share it. `script` is empty for a ProGuard mapping.
pub fn release_id(version: &str, script: &str) -> SymbolId {
    let name = format!("{version}\n{}", url::file_name(script));
    let uuid = Uuid::new_v5(&Uuid::NAMESPACE_URL, name.as_bytes());
    SymbolId::of_uuid(&uuid.to_string()).expect("a UUID of version 5 is not nil")
}

/// Lists the mappings that a trace may need.
pub fn needs(trace: &Trace) -> Vec<Need> {
    let mut needs = match trace.format {
        Format::Node => source_maps(trace),
        Format::Java => proguard_mappings(trace),
        _ => Vec::new(),
    };
    needs.truncate(MAX_NEEDS);
    needs
}

fn source_maps(trace: &Trace) -> Vec<Need> {
    let ids: HashMap<&str, _> = trace.modules.iter().map(|it| (it.path.as_str(), debug_id(it))).collect();
    let (mut scripts, mut is_minified) = (Vec::new(), HashMap::new());
    for frame in frames(trace).filter(|frame| frame.line.is_some()) {
        let Some(column) = frame.column else { continue };
        *is_minified.entry(frame.file.as_str()).or_insert_with(|| {
            scripts.push(frame.file.as_str());
            false
        }) |= column > MINIFIED_COLUMN;
    }
    let need = |script: &str| {
        let (debug_id, location) = (ids.get(script).copied().flatten(), Location::parse(script));
        let is_evident =
            debug_id.is_some() || is_minified[script] || location.is_on_web() || location.is_bundle();
        // A mapped frame has a relative path, so it is never mistaken for a script again.
        let is_own_script = location.is_script()
            && (location.is_absolute || is_evident)
            && (location.is_on_web() || !location.is_in_package());
        (debug_id.is_some() || is_own_script).then(|| Need {
            format: MappingFormat::SourceMap,
            debug_id,
            script: script.to_owned(),
            is_evident,
        })
    };
    scripts.into_iter().filter_map(need).collect()
}

fn proguard_mappings(trace: &Trace) -> Vec<Need> {
    let need = |debug_id, is_evident| Need {
        format: MappingFormat::Proguard,
        debug_id,
        script: String::new(),
        is_evident,
    };
    let named = trace.modules.iter().filter(|module| module.path == PROGUARD_MODULE).filter_map(debug_id);
    let named: Vec<Need> = named.map(|id| need(Some(id), true)).collect();
    match named.is_empty() && frames(trace).next().is_some() {
        true => vec![need(None, frames(trace).any(proguard::looks_obfuscated))],
        false => named,
    }
}

pub(crate) fn debug_id(module: &Module) -> Option<SymbolId> {
    SymbolId::of_uuid(&module.debug_id)
}

/// Returns all frames of a trace, starting with its own stack.
pub(crate) fn frames(trace: &Trace) -> impl Iterator<Item = &Frame> {
    let related = trace.related.iter().map(|stack| &stack.frames);
    iter::once(&trace.frames).chain(related).chain(trace.threads.iter().map(|it| &it.frames)).flatten()
}

impl Need {
    /// Returns the script, or [`PROGUARD_MODULE`] for a ProGuard mapping.
    pub fn module(&self) -> &str {
        if self.script.is_empty() { PROGUARD_MODULE } else { &self.script }
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.format {
            MappingFormat::SourceMap => write!(f, "source map for {}", url::file_name(&self.script))?,
            MappingFormat::Proguard => f.write_str("ProGuard mapping")?,
        }
        self.debug_id.map_or(Ok(()), |id| write!(f, " (debug id {id})"))
    }
}
