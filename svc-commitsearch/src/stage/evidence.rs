//! Turns what an investigation has found so far into a ranking of commits.

use inquest_commitsearch_engine::{PathFilter, Query, Range, Ranking, SuspiciousLine};
use inquest_proto::names::{ProgramName, Programs};
use inquest_proto::v1::{self, Investigation, RankedElement};
use inquest_stacktrace::Trace;

use crate::{Error, Service, catalog, lineage};

/// An investigation's candidates, and what they were ranked by.
pub(super) struct Case {
    /// The repository's path.
    pub(super) repository: String,
    pub(super) range: Range,
    pub(super) ranking: Ranking,
    /// Most suspicious first.
    pub(super) lines: Vec<RankedElement>,
}

/// Ranks the commits after `good`, which is empty for the default.
pub(super) async fn weigh(
    service: &Service,
    program: &ProgramName,
    investigation: &Investigation,
    good: &str,
) -> Result<Case, Error> {
    let path = catalog::program(&service.store, program)?.repository;
    let builds = catalog::builds(&service.store, &Programs::One(program.clone()))?;
    let lines = ranked_lines(service, program, investigation).await;
    let build = investigation.build.clone().unwrap_or_default();
    let trace = investigation.trace.as_ref().map(Trace::from).unwrap_or_default();
    let (good, repository_path) = (good.to_owned(), path.clone());
    let work = service.repositories.read(&path, move |repository| {
        let range = lineage::candidates(repository, &builds, &good, &build.commit)?;
        let filter = PathFilter::new(build.manifest.unwrap_or_default().paths)?;
        let query = Query { symptom: "", trace: Some(&trace), lines: &voters(&lines), filter: &filter };
        let ranking = repository.rank(&range, &query)?;
        Ok(Case { repository: repository_path, range, ranking, lines })
    });
    work.await
}

/// The whole ranking of lines, or its start if the blob cannot be had.
async fn ranked_lines(
    service: &Service,
    program: &ProgramName,
    investigation: &Investigation,
) -> Vec<RankedElement> {
    let localization = investigation.localization.clone().unwrap_or_default();
    if let Some(blob) = &localization.ranking {
        match service.platform.blobs().get_message::<v1::Ranking>(program.project(), blob).await {
            Ok(ranking) => return ranking.elements,
            Err(error) => tracing::warn!(%error, "only the first lines of the ranking are used"),
        }
    }
    localization.lines
}

/// Lines that were read off the stack do not vote, since the frames vote already.
fn voters(lines: &[RankedElement]) -> Vec<SuspiciousLine> {
    // Labels reorder lines without changing their scores, so the order counts and a score only marks ties.
    let ties = lines.chunk_by(|a, b| a.score == b.score).zip(1..);
    let ranked = ties.flat_map(|(tie, place)| tie.iter().map(move |line| (line, 1.0 / f64::from(place))));
    ranked
        .filter(|(line, _)| line.failing_count > 0)
        .map(|(line, score)| SuspiciousLine { file: line.file.clone(), line: line.line, score })
        .collect()
}
