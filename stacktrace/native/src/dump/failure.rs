//! Determines the kind of failure in a dump, and looks for evidence that the code on the stack is not the cause. Such
//! evidence moves a report out of its stack's bucket, so each check prefers false negatives to false positives.

use futures_util::FutureExt;
use inquest_stacktrace::{Cause, Evidence, ReportKind, Trace};
use minidump::{Minidump, MinidumpContext, MinidumpException, MinidumpSystemInfo, UnifiedMemory};
use minidump_processor::{AdjustedAddress, CrashInconsistency, ExceptionInfo, process_minidump};
use minidump_unwind::MultiSymbolProvider;

use super::{streams, walk};
use crate::{bytes::Fields, capture::HANG_CODE, error::catch_panic};

/// The exception codes with which Breakpad and Crashpad mark a requested dump on Linux, Windows and macOS.
const REQUESTED: [u32; 3] = [HANG_CODE, 0x0517_a7ed, 0x4350_7378];
/// The lowest bit that is reported as flipped. A difference in a lower bit could come from a 32-bit index that wrapped
/// around.
const LOWEST_FLIPPED_BIT: u32 = 36;
/// How far below the stack pointer an access may be and still belong to a new stack frame.
const MAX_FRAME_BYTES: u64 = 64 << 10;

/// Crash reasons that identify a cause by themselves.
const NAMED_CAUSES: [(&str, Cause); 8] = [
    ("EXCEPTION_STACK_OVERFLOW", Cause::StackOverflow),
    ("FAST_FAIL_STACK_COOKIE_CHECK_FAILURE", Cause::CorruptStack),
    ("Out of Memory", Cause::OutOfMemory),
    ("STATUS_NO_MEMORY", Cause::OutOfMemory),
    ("BUS_MCEERR", Cause::Hardware),
    ("STATUS_DEVICE_DATA_ERROR", Cause::Hardware),
    ("STATUS_CRC_ERROR", Cause::Hardware),
    ("STATUS_IO_DEVICE_ERROR", Cause::Hardware),
];

/// Returns a trace with the failure's kind, message and evidence, but no frames.
pub(super) fn describe(
    dump: &[u8],
    exception: &MinidumpException,
    system: &MinidumpSystemInfo,
    context: &MinidumpContext,
    stack: Option<UnifiedMemory>,
) -> Trace {
    if REQUESTED.contains(&exception.raw.exception_record.exception_code) {
        return Trace { report_kind: ReportKind::Hang, ..Trace::default() };
    }
    let reason = exception.get_crash_reason(system.os, system.cpu).to_string();
    let kind = reason.split(" / ").next().unwrap_or_default();
    let was_sent = !reason.contains(" / ") || reason.contains("SI_TKILL") || reason.contains("SI_QUEUE");
    let is_access = (matches!(kind, "SIGSEGV" | "SIGBUS" | "EXC_BAD_ACCESS") && !was_sent)
        || kind.starts_with("EXCEPTION_ACCESS_VIOLATION")
        || kind.starts_with("EXCEPTION_IN_PAGE_ERROR");
    let info = is_worth_analysis(kind).then(|| catch_panic(|| analyze(dump)).flatten()).flatten();
    // The processor does not report a non-canonical address, so it has to come from the decoded instruction.
    let address = match info.as_ref().and_then(|info| info.adjusted_address.as_ref()) {
        Some(AdjustedAddress::NonCanonical(address)) => Some(address.0),
        _ if reason.contains("SI_KERNEL") => None,
        _ => Some(exception.get_crash_address(system.os, system.cpu)),
    };
    let fault_address = address.filter(|_| is_access);

    let named = NAMED_CAUSES.iter().filter(|(name, _)| reason.contains(name));
    let mut evidence: Vec<Evidence> =
        named.map(|(_, cause)| new_evidence(*cause, format!("the system reports {reason}"))).collect();
    evidence.extend(fault_address.zip(stack).and_then(|(address, stack)| of_stack(address, context, stack)));
    if evidence.is_empty() {
        evidence.extend(info.and_then(|info| of_instruction(&info, is_access)));
    }
    let mut message = reason.split_once(" / ").map_or(kind, |(_, detail)| detail).to_owned();
    message.extend(fault_address.map(|address| format!(" at address {address:#x}")));
    let message = if message == kind || message == "SI_TKILL" { String::new() } else { message };
    Trace { kind: kind.to_owned(), message, fault_address, evidence, ..Trace::default() }
}

fn is_worth_analysis(kind: &str) -> bool {
    !matches!(kind, "SIGABRT" | "SIGTRAP" | "SIGQUIT" | "EXCEPTION_BREAKPOINT")
}

/// Runs rust-minidump's processor, which decodes the failing instruction and tests its addresses for bit flips.
fn analyze(dump: &[u8]) -> Option<ExceptionInfo> {
    let dump = Minidump::read(streams::exception_only(dump)?).ok()?;
    process_minidump(&dump, &MultiSymbolProvider::new()).now_or_never()?.ok()?.exception_info
}

fn of_stack(address: u64, context: &MinidumpContext, stack: UnifiedMemory) -> Option<Evidence> {
    let pointer = context.get_stack_pointer();
    if address < stack.base_address()
        && address.saturating_add(MAX_FRAME_BYTES) > pointer
        && address >= MAX_FRAME_BYTES
    {
        return Some(new_evidence(
            Cause::StackOverflow,
            "the access is just past the end of the stack".into(),
        ));
    }
    let last_popped = walk::bytes_from(stack, pointer.checked_sub(8)?).u64_at(0)?;
    let has_returned_there =
        address != 0 && address == context.get_instruction_pointer() && address == last_popped;
    has_returned_there.then(|| {
        new_evidence(Cause::CorruptStack, format!("a function returned to {address:#x}, where no code is"))
    })
}

fn of_instruction(info: &ExceptionInfo, is_access: bool) -> Option<Evidence> {
    use CrashInconsistency::{IntDivByZeroNotPossible, PrivInstructionCrashWithoutPrivInstruction};
    let instruction = info.instruction_str.as_deref().unwrap_or_default();
    let is_impossible =
        |it: &_| matches!(it, IntDivByZeroNotPossible | PrivInstructionCrashWithoutPrivInstruction);
    if info.inconsistencies.iter().any(is_impossible) {
        return Some(new_evidence(Cause::Hardware, format!("`{instruction}` cannot raise {}", info.reason)));
    }
    if !is_access {
        return None;
    }
    if instruction.starts_with("ret") {
        return Some(new_evidence(Cause::CorruptStack, "a function's return address was overwritten".into()));
    }
    let address = match info.adjusted_address {
        Some(AdjustedAddress::NonCanonical(address)) => address.0,
        _ => info.address.0,
    };
    info.possible_bit_flips.iter().find_map(|flip| {
        let (right, difference) = (flip.address.0, flip.address.0 ^ address);
        let bit = difference.trailing_zeros();
        let is_likely = right != 0 && difference.is_power_of_two() && bit >= LOWEST_FLIPPED_BIT;
        (is_likely && !flip.details.poison_registers).then(|| {
            new_evidence(
                Cause::BitFlip,
                format!("{address:#x} differs from the mapped address {right:#x} in bit {bit} alone"),
            )
        })
    })
}

fn new_evidence(cause: Cause, detail: String) -> Evidence {
    Evidence { cause, detail }
}
