//! Decides whether two patterns show the same bug.
//!
//! Certain differences rule that out, and certain agreements prove it. In all other cases the stacks must be similar
//! enough.

use crate::alignment::{alignment, is_same_call};
use crate::call::PAGE_BYTES;
use crate::pattern::{Location, Pattern, PatternFrame, differ};
use crate::rules::Similarity;

/// Two instructions this close together, with the same return address, are assumed to be in the same function.
const NEAR_BYTES: u64 = 64;
/// Replaces [`NEAR_BYTES`] when the return address is weaker evidence, as for a callback.
const NEAR_CALLBACK_BYTES: u64 = 15;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Likeness {
    /// How similar the two stacks are, from 0 to 1.
    pub(crate) score: f64,
    pub(crate) basis: MatchBasis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MatchBasis {
    NamePatterns,
    Addresses,
    Shape,
    Library,
    Minified,
}

/// How similar two patterns are, or `None` if they show different bugs.
pub(crate) fn likeness(a: &Pattern, b: &Pattern, similarity: Similarity) -> Option<Likeness> {
    if is_different_failure(a, b) {
        return None;
    }
    let are_named = [a, b]
        .iter()
        .all(|it| it.facts.function.is_some() && it.frames.first().is_some_and(|top| top.name.is_some()));
    let by_stack = || {
        let callers = |it: &Pattern| [it.facts.caller, it.facts.other_suspect, it.facts.client];
        if callers(a).into_iter().zip(callers(b)).any(|(a, b)| differ(a, b)) {
            return None;
        }
        if !are_named && (is_same_site(a, b) || is_few_bytes_apart(a, b)) {
            return Some(Likeness { score: 1.0, basis: MatchBasis::Addresses });
        }
        let basis = match are_named {
            true if a.minified.is_some() => MatchBasis::Minified,
            true => MatchBasis::NamePatterns,
            false => may_match_without_names(a, b).then_some(MatchBasis::Shape)?,
        };
        Some(Likeness { score: score(a, b, similarity), basis }).filter(|it| it.score >= similarity.threshold)
    };
    let by_library = || {
        is_same_library_failure(a, b)
            .then(|| Likeness { score: score(a, b, similarity), basis: MatchBasis::Library })
    };
    by_stack().or_else(by_library)
}

impl Likeness {
    pub(crate) fn reason(self) -> String {
        let percent = (self.score * 100.0).floor();
        match self.basis {
            MatchBasis::NamePatterns => {
                format!(
                    "It blames the same function, no other fact differs, and the stacks are {percent}% alike."
                )
            }
            MatchBasis::Addresses => {
                "One of the two has no symbols, but both stopped at the same address or a few bytes apart."
                    .into()
            }
            MatchBasis::Shape => format!(
                "One of the two has no symbols, but by their modules, offsets and named callers the stacks \
                 are {percent}% alike."
            ),
            MatchBasis::Library => {
                "Both failed at one point inside a shared library, which they reached by different calls."
                    .into()
            }
            MatchBasis::Minified => {
                "Both are minified, and have the same error in the same script. Source maps \
                                 would show whether they are the same bug."
                    .into()
            }
        }
    }
}

/// How similar two stacks are. If they start with the same frame, bogus frames from a failed unwind do not lower the
/// score.
fn score(a: &Pattern, b: &Pattern, similarity: Similarity) -> f64 {
    let whole = alignment(&a.frames, &b.frames, similarity);
    let (x, y) = (&a.frames[0], &b.frames[0]);
    let is_top_same = match x.name.zip(y.name) {
        Some((x, y)) => x == y,
        None => x.is_at(y) && (x.location == y.location || (x.module == y.module && x.name == y.name)),
    };
    let reliable = || alignment(&a.frames[..a.reliable], &b.frames[..b.reliable], similarity);
    if is_top_same { whole.max(reliable()) } else { whole }
}

/// Whether the failures themselves differ, regardless of the callers.
fn is_different_failure(a: &Pattern, b: &Pattern) -> bool {
    let (line, message_hash) = (differ(a.line, b.line), differ(a.message_hash, b.message_hash));
    let (this, that) = (&a.raise_site, &b.raise_site);
    let (names, directory) = (differ(this.names, that.names), differ(this.directory, that.directory));
    let is_in_library = a.library_calls.library.is_some() && b.library_calls.library.is_some();
    differ(a.facts.kind, b.facts.kind)
        || differ(a.facts.aborted, b.facts.aborted)
        || differ(a.facts.function, b.facts.function)
        || differ(a.facts.reason, b.facts.reason)
        || differ(a.library_calls.library, b.library_calls.library)
        || this.has_different_cause(that)
        || (is_in_library && this.has_unrelated_words(that))
        // Any one of the remaining facts can vary within a bug: lines and calls change between versions, and messages
        // change with their data. So two must differ.
        || (line && (message_hash || names || differ(this.source, that.source) || differ(a.closure, b.closure)))
        || (directory && (line || message_hash || names))
        || (differ(a.library_calls.entry, b.library_calls.entry) && (line || message_hash))
        || (differ(a.library_calls.origin, b.library_calls.origin) && message_hash)
        || (line && differ(a.minified, b.minified))
}

/// Whether two blamed frames without usable names are at different locations in the same build.
pub(crate) fn is_different_code(a: &Pattern, b: &Pattern) -> bool {
    let (Some(top), Some(other)) = (a.frames.first(), b.frames.first()) else { return false };
    let in_module = |frame: &&PatternFrame| frame.module == top.module;
    let stays = |x: &PatternFrame| b.frames.iter().filter(in_module).any(|y| x.location.is_same(y.location));
    let are_minified = a.minified.is_some() && b.minified.is_some();
    (are_minified || top.name.is_none())
        && top.name == other.name
        && top.module == other.module
        && top.location.stable() != other.location.stable()
        && !is_few_bytes_apart(a, b)
        && !has_moved(a, b)
        && !(are_minified && differ(a.build, b.build))
        && ((a.build.is_some() && a.build == b.build) || a.frames.iter().filter(in_module).any(stays))
}

/// Whether the blamed frame and its caller have kept their distance, as they do when the code before them grows. This
/// is not used for modules with build ids, which are better evidence.
fn has_moved(a: &Pattern, b: &Pattern) -> bool {
    let distance =
        |it: &Pattern| it.frames[0].distance_to(it.frames.get(1).filter(|caller| !caller.has_build_id)?);
    distance(a).is_some() && distance(a) == distance(b) && a.minified.is_none()
}

fn is_same_site(a: &Pattern, b: &Pattern) -> bool {
    let is_caller =
        |a: &Pattern, b: &Pattern| a.sites.iter().flatten().any(|site| b.caller_sites.contains(site));
    let is_shared = a.sites.iter().flatten().any(|site| b.sites.contains(&Some(*site)));
    (is_shared && a.frames[0].may_share_module(&b.frames[0]) && !differ(a.facts.module, b.facts.module))
        || is_caller(a, b)
        || is_caller(b, a)
}

/// Whether the locations of two unnamed frames and of their callers show that both are in the same function.
fn is_few_bytes_apart(a: &Pattern, b: &Pattern) -> bool {
    let ([top, caller, ..], [other, other_caller, ..]) = (&a.frames[..], &b.frames[..]) else { return false };
    let distance = match (top.location, other.location) {
        (Location::Offset(x), Location::Offset(y)) if a.build == b.build => x.abs_diff(y),
        (Location::Address(x), Location::Address(y)) if top.is_fixed || other.is_fixed => x.abs_diff(y),
        // Each run loads the module at a different page.
        (Location::Address(x), Location::Address(y)) => {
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

/// Whether both patterns failed at the same point deep inside a shared library.
fn is_same_library_failure(a: &Pattern, b: &Pattern) -> bool {
    let Some((this, that)) = a.in_library.zip(b.in_library) else { return false };
    if differ(a.facts.module, b.facts.module) {
        return false;
    }
    let (top, other) = (&a.frames[0], &b.frames[0]);
    let are_assertions = this.is_assertion && that.is_assertion;
    // Another frame at the same location shows that both ran the same build.
    let stays = |x: &PatternFrame| b.frames[1..].iter().any(|y| x.is_at(y) && x.module == y.module);
    let is_one_build = || a.frames[1..].iter().any(stays);
    if top.name.is_some() && top.name == other.name {
        // Lines and locations change between versions, so two assertions from different builds are probably still the
        // same.
        let is_different_point = match this.line.zip(that.line) {
            Some((this, that)) => this != that,
            None => differ(top.location.stable(), other.location.stable()) && is_one_build(),
        };
        !is_different_point || (are_assertions && !is_one_build())
    } else {
        // An offset within a page is not enough evidence on its own.
        let is_certain = are_assertions || matches!(top.location, Location::Offset(_)) || is_one_build();
        top.is_at(other) && !differ(a.callee, b.callee) && is_certain
    }
}

/// The additional checks for two stacks when at least one blamed frame has no name.
fn may_match_without_names(a: &Pattern, b: &Pattern) -> bool {
    let pairs = || (0..a.frames.len()).flat_map(|i| (0..b.frames.len()).map(move |j| (i, j)));
    let (Some(top), Some(other_top)) = (a.frames.first(), b.frames.first()) else { return false };
    let has_different_caller = |a: &Pattern, b: &Pattern| {
        first_named(a).is_some_and(|name| b.frames.iter().all(|frame| frame.name != Some(name)))
    };
    let is_contradicted = !top.may_share_module(other_top)
        || differ(a.facts.module, b.facts.module)
        || (differ(a.callee, b.callee))
        || (has_different_caller(a, b) && has_different_caller(b, a));
    !is_contradicted && (pairs().any(|(i, j)| is_same_call(&a.frames, i, &b.frames, j)))
}

/// The innermost function that has a name and is not trusted.
pub(crate) fn first_named(pattern: &Pattern) -> Option<u32> {
    pattern.frames.iter().filter(|frame| !frame.is_trusted).find_map(|frame| frame.name)
}
