//! Whether two patterns show one bug. Some differences settle it, and so do some agreements. Otherwise their
//! stacks must be alike enough.

use crate::alignment::{alignment, is_same_call};
use crate::call::PAGE_BYTES;
use crate::pattern::{Link, Pattern, Place, differ};
use crate::rules::Similarity;

/// Two instructions this near each other, with one return address, are taken to be in one function.
const NEAR_BYTES: u64 = 64;
/// The same where the return address says less, as that of a callback does.
const NEAR_CALLBACK_BYTES: u64 = 15;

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
    Library,
    Minified,
}

pub(crate) fn likeness(a: &Pattern, b: &Pattern, similarity: Similarity) -> Option<Likeness> {
    if is_other_failure(a, b) {
        return None;
    }
    let are_named = [a, b]
        .iter()
        .all(|it| it.facts.function.is_some() && it.links.first().is_some_and(|top| top.name.is_some()));
    let by_stack = || {
        let callers = |it: &Pattern| [it.facts.caller, it.facts.other_suspect, it.facts.client];
        if callers(a).into_iter().zip(callers(b)).any(|(a, b)| differ(a, b)) {
            return None;
        }
        if !are_named && (is_same_site(a, b) || is_few_bytes_apart(a, b)) {
            return Some(Likeness { share: 1.0, ground: Ground::Addresses });
        }
        let ground = match are_named {
            true if a.minified.is_some() => Ground::Minified,
            true => Ground::Names,
            false => may_be_one(a, b).then_some(Ground::Shape)?,
        };
        Some(Likeness { share: share(a, b, similarity), ground })
            .filter(|it| it.share >= similarity.threshold)
    };
    let by_library = || {
        is_same_library_failure(a, b)
            .then(|| Likeness { share: share(a, b, similarity), ground: Ground::Library })
    };
    by_stack().or_else(by_library)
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
                "It lacks symbols or the other does, but both stopped at the same place or a few bytes apart."
                    .into()
            }
            Ground::Shape => format!(
                "It lacks symbols or the other does, but by their modules, offsets and named callers the stacks \
                 are {percent}% alike."
            ),
            Ground::Library => {
                "Both failed at one point inside a shared library, which they reached by different calls."
                    .into()
            }
            Ground::Minified => "Both are minified, and have the same error in the same script. Source maps \
                                 would tell for certain."
                .into(),
        }
    }
}

/// How alike the stacks are. What a lost unwinder made up does not count against two that start alike.
fn share(a: &Pattern, b: &Pattern, similarity: Similarity) -> f64 {
    let whole = alignment(&a.links, &b.links, similarity);
    let (x, y) = (&a.links[0], &b.links[0]);
    let is_top_same = match x.name.zip(y.name) {
        Some((x, y)) => x == y,
        None => x.is_at(y) && (x.place == y.place || (x.module == y.module && x.name == y.name)),
    };
    let reliable = || alignment(&a.links[..a.reliable], &b.links[..b.reliable], similarity);
    if is_top_same { whole.max(reliable()) } else { whole }
}

/// Whether the failures themselves differ, whatever led to them.
fn is_other_failure(a: &Pattern, b: &Pattern) -> bool {
    let (line, wording) = (differ(a.line, b.line), differ(a.wording, b.wording));
    let (this, that) = (&a.raising, &b.raising);
    let (names, directory) = (differ(this.names, that.names), differ(this.directory, that.directory));
    let is_in_library = a.below.library.is_some() && b.below.library.is_some();
    differ(a.facts.kind, b.facts.kind)
        || differ(a.facts.gave_up, b.facts.gave_up)
        || differ(a.facts.function, b.facts.function)
        || differ(a.facts.reason, b.facts.reason)
        || differ(a.below.library, b.below.library)
        || this.has_other_cause(that)
        || (is_in_library && this.has_unrelated_words(that))
        // Each of the rest alone changes within one bug: a line or a call between versions, a message with its data.
        || (line && (wording || names || differ(this.source, that.source) || differ(a.closure, b.closure)))
        || (directory && (line || wording || names))
        || (differ(a.below.entry, b.below.entry) && (line || wording))
        || (differ(a.below.origin, b.below.origin) && wording)
        || (line && differ(a.minified, b.minified))
}

/// Whether two blamed frames without usable names are in one build, at different places.
pub(crate) fn is_other_code(a: &Pattern, b: &Pattern) -> bool {
    let (Some(top), Some(other)) = (a.links.first(), b.links.first()) else { return false };
    let in_module = |link: &&Link| link.module == top.module;
    let stays = |x: &Link| b.links.iter().filter(in_module).any(|y| x.place.is_same(y.place));
    let are_minified = a.minified.is_some() && b.minified.is_some();
    (are_minified || top.name.is_none())
        && top.name == other.name
        && top.module == other.module
        && top.place.stable() != other.place.stable()
        && !is_few_bytes_apart(a, b)
        && !has_moved(a, b)
        && !(are_minified && differ(a.build, b.build))
        && ((a.build.is_some() && a.build == b.build) || a.links.iter().filter(in_module).any(stays))
}

/// Whether the blamed frame and its caller have kept their distance, as they do when code before them grows.
/// Where the builds have ids, those tell better.
fn has_moved(a: &Pattern, b: &Pattern) -> bool {
    let step = |it: &Pattern| it.links[0].step_to(it.links.get(1).filter(|caller| !caller.has_build_id)?);
    step(a).is_some() && step(a) == step(b) && a.minified.is_none()
}

fn is_same_site(a: &Pattern, b: &Pattern) -> bool {
    let is_caller =
        |a: &Pattern, b: &Pattern| a.sites.iter().flatten().any(|site| b.caller_sites.contains(site));
    let is_shared = a.sites.iter().flatten().any(|site| b.sites.contains(&Some(*site)));
    (is_shared && a.links[0].may_share_module(&b.links[0]) && !differ(a.facts.module, b.facts.module))
        || is_caller(a, b)
        || is_caller(b, a)
}

/// Whether two frames without names are in one function, as their places and their caller's show.
fn is_few_bytes_apart(a: &Pattern, b: &Pattern) -> bool {
    let ([top, caller, ..], [other, other_caller, ..]) = (&a.links[..], &b.links[..]) else { return false };
    let distance = match (top.place, other.place) {
        (Place::Offset(x), Place::Offset(y)) if a.build == b.build => x.abs_diff(y),
        (Place::Address(x), Place::Address(y)) if top.is_fixed || other.is_fixed => x.abs_diff(y),
        // Each run loads the module at another page.
        (Place::Address(x), Place::Address(y)) => {
            x.wrapping_sub(y).wrapping_rem(PAGE_BYTES).min(y.wrapping_sub(x).wrapping_rem(PAGE_BYTES))
        }
        _ => return false,
    };
    let is_same_caller = caller.is_at(other_caller);
    let most = if is_same_caller && !caller.is_trusted { NEAR_BYTES } else { NEAR_CALLBACK_BYTES };
    (top.name.is_none() && other.name.is_none() && top.module == other.module)
        && (is_same_caller || (caller.name.is_some() && caller.name == other_caller.name))
        && !differ(a.callee, b.callee)
        && distance <= most
}

/// Whether both failed at one point well inside a shared library.
fn is_same_library_failure(a: &Pattern, b: &Pattern) -> bool {
    let Some((this, that)) = a.in_library.zip(b.in_library) else { return false };
    if differ(a.facts.module, b.facts.module) {
        return false;
    }
    let (top, other) = (&a.links[0], &b.links[0]);
    let are_assertions = this.is_assertion && that.is_assertion;
    // Another frame at the same place shows that both ran one build.
    let stays = |x: &Link| b.links[1..].iter().any(|y| x.is_at(y) && x.module == y.module);
    let is_one_build = || a.links[1..].iter().any(stays);
    if top.name.is_some() && top.name == other.name {
        // A line and a place change between versions, and then an assertion is still most likely the same.
        let is_other_point = match this.line.zip(that.line) {
            Some((this, that)) => this != that,
            None => differ(top.place.stable(), other.place.stable()) && is_one_build(),
        };
        !is_other_point || (are_assertions && !is_one_build())
    } else {
        // A place within its page is too little evidence alone.
        let is_certain = are_assertions || matches!(top.place, Place::Offset(_)) || is_one_build();
        top.is_at(other) && !differ(a.callee, b.callee) && is_certain
    }
}

/// The further checks for stacks of which one has no name for its blamed frame.
fn may_be_one(a: &Pattern, b: &Pattern) -> bool {
    let pairs = || (0..a.links.len()).flat_map(|i| (0..b.links.len()).map(move |j| (i, j)));
    let (Some(top), Some(other_top)) = (a.links.first(), b.links.first()) else { return false };
    let has_other_caller = |a: &Pattern, b: &Pattern| {
        first_named(a).is_some_and(|name| b.links.iter().all(|link| link.name != Some(name)))
    };
    let is_contradicted = !top.may_share_module(other_top)
        || differ(a.facts.module, b.facts.module)
        || (differ(a.callee, b.callee))
        || (has_other_caller(a, b) && has_other_caller(b, a));
    !is_contradicted && (pairs().any(|(i, j)| is_same_call(&a.links, i, &b.links, j)))
}

/// The innermost function that has a name and is not trusted.
pub(crate) fn first_named(pattern: &Pattern) -> Option<u32> {
    pattern.links.iter().filter(|link| !link.is_trusted).find_map(|link| link.name)
}
