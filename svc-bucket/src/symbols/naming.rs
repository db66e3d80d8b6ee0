//! Names a report's frames with all that its project has: symbol files first, and then mappings.

use inquest_mappings::Need;
use inquest_native::Analysis;
use inquest_platform::{Result, Txn};
use inquest_proto::{names::ProjectName, v1::SymbolRelease};
use inquest_stacktrace::Trace;

use super::{
    mappings,
    stock::{Source, Stock},
};
use crate::Service;

/// A trace with more frames is not named in the consumer, even if its symbols are at hand.
const MAX_FRAMES_AT_ONCE: usize = 256;

#[derive(Default)]
pub(super) struct Named {
    pub(super) analysis: Analysis,
    /// The mappings that the project does not have.
    pub(super) unmet: Vec<Need>,
}

/// It may read, convert and parse files.
pub(super) fn name(source: &Source, trace: Trace, release: &SymbolRelease) -> Named {
    let analysis = inquest_native::symbolicate(trace, source);
    let needs = mappings::needs(&analysis.trace, release);
    let found = mappings::find(needs, release, |id| source.stock(id), |blob| source.mapping(blob));
    let (found, unmet) = source.or_note_failure(found);
    Named { analysis: Analysis { trace: inquest_mappings::apply(analysis.trace, &found), ..analysis }, unmet }
}

/// As [`name`], but `None` unless all files that it takes are ready in memory.
pub(super) fn name_at_once(
    service: &Service,
    txn: &Txn,
    project: &ProjectName,
    trace: Trace,
    release: &SymbolRelease,
) -> Result<Option<Named>> {
    let mut symbols = Vec::new();
    for id in inquest_native::missing(&trace).iter().filter_map(|missing| missing.id) {
        for blob in Stock::load(txn, project, id)?.native_blobs() {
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
    let (found, unmet) = mappings::find(needs, release, |id| Stock::load(txn, project, id), converted)?;
    let frames = trace.frames.len() + trace.threads.iter().map(|thread| thread.frames.len()).sum::<usize>();
    let is_short = frames <= MAX_FRAMES_AT_ONCE || (symbols.is_empty() && found.is_empty());
    if !(are_converted && is_short && inquest_mappings::is_quick(&trace, &found)) {
        return Ok(None);
    }
    let analysis = inquest_native::symbolicate(trace, &symbols.as_slice());
    let trace = inquest_mappings::apply(analysis.trace, &found);
    Ok(Some(Named { analysis: Analysis { trace, ..analysis }, unmet }))
}
