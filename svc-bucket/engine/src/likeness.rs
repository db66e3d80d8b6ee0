//! Whether two patterns show one bug.
//!
//! Some differences settle it. Otherwise the stacks are aligned, frames near the blamed one weighing most. A
//! frame without a name is matched by what it does have: its place, its distance from a neighbour, its library.

use crate::pattern::{Link, Pattern, Place};
use crate::rules::Similarity;

/// How far code commonly moves between two builds of an executable that is loaded at a fixed address.
pub(crate) const DRIFT_BYTES: u64 = 32 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Likeness {
    /// From 0 to 1.
    pub(crate) share: f64,
    pub(crate) ground: Ground,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ground {
    Names,
    Addresses,
    Shape,
}

pub(crate) fn likeness(a: &Pattern, b: &Pattern, similarity: Similarity) -> Option<Likeness> {
    // Either alone changes within one bug: a line between versions, a message with its data.
    let is_other_site = differ(a.line, b.line) && differ(a.wording, b.wording);
    let is_other_closure = differ(a.closure, b.closure) && differ(a.line, b.line);
    let (these, those) = (a.facts, b.facts);
    if differ(these.kind, those.kind)
        || differ(these.gave_up, those.gave_up)
        || differ(these.function, those.function)
        || differ(these.caller, those.caller)
        || is_other_site
        || is_other_closure
    {
        return None;
    }
    let are_named = [a, b]
        .iter()
        .all(|it| it.facts.function.is_some() && it.links.first().is_some_and(|top| top.name.is_some()));
    if !are_named && a.sites.iter().zip(&b.sites).any(|(a, b)| a.is_some() && a == b) {
        return Some(Likeness { share: 1.0, ground: Ground::Addresses });
    }
    if !are_named && !may_be_one(a, b) {
        return None;
    }
    let share = alignment(&a.links, &b.links, similarity);
    let ground = if are_named { Ground::Names } else { Ground::Shape };
    (share >= similarity.threshold).then_some(Likeness { share, ground })
}

impl Likeness {
    pub(crate) fn reason(self) -> String {
        let percent = (self.share * 100.0).floor();
        match self.ground {
            Ground::Names => {
                format!(
                    "It blames the same function, nothing contradicts, and the stacks are {percent}% alike."
                )
            }
            Ground::Addresses => {
                "It lacks symbols or the other does, but both stopped at exactly the same place.".into()
            }
            Ground::Shape => format!(
                "It lacks symbols or the other does, but by their modules, offsets and named callers the stacks \
                 are {percent}% alike."
            ),
        }
    }
}

/// Whether two blamed frames without names are in one build, at different places.
pub(crate) fn is_other_code(a: &Pattern, b: &Pattern) -> bool {
    let (Some(top), Some(other)) = (a.links.first(), b.links.first()) else { return false };
    let in_module = |link: &&Link| link.module == top.module;
    let stays = |x: &Link| b.links.iter().filter(in_module).any(|y| x.place.is_same(y.place));
    (top.name.is_none() && other.name.is_none() && top.module == other.module)
        && top.place.stable() != other.place.stable()
        && ((a.build.is_some() && a.build == b.build) || a.links.iter().filter(in_module).any(stays))
}

/// The further checks for stacks of which one has no name for its blamed frame.
fn may_be_one(a: &Pattern, b: &Pattern) -> bool {
    let pairs = || (0..a.links.len()).flat_map(|i| (0..b.links.len()).map(move |j| (i, j)));
    let (Some(top), Some(other_top)) = (a.links.first(), b.links.first()) else { return false };
    let has_other_caller = |a: &Pattern, b: &Pattern| {
        first_named(a).is_some_and(|name| b.links.iter().all(|link| link.name != Some(name)))
    };
    let is_contradicted = differ(top.module, other_top.module)
        || differ(a.callee, b.callee)
        || (has_other_caller(a, b) && has_other_caller(b, a));
    !is_contradicted && pairs().any(|(i, j)| is_same_call(&a.links, i, &b.links, j))
}

/// The innermost function that has a name and is not trusted.
pub(crate) fn first_named(pattern: &Pattern) -> Option<u32> {
    pattern.links.iter().filter(|link| !link.is_trusted).find_map(|link| link.name)
}

/// The greatest share of the stacks' weight that can be paired in order.
fn alignment(a: &[Link], b: &[Link], similarity: Similarity) -> f64 {
    let weight = |position: usize| (0..position).fold(1.0, |weight, _| weight * similarity.decay);
    let weights: Vec<f64> = (0..a.len().max(b.len())).map(weight).collect();
    let mut best = vec![0.0_f64; b.len() + 1];
    for i in 0..a.len() {
        let mut diagonal = 0.0;
        for j in 0..b.len() {
            let paired = diagonal + agreement(a, i, b, j, similarity) * (weights[i] + weights[j]);
            diagonal = best[j + 1];
            best[j + 1] = paired.max(best[j]).max(best[j + 1]);
        }
    }
    let (common, tail) = weights.split_at(a.len().min(b.len()));
    (best[b.len()] / (2.0 * common.iter().sum::<f64>() + similarity.tail * tail.iter().sum::<f64>())).min(1.0)
}

/// How likely `a[i]` and `b[j]` are one call.
fn agreement(a: &[Link], i: usize, b: &[Link], j: usize, similarity: Similarity) -> f64 {
    let (x, y) = (&a[i], &b[j]);
    if is_same_call(a, i, b, j) {
        return 1.0;
    }
    let (Place::Address(_) | Place::Unknown, Place::Address(_) | Place::Unknown) = (x.place, y.place) else {
        return 0.0;
    };
    if (x.name.is_some() && y.name.is_some()) || differ(x.module, y.module) || x.is_trusted || y.is_trusted {
        return 0.0;
    }
    let are_unnamed = x.name.is_none() && y.name.is_none();
    let drift = x.place.value().zip(y.place.value()).map(|(x, y)| x.abs_diff(y));
    if are_unnamed && x.is_in_library && y.is_in_library {
        similarity.same_library
    } else if are_unnamed && x.module == y.module && drift.is_none_or(|drift| drift >= DRIFT_BYTES) {
        0.0
    } else {
        similarity.unnamed
    }
}

fn is_same_call(a: &[Link], i: usize, b: &[Link], j: usize) -> bool {
    let (x, y) = (&a[i], &b[j]);
    if x.name.is_some() && y.name.is_some() {
        return x.name == y.name;
    }
    let step = |links: &[Link], from: usize, to: Option<usize>| links[from].step_to(links.get(to?)?);
    let keeps_step = [1, -1].into_iter().any(|direction| {
        let this = step(a, i, i.checked_add_signed(direction));
        this.is_some() && this == step(b, j, j.checked_add_signed(direction))
    });
    !differ(x.module, y.module) && (x.place.is_same(y.place) || keeps_step)
}

/// Whether both values are known, and differ.
fn differ<T: PartialEq>(a: Option<T>, b: Option<T>) -> bool {
    a.zip(b).is_some_and(|(a, b)| a != b)
}
