//! Ranks a crash by spectra of tests that were written without it. Its stack stands in for the failing run.
//!
//! That run is taken to cover its frames, the lines that lead up to them, and what every test covers that
//! comes to the same place. If some of those tests fail, they are taken for the same bug. If none does, the
//! stack leads, and a line counts for more the fewer tests vouch for it.

use std::collections::{HashMap, HashSet};

use super::{
    Place, Sources, Stack, StackRanking, distinct_frames, stack_evidence, stack_places, weigh_crash,
};
use crate::{Formula, Spectra, SpectraBuilder, Test};

/// The share of a score that the passing tests decide.
const TESTS_SHARE: f64 = 0.5;
/// What a line has that nothing but the tests ties to the crash.
const LEAST_SCORE: f64 = 0.02;

/// `places` has the elements' places in the repository. Returns nothing if no frame is in a file of the spectra.
pub fn stand_in(
    spectra: &Spectra,
    places: &[Place],
    stack: &Stack,
    sources: &Sources,
) -> Option<StackRanking> {
    let mut columns: HashMap<(&str, u32), u32> = HashMap::new();
    for (element, place) in (0..).zip(places).filter(|(_, place)| place.line > 0) {
        columns.entry((&place.file, place.line)).or_insert(element);
    }
    let (frames, files) = (distinct_frames(stack), columns.keys().map(|key| key.0).collect::<HashSet<_>>());
    let innermost = frames.iter().find(|frame| files.contains(&*frame.file))?;
    let tests_at =
        |place: &Place| columns.get(&(&place.file, place.line)).map_or(&[][..], |&it| spectra.covering(it));
    let failing: Vec<u32> =
        tests_at(innermost).iter().copied().filter(|&test| spectra.failed(test)).collect();
    let approach = [innermost.clone()].into_iter().chain(sources.lines_leading_to(innermost));
    let nearest = approach.map(|place| tests_at(&place)).find(|tests| !tests.is_empty()).unwrap_or_default();
    let witnesses = if failing.is_empty() { nearest } else { &failing };

    // The run's own lines come first, and the frames first among them.
    let mut run = stack_places(stack, sources);
    let on_stack = run.len();
    let mut seen: HashSet<(String, u32)> = run.iter().map(|place| (place.file.clone(), place.line)).collect();
    let mut fresh = |place: &&Place| place.line > 0 && seen.insert((place.file.clone(), place.line));
    let is_implied =
        |element: &&u32| witnesses.iter().all(|test| spectra.covering(**element).binary_search(test).is_ok());
    let implied =
        witnesses.first().map_or(&[][..], |&test| spectra.covered_by(test)).iter().filter(is_implied);
    run.extend(implied.map(|&element| &places[element as usize]).filter(&mut fresh).cloned());
    let covered = run.len();
    run.extend(places.iter().filter(fresh).cloned());

    let joined = with_run(spectra, places, &run, covered, &failing)?;
    if !failing.is_empty() {
        return Some(StackRanking {
            evidence: weigh_crash(&joined, Formula::default(), stack, sources),
            spectra: joined,
        });
    }
    let mut evidence = stack_evidence(&run[..covered], stack, sources);
    for (element, line) in (0..).zip(&mut evidence) {
        let (counts, place) = (joined.counts(element), &run[element as usize]);
        // A line that the spectra lack may be no statement at all.
        let is_known = (element as usize) < frames.len() || columns.contains_key(&(&place.file, place.line));
        let rarity = if is_known { Formula::Ochiai.score(counts) } else { 0.0 };
        line.score = line.score.max(LEAST_SCORE) * (1.0 - TESTS_SHARE * (1.0 - rarity));
        if element as usize >= on_stack {
            line.reasons.push(format!("every test that comes near {} covers it", innermost.name()));
        } else if is_known && counts.passing_covered == 0 {
            line.reasons.push("no passing test covers it".to_owned());
        }
    }
    evidence.resize(run.len(), Default::default());
    Some(StackRanking { spectra: joined, evidence })
}

/// The passing tests and those of `failing`, over the columns `all`, with a failing run of the first `covered`.
fn with_run(
    spectra: &Spectra,
    places: &[Place],
    all: &[Place],
    covered: usize,
    failing: &[u32],
) -> Option<Spectra> {
    let columns: HashMap<(&str, u32), u32> =
        all.iter().map(|place| (&*place.file, place.line)).zip(0..).collect();
    let column_of: Vec<Option<u32>> =
        places.iter().map(|it| columns.get(&(&it.file, it.line)).copied()).collect();
    let mut builder =
        SpectraBuilder::with_places(all.iter().map(Place::name).collect(), all.to_vec()).ok()?;
    builder.add_test(Test::of_report(), (0..covered as u32).collect()).ok()?;
    for (row, test) in (0..).zip(spectra.tests()).filter(|(row, test)| !test.failed || failing.contains(row))
    {
        let covered = spectra.covered_by(row).iter().filter_map(|&element| column_of[element as usize]);
        builder.add_test(test.clone(), covered.collect()).ok()?;
    }
    builder.finish().ok()
}
