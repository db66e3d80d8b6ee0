//! The terms that a search looks for.

use std::collections::HashMap;

use inquest_stacktrace::{Trace, file_name};

use super::tokens::{Shape, Term, for_each_term};

/// Only the first terms of a long symptom are searched for.
const MAX_TERMS: usize = 4_000;
/// How many frames lend their words to the search.
const MAX_FRAMES: usize = 30;
/// How many terms of a symptom are remembered for later searches.
const MAX_REMEMBERED_TERMS: usize = 200;
const SIEVE_BITS: usize = 1 << 16;

pub(crate) struct Symptom {
    pub(crate) terms: Vec<SymptomTerm>,
    places: HashMap<Term, usize>,
    /// Rules out most other terms more quickly than `places` does.
    sieve: Vec<bool>,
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
            if terms.len() < MAX_REMEMBERED_TERMS && !terms.contains(&term) {
                terms.push(term);
            }
        });
        PastSymptom(terms)
    }
}

impl Symptom {
    pub(crate) fn new(text: &str, trace: Option<&Trace>) -> Symptom {
        let mut symptom =
            Symptom { terms: Vec::new(), places: HashMap::new(), sieve: vec![false; SIEVE_BITS] };
        let all = words(text, trace);
        for_each_term(&all, |term, shape, text| match symptom.place(term) {
            Some(place) => symptom.terms[place].count += 1,
            None if symptom.terms.len() < MAX_TERMS => {
                symptom.sieve[term as usize % SIEVE_BITS] = true;
                symptom.places.insert(term, symptom.terms.len());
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

    pub(super) fn place(&self, term: Term) -> Option<usize> {
        self.sieve[term as usize % SIEVE_BITS].then(|| self.places.get(&term).copied())?
    }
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
