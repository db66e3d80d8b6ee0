//! The label that this client sends.

use inquest_platform::ids;
use inquest_proto::v1::{Label, Report};
use inquest_stacktrace::{Frame, ReportKind, Trace, file_name};

/// A fault below this address is taken for a null pointer's.
const NULL_PAGE_BYTES: u64 = 4096;
/// A longer number in a message is an address or an id, and no error code.
const MAX_CODE_DIGITS: usize = 4;

/// Where the program stopped, with a digest of all else that decides its bucket. So a failure is only
/// counted by its label if the server has seen the very same one.
pub(crate) fn of(report: &Report, trace: &Trace) -> Label {
    let mut trace = trace.clone();
    // Even a digest of a secret would help to guess it.
    inquest_ingest_engine::scrub::trace(&mut trace);
    let mut parts = vec![trace.format.name().into(), trace.kind.clone(), message(&trace)];
    parts.extend([&report.fingerprint, &trace.fingerprint].into_iter().flat_map(|it| report.filled(it)));
    parts.extend(trace.fault_address.map(|address| (address < NULL_PAGE_BYTES).to_string()));
    parts.extend(trace.evidence.iter().map(|evidence| format!("{:?}", evidence.cause)));
    parts.extend(
        trace.modules.iter().map(|module| format!("{} {}", file_name(&module.path), module.build_id)),
    );
    let threads = trace.threads.iter().filter(|_| trace.report_kind == ReportKind::Hang).map(|it| &it.frames);
    for stack in [&trace.frames].into_iter().chain(trace.related.iter().map(|it| &it.frames)).chain(threads) {
        parts.extend(stack.iter().map(place).chain([String::new()]));
    }
    let stack_digest = ids::derived(&parts.iter().map(String::as_str).collect::<Vec<_>>());
    Label { stack_digest, ..Label::of(report, &(&trace).into()) }
}

fn message(trace: &Trace) -> String {
    let is_lasting = |word: &&str| {
        trace.frames.is_empty()
            || word.len() <= MAX_CODE_DIGITS
            || !word.starts_with(|it: char| it.is_ascii_digit())
    };
    trace.message.split(|it: char| !it.is_alphanumeric()).filter(is_lasting).collect::<Vec<_>>().join(" ")
}

/// Addresses differ from run to run, so one counts only where there is nothing else.
fn place(frame: &Frame) -> String {
    let address = frame.offset.or(frame.address.filter(|_| frame.function.is_empty()));
    format!("{frame} {} {address:?}", file_name(&frame.module))
}
