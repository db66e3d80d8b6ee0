//! Extracts the search terms from a symptom.

use std::collections::{BTreeSet, HashMap};

use inquest_stacktrace::{Trace, file_name};

use super::tokens::{Shape, Term, for_each_term};

/// The most distinct terms of a symptom that are searched for.
const MAX_TERMS: usize = 4_000;
/// The most frames whose function and file names become search terms.
const MAX_FRAMES: usize = 30;
/// The most terms of a symptom that are stored for later searches.
const MAX_STORED_TERMS: usize = 200;
/// The most frames that are used to find where the trace is in the symptom's text.
const MAX_MARKS: usize = 100;
/// The number of header lines, and of trailing lines, that belong to a trace but mention none of its frames or
/// messages.
const MARGIN_LINES: usize = 1;
const PREFILTER_SLOTS: usize = 1 << 16;

pub(crate) struct Symptom {
    pub(crate) terms: Vec<SymptomTerm>,
    positions: HashMap<Term, usize>,
    /// A filter by hash that rules out most other terms faster than a lookup in `positions`.
    prefilter: Vec<bool>,
}

pub(crate) struct SymptomTerm {
    pub(crate) shape: Shape,
    /// The term as it is spelled at its first occurrence.
    pub(crate) text: String,
    pub(crate) count: u32,
    /// The byte offset of the first occurrence.
    pub(crate) offset: usize,
}

/// The terms of an earlier alert or report. They can be stored, because term hashes never change between releases.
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

/// Rewrites a symptom so that it does not depend on the format of its trace. The result has the trace's messages and
/// frames, and the text around the trace. The kind of failure is omitted, because most commits that mention a kind of
/// failure fixed a different bug.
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
    // The text after a native trace is mostly a dump of registers or memory.
    parts.extend(
        last.filter(|_| !trace.format.is_native())
            .into_iter()
            .flat_map(|last| lines.iter().skip(last + 1 + MARGIN_LINES)),
    );
    parts.join("\n")
}

/// Joins a trace's words and the symptom's text. The trace comes first, so that a long log cannot push it past the
/// limit on terms.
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
