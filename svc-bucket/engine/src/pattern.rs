//! What is kept of a stack to compare later ones with. Names are kept as hashes, so a pattern is small.

use inquest_stacktrace::{Format, Trace, Unwound, file_name};
use serde::{Deserialize, Serialize};

use crate::calls::{Call, PAGE_BYTES};
use crate::hash::{Hasher, tag};
use crate::naming;
use crate::rules::{Role, Runtime};
use crate::stack::Stack;

/// How many frames' places make a site. Three offsets within a page are 36 bits.
const SITE_FRAMES: usize = 3;
/// Two addresses further apart than this are not in one module.
const MAX_STEP_BYTES: u64 = 1 << 24;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pattern {
    /// Patterns of different families are never compared.
    pub(crate) family: u64,
    pub(crate) facts: Facts,
    /// From the blamed function outwards.
    pub(crate) links: Vec<Link>,
    /// The line of the blamed function at which the exception was raised.
    pub(crate) line: Option<u32>,
    pub(crate) wording: Option<u32>,
    /// For an anonymous function, what tells it from its neighbours: its column, or else its line.
    pub(crate) closure: Option<u32>,
    /// It lacks symbols, or its duplicates may. Only then are the next two fields filled.
    pub(crate) goes_by_addresses: bool,
    /// The trusted function that the blamed frame called.
    pub(crate) callee: Option<u32>,
    /// The build of the blamed module: its id, or else the place of its outermost frame.
    pub(crate) build: Option<u32>,
    /// The places of the innermost frames, and of those from the blamed one on. They need no symbols.
    pub(crate) sites: [Option<u64>; 2],
}

/// What all reports of one bug agree on, as far as they know it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Facts {
    pub(crate) kind: Option<u32>,
    /// Where the kind is not given: whether the program stopped itself, as by a failed assertion.
    pub(crate) gave_up: Option<bool>,
    pub(crate) function: Option<u32>,
    pub(crate) caller: Option<u32>,
}

/// One call of a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Link {
    pub(crate) name: Option<u32>,
    pub(crate) module: Option<u32>,
    pub(crate) place: Place,
    pub(crate) is_trusted: bool,
    pub(crate) is_in_library: bool,
    pub(crate) has_build_id: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Place {
    Unknown,
    /// From the start of the module. Symbols can name such a frame later, so nothing is guessed about it.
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
        let links: Vec<Link> = stack.calls.iter().take(depth).map(|call| Link::of(trace, call)).collect();
        let facts = Facts {
            kind: tag(kind),
            gave_up: kind.is_empty().then(|| stack.passed_over.iter().any(|call| call.role == Role::Handler)),
            function: links[0].name,
            caller: caller.and_then(|call| tag(&call.name)),
        };
        let mut pattern = Pattern { family, facts, links, ..Pattern::default() };
        if naming::is_anonymous(&blamed.name) {
            pattern.closure = blamed.frame.column.or(blamed.frame.line);
        }
        if !Runtime::of(trace.format).is_machine_code() {
            // The message of a signal only repeats its kind.
            (pattern.line, pattern.wording) = (blamed.frame.line, naming::wording(&trace.message));
        }
        if trace.format == Format::Rust
            && let Some(line) = blamed.frame.line
        {
            // Without RUST_BACKTRACE, a panic gives its place and no function.
            let place = Hasher::default().text(file_name(&blamed.frame.file)).number(line.into());
            pattern.sites[0] = Some(place.optional(blamed.frame.column).finish());
            pattern.facts.function = pattern.facts.function.filter(|_| !blamed.frame.function.is_empty());
        }
        // One build may come with and without symbols from gdb, which gives no ids to find them by.
        if blamed.name.is_empty() || trace.format == Format::Gdb {
            pattern.goes_by_addresses = true;
            pattern.callee = stack.passed_over.last().and_then(|call| tag(&call.name));
            pattern.build = build(trace, all, blamed);
            let suspects = all[stack.passed_over.len()..].iter().filter(|call| !call.role.is_trusted());
            // Every failed assertion has the same innermost frames.
            pattern.sites = [site(all.iter()).filter(|_| stack.passed_over.len() < 2), site(suspects)];
        }
        pattern
    }

    /// Adds what makes two patterns one variant: not the addresses of named frames, which differ by build.
    pub(crate) fn identify(&self, hasher: Hasher) -> Hasher {
        let callee = self.callee.filter(|_| self.facts.function.is_none());
        let known = [self.facts.kind, self.facts.caller, self.line, self.wording, self.closure, callee];
        let hasher =
            known.into_iter().fold(hasher.number(self.family).optional(self.facts.gave_up), Hasher::optional);
        self.links.iter().fold(hasher, |hasher, link| match link.name {
            Some(_) => hasher.optional(link.name),
            None => hasher.optional(link.module).optional(link.place.stable()),
        })
    }
}

impl Facts {
    pub(crate) fn or(self, other: Facts) -> Facts {
        Facts {
            kind: self.kind.or(other.kind),
            gave_up: self.gave_up.or(other.gave_up),
            function: self.function.or(other.function),
            caller: self.caller.or(other.caller),
        }
    }
}

impl Link {
    fn of(trace: &Trace, call: &Call) -> Link {
        let place = (call.frame.offset.map(Place::Offset)).or(call.frame.address.map(Place::Address));
        Link {
            name: tag(&call.name),
            module: tag(call.module),
            place: place.unwrap_or(Place::Unknown),
            is_trusted: call.role.is_trusted(),
            is_in_library: naming::is_library(&call.frame.module),
            has_build_id: module_id(trace, call).is_some(),
        }
    }

    /// The distance to another call of the module, which survives changes to the code around both. It is
    /// evidence only between builds that are known to differ.
    pub(crate) fn step_to(&self, other: &Link) -> Option<u64> {
        let step = self.place.value()?.abs_diff(other.place.value()?);
        (self.has_build_id && self.module == other.module && (1..MAX_STEP_BYTES).contains(&step))
            .then_some(step)
    }
}

impl Place {
    pub(crate) fn value(self) -> Option<u64> {
        match self {
            Place::Unknown => None,
            Place::Offset(value) | Place::Address(value) => Some(value),
        }
    }

    /// What address randomisation leaves of it.
    pub(crate) fn stable(self) -> Option<u64> {
        match self {
            Place::Address(address) => Some(address % PAGE_BYTES),
            _ => self.value(),
        }
    }

    pub(crate) fn is_same(self, other: Place) -> bool {
        self.stable().is_some() && self.stable() == other.stable()
    }
}

/// The id of the build of a frame's module, if the report gives it.
pub(crate) fn module_id<'t>(trace: &'t Trace, call: &Call) -> Option<&'t str> {
    let module = trace.modules.iter().find(|module| module.path == call.frame.module)?;
    [&module.build_id, &module.debug_id].into_iter().map(String::as_str).find(|id| !id.is_empty())
}

fn build(trace: &Trace, all: &[Call], blamed: &Call) -> Option<u32> {
    let outermost =
        || all.iter().rfind(|call| call.module == blamed.module)?.place().map(|place| place as u32);
    module_id(trace, blamed).and_then(tag).or_else(outermost)
}

fn site<'c, 't: 'c>(calls: impl Iterator<Item = &'c Call<'t>>) -> Option<u64> {
    let places: Vec<u64> = calls.filter_map(Call::place).take(SITE_FRAMES).collect();
    (places.len() == SITE_FRAMES).then(|| places.into_iter().fold(Hasher::default(), Hasher::number).finish())
}
