//! Matches a report's frames to the repository, and turns the engine's evidence into a ranking.

use std::collections::BTreeSet;

use inquest_localize_engine::{
    Evidence, Formula, Place, Row, Rules, Sources, Stack, StackRanking, Talk, rank_stack, weigh_crash,
};
use inquest_proto::v1::{
    Frame, Investigation, RankedElement, Ranking, StageOutcome, Trace, related_stack::Role,
};
use inquest_stacktrace::PathIndex;
use tonic::Status;

use super::snapshot::Snapshot;
use crate::messages::{Matrix, cut};

/// A frame whose path fits more files than this says nothing about any of them.
const MAX_FILES_FOR_A_FRAME: usize = 3;

/// Ranks the lines that failing tests cover. Without the source they rank with less evidence.
pub(super) fn from_spectra(
    investigation: &Investigation,
    matrix: &Matrix,
    archive: Option<&[u8]>,
) -> (StageOutcome, Ranking) {
    let spectra = &matrix.spectra;
    let suspects = spectra.elements().filter(|&element| spectra.counts(element).failing_covered > 0);
    let files: BTreeSet<&str> = suspects.map(|element| &*matrix.places[element as usize].file).collect();
    let snapshot = archive.and_then(|archive| Snapshot::read(archive, files.iter().copied()).ok());
    let caveat = if snapshot.is_none() { ", without their source" } else { "" };
    let sources = snapshot.unwrap_or_default().sources;

    // A report from a stripped build has no lines, but the reproducer's own crash has.
    let paths = PathIndex::new(&files);
    let reproduced = || {
        let reproducer = investigation.reproduction.as_ref()?.tests.as_ref()?.reproducer.as_ref()?;
        reproducer.result.as_ref()?.crash.as_ref()
    };
    let traces = investigation.trace.iter().chain(reproduced());
    let mut stacks = traces.map(|trace| own_stack(trace, &paths, |_| true));
    let stack = stacks.find(|stack| !stack.frames.is_empty()).unwrap_or_default();

    let evidence = weigh_crash(spectra, Formula::default(), &matrix.places, &stack, &sources);
    let ranking = ranking(matrix, evidence, &sources);
    let outcome = match ranking.elements.first() {
        None => StageOutcome::failed("no lines were ranked: the failing tests cover none"),
        Some(first) => StageOutcome::succeeded(format!(
            "ranked the {} lines that failing tests cover{caveat}; {} leads",
            ranking.elements.len(),
            first.name
        )),
    };
    (outcome, ranking)
}

/// Ranks the lines at and before the report's frames. The matrix holds them as one failing run.
pub(super) fn from_stack(
    investigation: &Investigation,
    archive: &[u8],
) -> Result<(Matrix, StageOutcome, Ranking), Status> {
    let trace = investigation.trace.clone().unwrap_or_default();
    let frames = trace.frames.iter().chain(trace.related.iter().flat_map(|related| &related.frames));
    let Snapshot { paths, sources } = Snapshot::read(archive, frames.map(|frame| &*frame.file))
        .map_err(|error| Status::data_loss(format!("the source snapshot cannot be read: {error}")))?;
    let stack = own_stack(&trace, &paths, |place| sources.text(place).is_some());
    let StackRanking { spectra, places, evidence } = rank_stack(&stack, &sources).ok_or_else(|| {
        Status::not_found("there are no spectra, and no frame of the report names a line of the repository")
    })?;

    let matrix = Matrix { spectra: spectra.into(), places };
    let mut ranking = ranking(&matrix, evidence, &sources);
    for row in &mut ranking.elements {
        // No test ran, so there is nothing to count.
        (row.failing_count, row.indistinguishable_count) = (0, 0);
    }
    let summary =
        format!("ranked {} lines from the stack alone, as there are no spectra", ranking.elements.len());
    Ok((matrix, StageOutcome::partial(summary), ranking))
}

/// The frames that are in the repository. Those of the exceptions that wrap the first one follow its own.
/// In a hang, those of the thread that holds the lock lead.
fn own_stack(trace: &Trace, paths: &PathIndex, exists: impl Fn(&Place) -> bool) -> Stack {
    let places = |frame: &Frame| {
        let place =
            |file: &str| Place { file: file.to_owned(), line: frame.line, function: frame.function.clone() };
        let files = paths.resolve(&frame.into()).candidates().into_iter();
        let places: Vec<Place> = files.map(place).filter(|place| place.line > 0 && exists(place)).collect();
        if places.len() <= MAX_FILES_FOR_A_FRAME { places } else { Vec::new() }
    };
    let related = |role: Role| {
        let stacks = trace.related.iter().filter(move |related| related.role() == role);
        stacks.flat_map(|related| &related.frames).flat_map(places)
    };
    let whole = inquest_stacktrace::Trace::from(trace);
    let blockers: Vec<Frame> = whole.blockers().flat_map(|thread| &thread.frames).map(Frame::from).collect();
    Stack {
        frames: blockers.iter().chain(&trace.frames).flat_map(places).chain(related(Role::Wrapper)).collect(),
        allocated: related(Role::Allocated).collect(),
        freed: related(Role::Freed).collect(),
    }
}

fn ranking(matrix: &Matrix, mut evidence: Vec<Evidence>, sources: &Sources) -> Ranking {
    let scores = evidence.iter().map(|line| line.score).collect();
    let rows =
        Talk::with_scores(matrix.spectra.clone(), Formula::default(), Rules::NONE, scores).top(usize::MAX);
    let line = |row: &Row| RankedElement {
        source: cut(sources.text(&matrix.places[row.element as usize]).unwrap_or_default().trim()),
        reasons: evidence[row.element as usize].reasons.drain(..).map(|reason| cut(&reason)).collect(),
        ..matrix.row(row)
    };
    Ranking { elements: rows.iter().filter(|row| row.counts.failing_covered > 0).map(line).collect() }
}
