//! Symbolicates a trace with the project's symbol files, and then with its mappings.

use inquest_mappings::Need;
use inquest_native::Analysis;
use inquest_platform::{Result, Txn};
use inquest_proto::{names::ProjectName, v1::SymbolRelease};
use inquest_stacktrace::Trace;

use super::{
    catalog::{SymbolFiles, SymbolLoader},
    mappings,
};
use crate::Service;

/// A trace with more frames is handed to a task, even if its symbols are cached.
const MAX_INLINE_FRAMES: usize = 256;

#[derive(Default)]
pub(super) struct Symbolicated {
    pub(super) analysis: Analysis,
    /// The mappings that the project does not have.
    pub(super) unmet: Vec<Need>,
}

/// Symbolicates a trace. This may be slow, because it may read, convert and parse files.
pub(super) fn symbolicate(loader: &SymbolLoader, trace: Trace, release: &SymbolRelease) -> Symbolicated {
    let analysis = inquest_native::symbolicate(trace, loader);
    let needs = mappings::needs(&analysis.trace, release);
    let found = mappings::find(needs, release, |id| loader.files_of(id), |blob| loader.mapping(blob));
    let (found, unmet) = loader.or_record_failure(found);
    Symbolicated {
        analysis: Analysis { trace: inquest_mappings::apply(analysis.trace, &found), ..analysis },
        unmet,
    }
}

/// Like [`symbolicate`], but returns `None` unless that is quick and all the needed files are cached.
pub(super) fn symbolicate_from_cache(
    service: &Service,
    txn: &Txn,
    project: &ProjectName,
    trace: Trace,
    release: &SymbolRelease,
) -> Result<Option<Symbolicated>> {
    let mut symbols = Vec::new();
    for id in inquest_native::missing(&trace).iter().filter_map(|missing| missing.id) {
        for blob in SymbolFiles::load(txn, project, id)?.native_blobs() {
            let Some(converted) = service.symbols.native.get(&blob.name) else { return Ok(None) };
            symbols.push(converted);
        }
    }
    let mut are_converted = true;
    let converted = |blob: &inquest_proto::v1::Blob| {
        let mapping = service.symbols.mappings.get(&blob.name);
        are_converted &= mapping.is_some();
        Ok(mapping)
    };
    let needs = mappings::needs(&trace, release);
    let (found, unmet) = mappings::find(needs, release, |id| SymbolFiles::load(txn, project, id), converted)?;
    let frames = trace.frames.len() + trace.threads.iter().map(|thread| thread.frames.len()).sum::<usize>();
    let is_short = frames <= MAX_INLINE_FRAMES || (symbols.is_empty() && found.is_empty());
    if !(are_converted && is_short && inquest_mappings::is_quick(&trace, &found)) {
        return Ok(None);
    }
    let analysis = inquest_native::symbolicate(trace, &symbols.as_slice());
    let trace = inquest_mappings::apply(analysis.trace, &found);
    Ok(Some(Symbolicated { analysis: Analysis { trace, ..analysis }, unmet }))
}
