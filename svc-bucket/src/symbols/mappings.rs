//! Finds the source maps and ProGuard mappings that a trace needs.
//!
//! A mapping is stored under its debug id, or under an id that is derived from its release. The files under a release's
//! id are distinguished by their program, `dist` and URL.

use std::sync::Arc;

use inquest_mappings::{Found, Mapping, MappingFormat, Need, release_id, url};
use inquest_native::SymbolId;
use inquest_platform::Result;
use inquest_proto::v1::{Blob, Report, SymbolFile, SymbolRelease};
use inquest_stacktrace::Trace;

use super::catalog::SymbolFiles;

/// The release that a report names, with an empty URL.
pub(super) fn release_of(report: &Report) -> SymbolRelease {
    SymbolRelease {
        program: report.program.clone(),
        version: report.version.clone(),
        dist: report.attributes.get("dist").cloned().unwrap_or_default(),
        url: String::new(),
    }
}

/// The mappings that a trace needs, leaving out those that no upload could be matched to.
pub(super) fn needs(trace: &Trace, release: &SymbolRelease) -> Vec<Need> {
    let mut needs = inquest_mappings::needs(trace);
    needs.retain(|need| ids(need, release).next().is_some());
    needs
}

/// The ids under which a mapping for this need may be stored, best first.
pub(super) fn ids(need: &Need, release: &SymbolRelease) -> impl Iterator<Item = SymbolId> + use<> {
    let by_release = (!release.version.is_empty()).then(|| release_id(&release.version, &need.script));
    need.debug_id.into_iter().chain(by_release)
}

/// The files that could meet a need, best first.
pub(super) fn files(
    need: &Need,
    release: &SymbolRelease,
    mut files_of: impl FnMut(SymbolId) -> Result<SymbolFiles>,
) -> Result<Vec<SymbolFile>> {
    let fit = |file: &SymbolFile| {
        let Some(own) = &file.release else { return Some(Default::default()) };
        let allows = |own: &String, wanted: &String| own.is_empty() || own == wanted;
        let path = match need.format {
            MappingFormat::SourceMap => url::fit(&need.script, &own.url)?,
            MappingFormat::Proguard => 0,
        };
        (allows(&own.program, &release.program) && allows(&own.dist, &release.dist)).then_some((
            path,
            !own.dist.is_empty(),
            !own.program.is_empty(),
        ))
    };
    let mut best = Vec::new();
    for id in ids(need, release) {
        let files = files_of(id)?.files.into_iter().filter(|file| file.format == need.format.name());
        best.extend(
            files.filter_map(|file| Some((fit(&file)?, file))).max_by_key(|(fit, _)| *fit).map(|it| it.1),
        );
    }
    Ok(best)
}

/// Returns the mappings that were found, and the needs that are unmet. `open` returns `None` for a file that is not
/// available.
pub(super) fn find(
    needs: Vec<Need>,
    release: &SymbolRelease,
    mut files_of: impl FnMut(SymbolId) -> Result<SymbolFiles>,
    mut open: impl FnMut(&Blob) -> Result<Option<Arc<Mapping>>>,
) -> Result<(Vec<Found>, Vec<Need>)> {
    let (mut found, mut unmet) = (Vec::new(), Vec::new());
    'needs: for need in needs {
        for file in files(&need, release, &mut files_of)? {
            let Some(mapping) = open(&file.blob.unwrap_or_default())? else { continue };
            let met = match file.release {
                Some(_) => Found::by_name(&need, mapping),
                None => Some(Found { need: need.clone(), mapping }),
            };
            if let Some(met) = met {
                found.push(met);
                continue 'needs;
            }
        }
        unmet.push(need);
    }
    Ok((found, unmet))
}
