//! Matches a report's frames to the repository, and turns the engine's evidence into a ranking.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use inquest_localize_engine::{
    CauseLine, Formula, Location, Row, Session, Sources, Spectra, Stack, WEIGHTS, crash_evidence, features,
    spectra_of_stack, spectra_with_crash_run, with_cause,
};
use inquest_proto::v1::{
    self, Frame, Investigation, RankedElement, Ranking, StageOutcome, Trace, related_stack::Role,
};
use inquest_stacktrace::PathIndex;
use tonic::Status;

use super::snapshot::Snapshot;
use crate::messages::{ranked_element, truncate};

/// A frame whose path matches more files than this is ignored as too ambiguous.
const MAX_FILES_FOR_A_FRAME: usize = 3;

/// Ranks the lines that failing tests cover. Without the source archive, less evidence is available. The spectra are
/// returned too, because lines of the cause may have been added to them.
pub(super) fn from_spectra(
    investigation: &Investigation,
    spectra: Arc<Spectra>,
    archive: Option<&[u8]>,
) -> (Arc<Spectra>, StageOutcome, Ranking) {
    let cause = cause_of(investigation);
    let suspects = spectra.elements().filter(|&element| spectra.counts(element).failing_covered > 0);
    let locations = suspects
        .map(|element| &spectra.locations()[element as usize])
        .chain(cause.iter().map(|it| &it.location));
    let files: BTreeSet<&str> = locations.map(|location| &*location.file).collect();
    let snapshot = archive.and_then(|archive| Snapshot::read(archive, files.iter().copied()).ok());
    let caveat = if snapshot.is_none() { ", without their source" } else { "" };
    let sources = snapshot.unwrap_or_default().sources;

    // A report from a stripped build has no line numbers, but the reproducer's own crash has them.
    let paths = PathIndex::new(&files);
    let reproduced = || {
        let reproducer = investigation.reproduction.as_ref()?.tests.as_ref()?.reproducer.as_ref()?;
        reproducer.result.as_ref()?.crash.as_ref()
    };
    let traces = investigation.trace.iter().chain(reproduced());
    let mut stacks = traces.map(|trace| own_stack(trace, &paths, |_| true));
    let stack = stacks.find(|stack| !stack.frames.is_empty()).unwrap_or_default();

    let (spectra, ranking) = ranking(spectra, &stack, &cause, &sources, true);
    let outcome = match ranking.elements.first() {
        None => StageOutcome::failed("no lines were ranked: the failing tests cover none"),
        Some(first) => StageOutcome::succeeded(format!(
            "ranked the {} that failing tests cover{caveat}; {} leads",
            lines(ranking.elements.len()),
            first.name
        )),
    };
    (spectra, outcome, ranking)
}

/// Ranks the lines at and before the report's frames, using the build's `uploaded` spectra if there are any. The
/// returned spectra include the report as a failing run.
pub(super) fn from_stack(
    investigation: &Investigation,
    uploaded: Option<&Spectra>,
    archive: &[u8],
) -> Result<(Arc<Spectra>, StageOutcome, Ranking), Status> {
    let trace = investigation.trace.clone().unwrap_or_default();
    let frames = trace.frames.iter().chain(trace.related.iter().flat_map(|related| &related.frames));
    let cause = cause_of(investigation);
    let locations = uploaded.iter().flat_map(|it| it.locations()).chain(cause.iter().map(|it| &it.location));
    let tested: BTreeSet<&str> = locations.map(|location| &*location.file).collect();
    let Snapshot { paths, sources } = Snapshot::read(archive, frames.map(|frame| &*frame.file).chain(tested))
        .map_err(|error| Status::data_loss(format!("the source snapshot cannot be read: {error}")))?;
    let stack = own_stack(&trace, &paths, |location| sources.text(location).is_some());

    let tested = uploaded.and_then(|spectra| {
        spectra_with_crash_run(spectra, &in_repository(spectra, &paths), &stack, &sources)
    });
    if let Some(spectra) = tested {
        let (spectra, ranking) = ranking(spectra.into(), &stack, &cause, &sources, false);
        let summary = format!(
            "ranked {} by the build's {}, with the stack in place of a failing test",
            lines(ranking.elements.len()),
            match spectra.tests().len() - 1 {
                1 => "one test".to_owned(),
                count => format!("{count} tests"),
            }
        );
        return Ok((spectra, StageOutcome::succeeded(summary), ranking));
    }
    let spectra = spectra_of_stack(&stack, &cause, &sources).ok_or_else(|| {
        Status::not_found("no test was generated, and no frame of the report names a line of the repository")
    })?;
    let (spectra, mut ranking) = ranking(spectra.into(), &stack, &cause, &sources, false);
    for row in &mut ranking.elements {
        // No test ran, so there is nothing to count.
        (row.failing_count, row.indistinguishable_count, row.indistinguishable) = (0, 0, Vec::new());
    }
    let why = if uploaded.is_some() {
        "the build's spectra have none of its files"
    } else {
        "there are no spectra"
    };
    let summary = format!("ranked {} from the stack alone, as {why}", lines(ranking.elements.len()));
    Ok((spectra, StageOutcome::partial(summary), ranking))
}

fn lines(count: usize) -> String {
    format!("{count} line{}", if count == 1 { "" } else { "s" })
}

/// Returns each element's location with its path in the repository. An element outside the repository gets line 0.
fn in_repository(spectra: &Spectra, paths: &PathIndex) -> Vec<Location> {
    let mut files = HashMap::new();
    let locations = spectra.locations().iter().map(|location| {
        let file =
            *files.entry(&location.file).or_insert_with(|| paths.resolve_path(&location.file).unique());
        file.map(|file| Location { file: file.to_owned(), ..location.clone() }).unwrap_or_default()
    });
    locations.collect()
}

/// Returns the frames that are in the repository. The frames of wrapping exceptions follow the trace's own frames. In a
/// hang, the frames of the thread that holds the lock come first.
fn own_stack(trace: &Trace, paths: &PathIndex, exists: impl Fn(&Location) -> bool) -> Stack {
    let locations = |frame: &Frame| {
        let location = |file: &str| Location {
            file: file.to_owned(),
            line: frame.line,
            function: frame.function.clone(),
        };
        let files = paths.resolve(&frame.into()).candidates().into_iter();
        let locations: Vec<Location> =
            files.map(location).filter(|location| location.line > 0 && exists(location)).collect();
        if locations.len() <= MAX_FILES_FOR_A_FRAME { locations } else { Vec::new() }
    };
    let related = |role: Role| {
        let stacks = trace.related.iter().filter(move |related| related.role() == role);
        stacks.flat_map(|related| &related.frames).flat_map(locations)
    };
    let whole = inquest_stacktrace::Trace::from(trace);
    let blockers: Vec<Frame> = whole.blockers().flat_map(|thread| &thread.frames).map(Frame::from).collect();
    Stack {
        frames: blockers
            .iter()
            .chain(&trace.frames)
            .flat_map(locations)
            .chain(related(Role::Wrapper))
            .collect(),
        allocated: related(Role::Allocated).collect(),
        freed: related(Role::Freed).collect(),
    }
}

fn cause_of(investigation: &Investigation) -> Vec<CauseLine> {
    let lines = investigation.narrowing().into_iter().flat_map(|narrowing| &narrowing.lines);
    let line = |it: &v1::CauseLine| CauseLine {
        location: Location { file: it.file.clone(), line: it.line, ..Location::default() },
        is_decisive: it.decisive,
        is_beside_removal: it.beside_removal,
    };
    lines.map(line).collect()
}

/// Ranks the lines with the crash's evidence. `is_measured` is true if the failing runs are real tests.
fn ranking(
    spectra: Arc<Spectra>,
    stack: &Stack,
    cause: &[CauseLine],
    sources: &Sources,
    is_measured: bool,
) -> (Arc<Spectra>, Ranking) {
    let spectra = with_cause(&spectra, cause, sources, is_measured).map_or(spectra, Arc::new);
    let evidence = crash_evidence(&spectra, stack, cause, sources);
    // The benchmark fits the weights to these records.
    if !cause.is_empty() && tracing::enabled!(target: "line_features", tracing::Level::TRACE) {
        for (element, own) in features(&spectra, Formula::default()) {
            let log_odds: f64 = own.iter().zip(WEIGHTS).map(|(feature, weight)| feature * weight).sum();
            let (name, features) = (spectra.name(element), evidence[element as usize].features);
            tracing::trace!(target: "line_features", "features [{name:?}, {log_odds:?}, {features:?}]");
        }
    }
    let session = Session::of_crash(spectra.clone(), &evidence);
    let line = |(position, row): (usize, Row)| {
        let line = ranked_element(&session, position, &row);
        RankedElement {
            source: truncate(
                sources.text(&spectra.locations()[row.element as usize]).unwrap_or_default().trim(),
            ),
            reasons: evidence[row.element as usize]
                .reasons
                .iter()
                .chain(&line.reasons)
                .map(|it| truncate(it))
                .collect(),
            ..line
        }
    };
    let suspects = session.top(usize::MAX).into_iter().filter(|row| row.counts.failing_covered > 0);
    let elements = suspects.enumerate().map(line).collect();
    (spectra, Ranking { elements })
}
