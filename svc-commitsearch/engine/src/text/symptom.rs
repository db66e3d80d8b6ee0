//! The terms that a search looks for.

use std::collections::{BTreeSet, HashMap};

use inquest_stacktrace::{Trace, file_name};

use super::tokens::{Shape, Term, for_each_term};

/// Only the first terms of a long symptom are searched for.
const MAX_TERMS: usize = 4_000;
/// How many frames lend their words to the search.
const MAX_FRAMES: usize = 30;
/// How many terms of a symptom are remembered for later searches.
const MAX_STORED_TERMS: usize = 200;
/// How many frames are looked for in a text, to tell where its trace is.
const MAX_MARKS: usize = 100;
/// A trace has so many lines of heading, and of ending, that name nothing of it.
const MARGIN_LINES: usize = 1;
const PREFILTER_SLOTS: usize = 1 << 16;

pub(crate) struct Symptom {
    pub(crate) terms: Vec<SymptomTerm>,
    positions: HashMap<Term, usize>,
    /// Rules out most other terms more quickly than `positions` does.
    prefilter: Vec<bool>,
}

pub(crate) struct SymptomTerm {
    pub(crate) shape: Shape,
    /// As the symptom first spells it.
    pub(crate) text: String,
    pub(crate) count: u32,
    /// How far into the symptom that is.
    pub(crate) offset: usize,
}

/// The terms of an earlier alert or report. They stay valid from one release to the next.
#[derive(Clone, Debug, Default)]
pub struct PastSymptom(pub Vec<u64>);

impl PastSymptom {
    pub fn new(text: &str, trace: Option<&Trace>) -> PastSymptom {
        let mut terms = Vec::new();
        for_each_term(&words(text, trace), |term, _, _| {
            if terms.len() < MAX_STORED_TERMS && !terms.contains(&term) {
                terms.push(term);
            }
        });
        PastSymptom(terms)
    }
}

impl Symptom {
    pub(crate) fn new(text: &str, trace: Option<&Trace>) -> Symptom {
        let mut symptom =
            Symptom { terms: Vec::new(), positions: HashMap::new(), prefilter: vec![false; PREFILTER_SLOTS] };
        let all = words(text, trace);
        for_each_term(&all, |term, shape, text| match symptom.position(term) {
            Some(position) => symptom.terms[position].count += 1,
            None if symptom.terms.len() < MAX_TERMS => {
                symptom.prefilter[term as usize % PREFILTER_SLOTS] = true;
                symptom.positions.insert(term, symptom.terms.len());
                symptom.terms.push(SymptomTerm {
                    shape,
                    text: text.to_owned(),
                    count: 1,
                    offset: text.as_ptr().addr() - all.as_ptr().addr(),
                });
            }
            None => {}
        });
        symptom
    }

    pub(super) fn position(&self, term: Term) -> Option<usize> {
        self.prefilter[term as usize % PREFILTER_SLOTS].then(|| self.positions.get(&term).copied())?
    }
}

/// A symptom that has this trace, in words that do not depend on the trace's format: its messages, its frames, and the
/// text around it. The kind of failure is left out, since most commits that name one have fixed another.
pub(crate) fn normalize_symptom(text: &str, trace: &Trace) -> String {
    let messages = [&trace.message].into_iter().chain(trace.related.iter().map(|stack| &stack.message));
    let mut parts: Vec<&str> = messages.map(String::as_str).collect();
    parts.extend(
        trace.frames.iter().take(MAX_FRAMES).flat_map(|frame| [&*frame.function, file_name(&frame.file)]),
    );

    let frames = trace.frames.iter().chain(trace.related.iter().flat_map(|stack| &stack.frames));
    let locations =
        frames.take(MAX_MARKS).map(|it| if it.file.is_empty() { &*it.function } else { file_name(&it.file) });
    let kinds =
        [&trace.kind].into_iter().chain(trace.related.iter().map(|stack| &stack.title)).map(String::as_str);
    let marks: BTreeSet<&str> =
        locations.chain(kinds).chain(trace.message.lines()).filter(|it| it.len() > 2).collect();
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let is_marked = |line: &&str| marks.iter().any(|mark| line.contains(mark));
    let (first, last) = (lines.iter().position(is_marked), lines.iter().rposition(is_marked));
    parts.extend(&lines[..first.map_or(lines.len(), |first| first.saturating_sub(MARGIN_LINES))]);
    // What follows a native trace is mostly a dump of registers or of memory.
    parts.extend(
        last.filter(|_| !trace.format.is_native())
            .into_iter()
            .flat_map(|last| lines.iter().skip(last + 1 + MARGIN_LINES)),
    );
    parts.join("\n")
}

/// The trace comes first, so that a long log around it cannot crowd it out.
fn words(text: &str, trace: Option<&Trace>) -> String {
    let mut parts = Vec::new();
    if let Some(trace) = trace {
        parts.extend([trace.kind.as_str(), trace.message.as_str()]);
        for frame in trace.frames.iter().take(MAX_FRAMES) {
            parts.extend([frame.function.as_str(), file_name(&frame.file)]);
        }
    }
    parts.push(text);
    parts.join("\n")
}
