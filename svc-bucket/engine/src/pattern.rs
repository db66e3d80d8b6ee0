//! The summary of a stack that the index stores for comparison with later stacks. Names are stored as hashes to keep it
//! small.

use std::ops::Range;

use inquest_stacktrace::{Format, Trace, Unwound, file_name};
use serde::{Deserialize, Serialize};

use crate::call::{Call, LOWEST_ADDRESS, PAGE_BYTES};
use crate::hash::{Hasher, hash_name};
use crate::libraries::{self, LibraryCalls, LibraryFailure};

use crate::raise_site::RaiseSite;
use crate::reason::reason;
use crate::rules::{Role, Runtime};
use crate::stack::Stack;
use crate::{bundles, messages, naming};

/// How many caller sites a pattern stores. It stores the larger number if even the blamed module is unknown.
const CALLER_SITES: usize = 2;
const UNKNOWN_CALLER_SITES: usize = 5;
/// Where Linux loads an executable that is not position-independent, on x86-64 and on x86.
const FIXED_ON_64_BITS: Range<u64> = 0x40_0000..0x100_0000;
const FIXED_ON_32_BITS: Range<u64> = 0x804_8000..0x900_0000;
/// Shorter distances are common between small neighbouring functions, so they count as evidence only if the builds have
/// ids.
const MIN_DISTANCE_BYTES: u64 = 256;
/// Two addresses further apart than this are not in the same module.
const MAX_DISTANCE_BYTES: u64 = 1 << 24;

/// The facts by which a variant is compared with others. It is stored with postcard, so the order of its fields is
/// fixed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pattern {
    /// Patterns of different families are never compared.
    pub(crate) family: u64,
    pub(crate) facts: Facts,
    /// The frames from the blamed function outwards.
    pub(crate) frames: Vec<PatternFrame>,
    /// The line of the blamed function at which the exception was raised.
    pub(crate) line: Option<u32>,
    pub(crate) message_hash: Option<u32>,
    pub(crate) raise_site: RaiseSite,
    /// Distinguishes an anonymous function from its neighbours: its column, or else its line.
    pub(crate) closure: Option<u32>,
    /// The stack has no symbols, or its duplicates may have none. `callee` and `caller_sites` are set only in that
    /// case.
    pub(crate) uses_addresses: bool,
    /// The trusted function that the blamed frame called.
    pub(crate) callee: Option<u32>,
    /// Identifies the build of the blamed module: its id, or else the location of its outermost frame.
    pub(crate) build: Option<u32>,
    /// Hashes of the blamed frame's location paired with its caller's, and with its callee's. They need no symbols.
    pub(crate) sites: [Option<u64>; 2],
    /// The sites of the next frames, one of which might be blamed if the stack had symbols.
    pub(crate) caller_sites: Vec<u64>,
    pub(crate) library_calls: LibraryCalls,
    /// Set for native code that failed deep inside a shared library.
    pub(crate) in_library: Option<LibraryFailure>,
    /// The hash of the message, if the blamed function's name is minified. `build` then identifies the build of its
    /// file.
    pub(crate) minified: Option<u32>,
    /// How many of the frames come before the point where unwinding went wrong.
    pub(crate) reliable: usize,
}

/// The facts that all reports of one bug agree on. `None` means that a report does not show the fact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Facts {
    pub(crate) kind: Option<u32>,
    /// Whether the program stopped itself, for example on a failed assertion. Set only if the kind is unknown.
    pub(crate) aborted: Option<bool>,
    pub(crate) function: Option<u32>,
    pub(crate) caller: Option<u32>,
    /// The blamed module. gdb does not name the executable, so that is recognised by its addresses.
    pub(crate) module: Option<u32>,
    /// See [`libraries::other_suspect`].
    pub(crate) other_suspect: Option<u32>,
    /// For a failure in a library, the first of the application's callers outside the blamed file.
    pub(crate) client: Option<u32>,
    /// What went wrong, if neither the kind nor the stack shows that.
    pub(crate) reason: Option<u32>,
}

/// One call of a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PatternFrame {
    pub(crate) name: Option<u32>,
    pub(crate) module: Option<u32>,
    pub(crate) location: Location,
    pub(crate) is_trusted: bool,
    pub(crate) is_in_library: bool,
    pub(crate) has_build_id: bool,
    /// The frame is in an executable that is loaded at the same address in every run.
    pub(crate) is_fixed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Location {
    Unknown,
    /// An offset from the start of the module. Symbols can name such a frame later, so nothing is guessed about it.
    Offset(u64),
    Address(u64),
}

impl Pattern {
    pub(crate) fn of(
        family: u64,
        kind: &str,
        trace: &Trace,
        all: &[Call],
        stack: &Stack,
        depth: usize,
    ) -> Pattern {
        let Some(blamed) = stack.blamed() else { return Pattern::default() };
        let caller = stack.caller.filter(|call| call.frame.unwound != Unwound::Scan);
        let frames: Vec<PatternFrame> =
            stack.calls.iter().take(depth).map(|call| PatternFrame::of(trace, call)).collect();
        let runtime = Runtime::of(trace.format);
        let facts = Facts {
            kind: hash_name(kind),
            aborted: kind.is_empty().then(|| stack.skipped.iter().any(|call| call.role == Role::Handler)),
            function: frames[0].name,
            caller: caller.and_then(|call| hash_name(&call.name)),
            module: frames[0].module.or(frames[0].is_fixed.then_some(0)),
            other_suspect: libraries::other_suspect(runtime, stack),
            client: libraries::client(runtime, stack),
            reason: reason(trace),
        };
        let (library_calls, reliable) =
            (LibraryCalls::of(runtime, stack), reliable(trace, stack).min(frames.len()));
        let mut pattern = Pattern { family, facts, frames, library_calls, reliable, ..Pattern::default() };
        if runtime == Runtime::Native {
            pattern.in_library = LibraryFailure::of(all, stack);
        }
        if naming::is_anonymous(&blamed.name) {
            pattern.closure = blamed.frame.column.or(blamed.frame.line);
        }
        if !runtime.is_machine_code() {
            // Machine code is left out here, because the message of a signal only repeats its kind.
            let raised = libraries::guessed(stack).next().unwrap_or(blamed);
            (pattern.line, pattern.message_hash) = (raised.frame.line, messages::hash(&trace.message));
            if !blamed.is_bundled {
                pattern.raise_site = RaiseSite::of(runtime, trace, raised);
            }
        }
        if blamed.is_bundled {
            // A bundle may have the whole program on one line, so the column must be included.
            pattern.line =
                bundles::position(blamed.frame).map(|it| Hasher::default().number(it).finish() as u32);
            pattern.message_hash = Some(bundles::message_hash(trace));
            pattern.minified = pattern.message_hash.filter(|_| blamed.is_minified());
            pattern.build = bundles::build(trace, blamed.frame).and_then(hash_name);
        }
        if trace.format == Format::Rust
            && let Some(line) = blamed.frame.line
        {
            // Without RUST_BACKTRACE, a panic prints its location but no function.
            let location = Hasher::default().text(file_name(&blamed.frame.file)).number(line.into());
            pattern.sites[0] = Some(location.optional(blamed.frame.column).finish());
            pattern.facts.function = pattern.facts.function.filter(|_| !blamed.frame.function.is_empty());
        }
        // gdb may print the same build with or without symbols, and gives no build id with which to look them up.
        if blamed.name.is_empty() || trace.format == Format::Gdb {
            pattern.uses_addresses = true;
            pattern.callee = stack.skipped.last().and_then(|call| hash_name(&call.name));
            pattern.build = build(trace, all, blamed);
            let (inner, outer) = all.split_at(stack.skipped.len());
            (pattern.sites[0], pattern.caller_sites) = sites(outer);
            let callee = inner.iter().rfind(|call| call.location().is_some());
            pattern.sites[1] =
                callee.filter(|_| !blamed.role.is_trusted()).and_then(|it| site(&[it, blamed]));
        }
        pattern
    }

    /// Hashes the fields that must be equal within a variant. The addresses of named frames are left out, because they
    /// differ between builds.
    pub(crate) fn identify(&self, hasher: Hasher) -> Hasher {
        let callee = self.callee.filter(|_| self.facts.function.is_none());
        let known = [self.facts.kind, self.facts.caller, self.line, self.message_hash, self.closure, callee];
        let hasher =
            known.into_iter().fold(hasher.number(self.family).optional(self.facts.aborted), Hasher::optional);
        let LibraryCalls { entry, library, origin } = self.library_calls;
        let Facts { other_suspect, client, reason, .. } = self.facts;
        let RaiseSite { names, directory, caught, .. } = self.raise_site;
        let caught = caught.map(|it| it.lines_above);
        let others = [entry, library, origin, other_suspect, client, reason, names, directory, caught];
        let is_plain = others.iter().all(Option::is_none);
        let hasher = if is_plain { hasher } else { others.into_iter().fold(hasher, Hasher::optional) };
        self.frames.iter().fold(hasher, |hasher, frame| match frame.name {
            Some(_) => hasher.optional(frame.name),
            None => hasher.optional(frame.module).optional(frame.location.stable()),
        })
    }
}

impl Facts {
    pub(crate) fn or(self, other: Facts) -> Facts {
        Facts {
            kind: self.kind.or(other.kind),
            aborted: self.aborted.or(other.aborted),
            function: self.function.or(other.function),
            caller: self.caller.or(other.caller),
            module: self.module.or(other.module),
            other_suspect: self.other_suspect.or(other.other_suspect),
            client: self.client.or(other.client),
            reason: self.reason.or(other.reason),
        }
    }
}

impl PatternFrame {
    fn of(trace: &Trace, call: &Call) -> PatternFrame {
        let location =
            (call.frame.offset.map(Location::Offset)).or(call.frame.address.map(Location::Address));
        let location =
            location.or(bundles::position(call.frame).filter(|_| call.is_bundled).map(Location::Offset));
        PatternFrame {
            name: hash_name(&call.name),
            module: hash_name(call.module),
            location: location.unwrap_or(Location::Unknown),
            is_trusted: call.role.is_trusted(),
            is_in_library: naming::is_library(&call.frame.module),
            has_build_id: module_id(trace, call).is_some(),
            is_fixed: call.is_unknown()
                && call.frame.address.is_some_and(|it| fixed_addresses(trace).contains(&it)),
        }
    }

    /// Whether the two frames' locations show the same instruction of the same build.
    pub(crate) fn is_at(&self, other: &PatternFrame) -> bool {
        self.may_share_module(other)
            && self.location.is_same(other.location)
            && (!(self.is_fixed || other.is_fixed) || self.location == other.location)
    }

    pub(crate) fn may_share_module(&self, other: &PatternFrame) -> bool {
        let is_apart = |a: &PatternFrame, b: &PatternFrame| a.is_fixed && b.is_in_library;
        !differ(self.module, other.module) && !is_apart(self, other) && !is_apart(other, self)
    }

    /// The distance to another frame in the same module. It stays the same when the code around both changes.
    pub(crate) fn distance_to(&self, other: &PatternFrame) -> Option<u64> {
        let distance = self.location.value()?.abs_diff(other.location.value()?);
        let least = if self.has_build_id { 1 } else { MIN_DISTANCE_BYTES };
        let is_one_module = self.module == other.module
            && (self.module.is_some() || (self.is_fixed && other.is_fixed) || self.name.is_some());
        (is_one_module && !self.is_trusted && (least..MAX_DISTANCE_BYTES).contains(&distance))
            .then_some(distance)
    }
}

impl Location {
    pub(crate) fn value(self) -> Option<u64> {
        match self {
            Location::Unknown => None,
            Location::Offset(value) | Location::Address(value) => Some(value),
        }
    }

    /// The part of the location that address randomisation does not change.
    pub(crate) fn stable(self) -> Option<u64> {
        match self {
            Location::Address(address) => Some(address % PAGE_BYTES),
            _ => self.value(),
        }
    }

    pub(crate) fn is_same(self, other: Location) -> bool {
        self.stable().is_some() && self.stable() == other.stable()
    }
}

/// The build id of a frame's module, if the report has it.
pub(crate) fn module_id<'t>(trace: &'t Trace, call: &Call) -> Option<&'t str> {
    let module = trace.modules.iter().find(|module| module.path == call.frame.module)?;
    [&module.build_id, &module.debug_id].into_iter().map(String::as_str).find(|id| !id.is_empty())
}

/// How many frames can be trusted. If a stack holds a number that cannot be an address, unwinding went wrong, and all
/// frames from the first one without a module are bogus.
fn reliable(trace: &Trace, stack: &Stack) -> usize {
    let is_lost = trace.frames.iter().skip(1).any(|frame| {
        frame.function.is_empty()
            && frame.module.is_empty()
            && frame.address.is_some_and(|it| it < LOWEST_ADDRESS)
    });
    let is_guess = |call: &&Call| call.frame.unwound == Unwound::Scan || (is_lost && call.is_unknown());
    1 + stack.calls[1..].iter().take_while(|call| !is_guess(call)).count()
}

fn fixed_addresses(trace: &Trace) -> Range<u64> {
    let is_64_bit = trace.frames.iter().filter_map(|frame| frame.address).any(|it| it > u32::MAX.into());
    if is_64_bit { FIXED_ON_64_BITS } else { FIXED_ON_32_BITS }
}

fn build(trace: &Trace, all: &[Call], blamed: &Call) -> Option<u32> {
    let outermost =
        || all.iter().rfind(|call| call.module == blamed.module)?.location().map(|location| location as u32);
    module_id(trace, blamed).and_then(hash_name).or_else(outermost)
}

/// The site of the first call, and the sites of its callers. A debugger prints no address for an inlined call or for a
/// failure at the start of a line, and then the next frame is used instead.
fn sites(calls: &[Call]) -> (Option<u64>, Vec<u64>) {
    let located: Vec<&Call> = calls.iter().filter(|call| call.location().is_some()).collect();
    let count = if calls[0].is_unknown() { UNKNOWN_CALLER_SITES } else { CALLER_SITES };
    // The sites of trusted code appear in every stack, so they distinguish nothing.
    let mut sites =
        located.windows(2).take(1 + count).take_while(|pair| !pair[0].role.is_trusted()).flat_map(site);
    (sites.next(), sites.collect())
}

fn site(calls: &[&Call]) -> Option<u64> {
    calls
        .iter()
        .try_fold(Hasher::default(), |hasher, call| Some(hasher.number(call.location()?)))
        .map(Hasher::finish)
}

/// Whether both values are known, and differ.
pub(crate) fn differ<T: PartialEq>(a: Option<T>, b: Option<T>) -> bool {
    a.zip(b).is_some_and(|(a, b)| a != b)
}
