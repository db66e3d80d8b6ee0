//! Hints from data flow: the lines that set or test the values that the crashing line uses.
//!
//! This is a backward slice by name. It needs no compiler and works on any language with
//! assignments, at the price of missing aliases. It only walks the candidates, which are the lines
//! that every failing run covers, and that keeps it small.

use std::collections::{HashMap, VecDeque};

use super::statement::{Name, short_name};
use super::{Candidate, Hint, Parting, Place, Sources, Stack};

const CRASH_LINE_WEIGHT: f64 = 0.8;
/// What is left of a weight one step further from the crash.
const STEP_DECAY: f64 = 0.8;
const MAX_STEPS: i32 = 6;
/// So many of the sharpest partings start a slice of their own, as if one step from the crash.
const SLICED_PARTINGS: usize = 2;

/// What makes one line matter to another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Link<'a> {
    Sets(Variable<'a>),
    Tests(Variable<'a>),
    ReturnsFrom(&'a str),
    Calls(&'a str),
}

/// A field or a global is one variable everywhere. Any other name belongs to a file and function.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Variable<'a> {
    name: Name<'a>,
    scope: Option<(&'a str, &'a str)>,
}

pub(super) fn hints(
    candidates: &[Candidate<'_>],
    stack: &Stack,
    partings: &[Parting],
    sources: &Sources,
) -> Vec<Option<Hint>> {
    let mut hints: Vec<Option<Hint>> = vec![None; candidates.len()];
    let at_frame = |frame| candidates.iter().position(|candidate| candidate.is_at(frame));
    // A line that only aborts or throws uses no value, and its caller's line then stands in for it.
    let uses_values = |&index: &usize| !candidates[index].statement.uses.is_empty();
    let crash = stack.frames.iter().filter_map(at_frame).find(uses_values);
    let mut queue = VecDeque::new();
    for start in crash.into_iter().chain(stack.allocated.iter().chain(&stack.freed).filter_map(at_frame)) {
        let reason = "uses the values that the crash depends on".to_owned();
        hints[start] = Some(Hint { weight: CRASH_LINE_WEIGHT, reason });
        queue.push_back((start, 1));
    }
    for parting in partings.iter().take(SLICED_PARTINGS) {
        let reason = "failing and passing runs part sharply here".to_owned();
        hints[parting.branch].get_or_insert(Hint { weight: CRASH_LINE_WEIGHT * STEP_DECAY, reason });
        queue.push_back((parting.branch, 2));
    }

    let mut providers: HashMap<Link<'_>, Vec<usize>> = HashMap::new();
    for (index, candidate) in candidates.iter().enumerate() {
        for link in provides(candidate, sources) {
            providers.entry(link).or_default().push(index);
        }
    }
    while let Some((user, steps)) = queue.pop_front() {
        for link in needs(&candidates[user], &providers, sources) {
            // The search is breadth first, so the first use of a link is its shortest.
            for provider in providers.get_mut(&link).map(std::mem::take).unwrap_or_default() {
                if hints[provider].is_none() {
                    let weight = CRASH_LINE_WEIGHT * STEP_DECAY.powi(steps);
                    hints[provider] = Some(Hint { weight, reason: link.describe(candidates[user].place) });
                    if steps < MAX_STEPS {
                        queue.push_back((provider, steps + 1));
                    }
                }
            }
        }
    }
    hints
}

fn provides<'a>(candidate: &Candidate<'a>, sources: &Sources) -> Vec<Link<'a>> {
    let Candidate { place, statement } = candidate;
    let mut links: Vec<Link<'a>> = statement.calls.iter().map(|&function| Link::Calls(function)).collect();
    links.extend(statement.sets.iter().map(|&name| Link::Sets(Variable::new(name, place, sources))));
    if statement.branches {
        links.extend(statement.uses.iter().map(|&name| Link::Tests(Variable::new(name, place, sources))));
    }
    if statement.returns {
        links.push(Link::ReturnsFrom(short_name(&place.function)));
    }
    links
}

fn needs<'a>(
    candidate: &Candidate<'a>,
    providers: &HashMap<Link<'a>, Vec<usize>>,
    sources: &Sources,
) -> Vec<Link<'a>> {
    let Candidate { place, statement } = candidate;
    let mut links: Vec<Link<'a>> =
        statement.calls.iter().map(|&function| Link::ReturnsFrom(function)).collect();
    for &name in statement.uses.iter().filter(|name| !name.is_constant()) {
        let variable = Variable::new(name, place, sources);
        links.extend([Link::Sets(variable), Link::Tests(variable)]);
        // A local that no line sets is a parameter, which the callers set.
        if variable.scope.is_some() && !providers.contains_key(&Link::Sets(variable)) {
            links.push(Link::Calls(short_name(&place.function)));
        }
    }
    links
}

impl<'a> Variable<'a> {
    fn new(name: Name<'a>, place: &'a Place, sources: &Sources) -> Self {
        let shared = name.is_field || sources.is_global(name.text);
        Self { name, scope: (!shared).then_some((&place.file, &place.function)) }
    }
}

impl Link<'_> {
    fn describe(self, user: &Place) -> String {
        let what = match self {
            Self::Sets(variable) => format!("sets `{}`", variable.name.text),
            Self::Tests(variable) => format!("tests `{}`", variable.name.text),
            Self::ReturnsFrom(function) => format!("gives the result of `{function}`"),
            Self::Calls(function) => format!("gives `{function}` an argument"),
        };
        format!("{what}, which {} uses", user.name())
    }
}
