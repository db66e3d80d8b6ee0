//! Ranks commits using what an investigation has found so far.

use inquest_commitsearch_engine::{Label, SuspiciousLine};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::{self, Investigation, RankedElement, element_label::Judgement};
use inquest_stacktrace::Trace;

use crate::search::{Found, Search};
use crate::{Error, Service};

/// Ranks an investigation's candidate commits. Also returns the lines that were used, most suspicious first.
pub(super) async fn rank_commits(
    service: &Service,
    program: &ProgramName,
    investigation: &Investigation,
) -> Result<(Found, Vec<RankedElement>), Error> {
    let lines = ranked_lines(service, program, investigation).await;
    let search = Search {
        trace: Some(investigation.trace.as_ref().map(Trace::from).unwrap_or_default()),
        lines: voters(&lines, has_failing_tests(investigation))
            .into_iter()
            .chain(clean_lines(investigation))
            .collect(),
        good: investigation.options.as_ref().map(|options| options.good.clone()).unwrap_or_default(),
        bad: investigation.build.as_ref().map(|build| build.version.clone()).unwrap_or_default(),
        ..Search::default()
    };
    Ok((search.run(service, program).await?, lines))
}

/// The full ranking of lines, or only the top lines from the event if the blob cannot be read.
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

fn has_failing_tests(investigation: &Investigation) -> bool {
    let set = investigation.spectra_collection.as_ref().and_then(|part| part.spectra_set.as_ref());
    set.is_some_and(|set| set.failing_count > 0)
}

/// Selects the lines that vote. Without failing tests, the ranked lines come from the stack, whose frames already vote,
/// so only labelled lines are used.
fn voters(lines: &[RankedElement], has_failing_tests: bool) -> Vec<SuspiciousLine> {
    // Only the order of the lines matters. Their scores are used only to detect ties.
    let ties = lines.chunk_by(|a, b| a.score == b.score).zip(1..);
    let ranked = ties.flat_map(|(tie, rank)| tie.iter().map(move |line| (line, 1.0 / f64::from(rank))));
    let voter = |(line, score): (&RankedElement, f64)| {
        let label = (line.judgement() == Judgement::Faulty).then_some(Label::Faulty);
        let voter = SuspiciousLine { file: line.file.clone(), line: line.line, score, label };
        (has_failing_tests && line.failing_count > 0 || label.is_some()).then_some(voter)
    };
    ranked.filter_map(voter).collect()
}

fn clean_lines(investigation: &Investigation) -> impl Iterator<Item = SuspiciousLine> {
    investigation.localization.iter().flat_map(|it| &it.clean_lines).filter_map(|name| {
        let (file, line) = name.rsplit_once(':')?;
        Some(SuspiciousLine {
            file: file.to_owned(),
            line: line.parse().ok()?,
            score: 0.0,
            label: Some(Label::Clean),
        })
    })
}
