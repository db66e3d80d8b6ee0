//! Detects faults that make a stack misleading, using the rules, the report's evidence and its addresses.

use inquest_stacktrace::{Cause, Format, Trace};

use crate::Category;
use crate::call::{Call, LOWEST_ADDRESS, MAX_FRAMES};
use crate::roles::is_module_among;
use crate::rules::{Group, NamePatterns, Rules, Runtime};
use crate::stack::{Stack, repeats};

/// A native stack in which one function fills this many frames has overflowed, even if its signal does not show that.
const OVERFLOW_REPEATS: usize = MAX_FRAMES / 5;
/// The highest bytes of the addresses at which Linux on x86-64 puts programs, heaps, libraries and stacks.
const COMMON_REGIONS: [u64; 3] = [0x55, 0x56, 0x7f];

/// A fault that makes a stack misleading, and how it was detected.
pub(crate) struct Fault {
    pub(crate) category: Category,
    /// Reports whose faults have the same name share a bucket.
    pub(crate) name: String,
    pub(crate) reason: String,
    /// Reports with this fault are further separated by their stacks.
    pub(crate) by_stack: bool,
}

pub(crate) fn find(rules: &Rules, trace: &Trace, calls: &[Call], stack: &Stack) -> Option<Fault> {
    let by_rule = rules.groups(Runtime::of(trace.format)).find_map(|group| {
        let met = conditions_met(group, trace, calls, stack)?.join(", and ");
        let reason = format!("They meet the rule \"{}\": {met}. {}", group.name, group.reason);
        Some(Fault {
            category: group.category,
            name: group.name.clone(),
            reason: reason.trim_end().to_owned(),
            by_stack: group.by_stack,
        })
    });
    let detected = || {
        let given = trace.evidence.first().map(|evidence| (evidence.cause, evidence.detail.clone()));
        let found = given.or_else(|| overflow(trace, calls)).or_else(|| overwritten_return(trace));
        found.or_else(|| flipped_bit(trace)).map(|(cause, detail)| Fault::detected(cause, &detail))
    };
    match by_rule {
        // A stack overflow may happen inside the allocator, and then looks like heap corruption.
        Some(fault) if fault.category == Category::CorruptHeap => detected().or(Some(fault)),
        by_rule => by_rule.or_else(detected),
    }
}

impl Fault {
    fn detected(cause: Cause, detail: &str) -> Fault {
        let (category, name) = match cause {
            Cause::BitFlip => (Category::Hardware, "bit flip"),
            Cause::Hardware => (Category::Hardware, "hardware fault"),
            Cause::CorruptStack => (Category::CorruptStack, "corrupt stack"),
            Cause::StackOverflow => (Category::StackOverflow, "stack overflow"),
            Cause::OutOfMemory => (Category::OutOfMemory, "out of memory"),
        };
        let reason = match detail.trim_end_matches('.') {
            "" => "The reports state this themselves.".to_owned(),
            detail => format!("In the first report, {detail}."),
        };
        Fault { category, name: name.to_owned(), reason, by_stack: cause == Cause::OutOfMemory }
    }
}

/// Describes how the trace meets each of the group's conditions. Returns `None` unless it meets all of them.
fn conditions_met(group: &Group, trace: &Trace, calls: &[Call], stack: &Stack) -> Option<Vec<String>> {
    let mut met = Vec::new();
    let mut require = |names: &NamePatterns, what: &str, find: &dyn Fn() -> Option<String>| {
        if !names.is_empty() {
            let found = find()?;
            met.push(format!("{what}{found}"));
        }
        Some(())
    };
    let called = |names: &NamePatterns, calls: &[Call]| {
        calls.iter().find(|call| names.contains(&call.name)).map(|call| call.name.clone())
    };
    let is_version = |path: &str| {
        let mut modules = trace.modules.iter().filter(|module| module.path == path);
        let ids = modules.next().map(|module| [&module.version, &module.build_id, &module.debug_id]);
        group.versions.is_empty() || ids.into_iter().flatten().any(|id| group.versions.contains(id))
    };
    let is_bad = |names: &NamePatterns, path: &str| is_module_among(path, names) && is_version(path);
    let on_stack = || calls.iter().map(|call| &call.frame.module);

    require(&group.kinds, "the kind is ", &|| group.kinds.contains(&trace.kind).then(|| trace.kind.clone()))?;
    require(&group.messages, "the message matches", &|| {
        group.messages.contains(&trace.message).then(String::new)
    })?;
    require(&group.top_functions, "the failure is inside ", &|| {
        called(&group.top_functions, &calls[..calls.len().min(stack.skipped.len() + 1)])
    })?;
    require(&group.functions, "the stack holds ", &|| called(&group.functions, calls))?;
    require(&group.modules, "the stack passes through ", &|| {
        on_stack().find(|path| is_bad(&group.modules, path)).cloned()
    })?;
    require(&group.loaded_modules, "the process had loaded ", &|| {
        let mut loaded = trace.modules.iter().map(|module| &module.path).chain(on_stack());
        loaded.find(|path| is_bad(&group.loaded_modules, path)).cloned()
    })?;
    (!group.unless_messages.contains(&trace.message)).then_some(met)
}

fn overflow(trace: &Trace, calls: &[Call]) -> Option<(Cause, String)> {
    // Sanitizers detect stack overflows themselves.
    let may_hide_one = trace.format.is_native()
        && trace.format != Format::Sanitizer
        && matches!(trace.kind.as_str(), "" | "SIGSEGV")
        && trace.fault_address.is_none_or(|address| address >= LOWEST_ADDRESS)
        && trace.frames.len() >= MAX_FRAMES;
    let (call, count) =
        may_hide_one.then(|| repeats(calls).find(|(_, count)| *count >= OVERFLOW_REPEATS))??;
    Some((Cause::StackOverflow, format!("{call} fills {count} of the innermost {MAX_FRAMES} frames")))
}

/// Detects a buffer overrun that has left text in place of a return address.
fn overwritten_return(trace: &Trace) -> Option<(Cause, String)> {
    let is_text = |address: &u64| {
        let bytes = address.to_le_bytes();
        let is_repeated_word = *address >> 32 == 0 && bytes[..4].iter().all(|byte| *byte == bytes[0]);
        bytes.iter().all(|byte| matches!(byte, b' '..=b'~'))
            || (is_repeated_word && bytes[0].is_ascii_graphic())
    };
    let unknown =
        trace.frames.iter().take(2).filter(|frame| frame.function.is_empty() && frame.module.is_empty());
    let address = unknown.filter_map(|frame| frame.address).find(is_text)?;
    Some((Cause::CorruptStack, format!("the return address {address:#x} is text")))
}

/// Detects a flipped bit. No valid pointer has any of the bits 48 to 55 set, and a software bug is unlikely to set just
/// one of them in an otherwise normal address.
fn flipped_bit(trace: &Trace) -> Option<(Cause, String)> {
    let mut addresses = trace.fault_address.into_iter().chain(trace.frames.first()?.address);
    let address = addresses.find(|address| {
        (address >> 48).is_power_of_two()
            && address >> 56 == 0
            && COMMON_REGIONS.contains(&(address >> 40 & 0xff))
    })?;
    Some((Cause::BitFlip, format!("{address:#x} is a normal address except for bit {}", address.ilog2())))
}
