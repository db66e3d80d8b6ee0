//! Finds hints in the data flow: the lines that set or test the values that the crashing line uses.
//!
//! This is a backward slice by name. It needs no compiler and works for any language with assignments, but it misses
//! aliases. The slice stays small because it visits only the candidates, which are the lines that every failing run
//! covers.

use std::collections::HashMap;

use inquest_source::Name;

use super::candidate::{Candidate, Hint};
use super::source::Sources;
use super::stack::Stack;
use crate::Location;

const CRASH_LINE_WEIGHT: f64 = 0.8;
/// Each step away from the crash multiplies the weight by this factor.
const STEP_DECAY: f64 = 0.9;
/// If several lines provide a value, the weight is also divided by their number to this power.
const SHARING_POWER: f64 = 0.15;
/// A line that only tests a value weighs less than a line that sets it.
const TEST_FACTOR: f64 = 0.9;
/// The slice ends below this weight.
const MIN_WEIGHT: f64 = 0.15;
/// How many of the strongest divergences start their own slice.
const SLICED_DIVERGENCES: usize = 2;
const DIVERGENCE_WEIGHT: f64 = 0.5;

/// A dependency through which one line affects another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Link<'a> {
    Sets(Variable<'a>),
    Tests(Variable<'a>),
    ReturnsFrom(&'a str),
    Calls(&'a str),
}

/// A variable's identity. Fields and globals match by name everywhere. Any other name is local to its file and
/// function.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Variable<'a> {
    name: Name<'a>,
    scope: Option<(&'a str, &'a str)>,
}

/// Returns each candidate's data-flow hint. `divergences` are the branches at which failing and passing runs go
/// different ways, strongest first.
pub(super) fn hints(
    candidates: &[Candidate<'_>],
    stack: &Stack,
    divergences: &[usize],
    sources: &Sources,
) -> Vec<Option<Hint>> {
    let mut hints: Vec<Option<Hint>> = vec![None; candidates.len()];
    let at_frame = |frame| candidates.iter().position(|candidate| candidate.is_at(frame));
    let crash = stack.frames.iter().filter_map(at_frame).find_map(|frame| deciding_line(candidates, frame));
    let memory = stack.memory_sites().filter_map(|(site, share, _)| Some((at_frame(site)?, share)));
    let mut open = Vec::new();
    for (start, share) in crash.map(|start| (start, 1.0)).into_iter().chain(memory) {
        let weight = CRASH_LINE_WEIGHT * share;
        if Hint::offer(&mut hints[start], weight, || "uses the values that the crash depends on".to_owned()) {
            open.push((start, weight));
        }
    }
    for branch in divergences.iter().take(SLICED_DIVERGENCES) {
        if Hint::offer(&mut hints[*branch], DIVERGENCE_WEIGHT, || {
            "failing and passing runs diverge here".to_owned()
        }) {
            open.push((*branch, DIVERGENCE_WEIGHT));
        }
    }

    let mut providers: HashMap<Link<'_>, Vec<usize>> = HashMap::new();
    for (index, candidate) in candidates.iter().enumerate() {
        for link in provides(candidate, sources) {
            providers.entry(link).or_default().push(index);
        }
    }
    // The heaviest line is processed first, so the first use of a link gives it the highest weight.
    while let Some(heaviest) = (0..open.len()).max_by(|&a, &b| open[a].1.total_cmp(&open[b].1)) {
        let (user, weight) = open.swap_remove(heaviest);
        for link in needs(&candidates[user], &providers, sources) {
            let lines = providers.get_mut(&link).map(std::mem::take).unwrap_or_default();
            let factor = if matches!(link, Link::Tests(_)) { TEST_FACTOR } else { 1.0 };
            let weight = weight * STEP_DECAY * factor / (lines.len() as f64).powf(SHARING_POWER);
            for provider in lines.into_iter().filter(|_| weight >= MIN_WEIGHT) {
                if Hint::offer(&mut hints[provider], weight, || link.describe(candidates[user].location)) {
                    open.push((provider, weight));
                }
            }
        }
    }
    hints
}

/// Returns the line whose values decide that a frame fails. That is the frame's own line, unless it only aborts or
/// throws and so uses no values. Then it is the branch just above.
fn deciding_line(candidates: &[Candidate<'_>], frame: usize) -> Option<usize> {
    let Candidate { location, statement } = &candidates[frame];
    if !statement.uses.is_empty() {
        return Some(frame);
    }
    let is_above = |other: &Location| {
        other.file == location.file && other.function == location.function && other.line < location.line
    };
    let above = (0..candidates.len()).filter(|&index| is_above(candidates[index].location));
    above
        .max_by_key(|&index| candidates[index].location.line)
        .filter(|&index| candidates[index].statement.branches)
}

fn provides<'a>(candidate: &Candidate<'a>, sources: &Sources) -> Vec<Link<'a>> {
    let Candidate { location, statement } = candidate;
    let mut links: Vec<Link<'a>> = statement.calls.iter().map(|&function| Link::Calls(function)).collect();
    links.extend(statement.sets.iter().map(|&name| Link::Sets(Variable::new(name, location, sources))));
    if statement.branches {
        links.extend(statement.uses.iter().map(|&name| Link::Tests(Variable::new(name, location, sources))));
    }
    if statement.returns {
        links.push(Link::ReturnsFrom(short_name(&location.function)));
    }
    links
}

fn needs<'a>(
    candidate: &Candidate<'a>,
    providers: &HashMap<Link<'a>, Vec<usize>>,
    sources: &Sources,
) -> Vec<Link<'a>> {
    let Candidate { location, statement } = candidate;
    let mut links: Vec<Link<'a>> =
        statement.calls.iter().map(|&function| Link::ReturnsFrom(function)).collect();
    for &name in statement.uses.iter().filter(|name| !name.is_constant()) {
        let variable = Variable::new(name, location, sources);
        links.extend([Link::Sets(variable), Link::Tests(variable)]);
        // A local that no line sets is a parameter, which the callers set.
        if variable.scope.is_some() && !providers.contains_key(&Link::Sets(variable)) {
            links.push(Link::Calls(short_name(&location.function)));
        }
    }
    links
}

/// Returns a function's name as calls spell it: `post` for both `ledger::Book::post(int)` and `com.example.Book.post`.
fn short_name(function: &str) -> &str {
    let mut words =
        inquest_stacktrace::short_name(function).rsplit(|it: char| !it.is_alphanumeric() && it != '_');
    words.find(|word| !word.is_empty()).unwrap_or_default()
}

impl<'a> Variable<'a> {
    fn new(name: Name<'a>, location: &'a Location, sources: &Sources) -> Self {
        let shared = name.is_field || sources.is_global(name.text);
        Self { name, scope: (!shared).then_some((&location.file, &location.function)) }
    }
}

impl Link<'_> {
    fn describe(self, user: &Location) -> String {
        let what = match self {
            Self::Sets(variable) => format!("sets `{}`", variable.name.text),
            Self::Tests(variable) => format!("tests `{}`", variable.name.text),
            Self::ReturnsFrom(function) => format!("returns the result of `{function}`"),
            Self::Calls(function) => format!("passes an argument to `{function}`"),
        };
        format!("{what}, which {} uses", user.name())
    }
}
