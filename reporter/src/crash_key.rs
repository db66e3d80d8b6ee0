//! Computes the crash key that a client sends in the first phase. The API calls it `Label`.

use inquest_platform::ids;
use inquest_proto::v1::{Label, Report};
use inquest_stacktrace::{Frame, ReportKind, Trace, file_name};

/// A fault below this address counts as a null pointer dereference.
const NULL_PAGE_BYTES: u64 = 4096;
/// A longer number in a message is treated as an address or an id, and not as an error code.
const MAX_CODE_DIGITS: usize = 4;

/// Returns the crash key: the location at which the program stopped, and a digest of everything else that determines
/// the bucket. The server therefore counts a failure by its crash key only if it has already seen an identical failure.
pub(crate) fn of(report: &Report, trace: &Trace) -> Label {
    let mut trace = trace.clone();
    // Secrets are removed first, because even a digest of a secret helps an attacker to guess it.
    inquest_ingest_engine::scrub::trace(&mut trace);
    let mut parts = vec![trace.format.name().into(), trace.kind.clone(), stable_message(&trace)];
    parts.extend(
        [&report.fingerprint, &trace.fingerprint].into_iter().flat_map(|it| report.expand_fingerprint(it)),
    );
    parts.extend(trace.fault_address.map(|address| (address < NULL_PAGE_BYTES).to_string()));
    parts.extend(trace.evidence.iter().map(|evidence| format!("{:?}", evidence.cause)));
    parts.extend(
        trace.modules.iter().map(|module| format!("{} {}", file_name(&module.path), module.build_id)),
    );
    let threads = trace.threads.iter().filter(|_| trace.report_kind == ReportKind::Hang).map(|it| &it.frames);
    for stack in [&trace.frames].into_iter().chain(trace.related.iter().map(|it| &it.frames)).chain(threads) {
        parts.extend(stack.iter().map(frame_identity).chain([String::new()]));
    }
    let stack_digest = ids::derived(&parts.iter().map(String::as_str).collect::<Vec<_>>());
    Label { stack_digest, ..Label::of(report, &(&trace).into()) }
}

/// Returns the trace's message without the numbers that vary from run to run.
fn stable_message(trace: &Trace) -> String {
    let is_stable = |word: &&str| {
        trace.frames.is_empty()
            || word.len() <= MAX_CODE_DIGITS
            || !word.starts_with(|it: char| it.is_ascii_digit())
    };
    trace.message.split(|it: char| !it.is_alphanumeric()).filter(is_stable).collect::<Vec<_>>().join(" ")
}

/// Returns the text that identifies a frame. Absolute addresses vary from run to run, so an address is used only if the
/// frame has neither an offset nor a function name.
fn frame_identity(frame: &Frame) -> String {
    let address = frame.offset.or(frame.address.filter(|_| frame.function.is_empty()));
    format!("{frame} {} {address:?}", file_name(&frame.module))
}
