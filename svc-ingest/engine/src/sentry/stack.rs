//! Converts an event's exceptions and threads to a trace.

use inquest_stacktrace::{MAX_RELATED, RelatedStack, ReportKind, Role, Thread, ThreadState, Trace};
use serde_json::Value;

use super::{
    chain::Chain,
    context::context,
    frames::{FrameReader, listed_frames},
};
use crate::json::{entries, items, number, text};

/// The mechanism types with which SDKs report that an application stopped responding.
const HANG_MECHANISMS: [&str; 5] =
    ["ANR", "AppHang", "AppExitInfo", "HistoricalAppExitInfo", "MainThreadHang"];
/// The lock types in `held_locks`: a lock that the thread holds, and a lock that it is waiting for.
const LOCKED: u64 = 1;
const BLOCKED: u64 = 8;

pub(super) fn trace(event: &Value) -> Trace {
    let reader = FrameReader::of(event);
    let Chain { causes: chain, handled } = Chain::of(items(&event["exception"]), reader.format);
    let has_stack = |exception: &&Value| !items(&exception["stacktrace"]["frames"]).is_empty();
    let start = chain.iter().position(has_stack).unwrap_or(0);
    let exception = chain.get(start).copied().unwrap_or(&Value::Null);

    let threads = items(&event["threads"]);
    let thread_id = text(&exception["thread_id"]);
    let named = threads.iter().position(|thread| !thread_id.is_empty() && text(&thread["id"]) == thread_id);
    let marked = |mark| threads.iter().position(|thread| thread[mark] == true);
    let failed = named.or_else(|| ["crashed", "current", "main"].into_iter().find_map(marked));
    let failed = failed.or((threads.len() == 1).then_some(0));
    let thread = failed.map_or(&Value::Null, |position| &threads[position]);
    let others = threads.iter().enumerate().filter(|(position, _)| Some(*position) != failed);

    let own = [exception, thread, event].into_iter().find(|holder| has_stack(holder)).unwrap_or(exception);
    let wrapping: Vec<&Value> = chain.iter().skip(start + 1).take(MAX_RELATED).copied().collect();
    let handled = handled.filter(|it| has_stack(it) && wrapping.len() < MAX_RELATED);
    let stacks: Vec<_> =
        [own].iter().chain(&wrapping).chain(&handled).map(|holder| listed_frames(holder).collect()).collect();
    let related = |role, exception: &Value| RelatedStack {
        role,
        title: reader.kind(exception),
        message: text(&exception["value"]),
        frames: reader.frames(exception),
    };
    let wrappers = wrapping.iter().map(|wrapper| related(Role::Wrapper, wrapper));
    let mut trace = Trace {
        format: reader.format,
        kind: reader.kind(exception),
        message: text(&exception["value"]),
        frames: reader.frames(own),
        context: context(event, &stacks).into(),
        related: wrappers.chain(handled.map(|it| related(Role::Other, it))).collect(),
        thread: state(thread),
        threads: others.map(|(_, it)| Thread { state: state(it), frames: reader.frames(it) }).collect(),
        fault_address: number(&exception["mechanism"]["data"]["relevant_address"]),
        modules: reader.modules,
        ..Trace::default()
    };
    if chain.is_empty() {
        trace.report_kind = ReportKind::Custom;
        trace.kind = "message".into();
        trace.message = std::mem::take(&mut trace.context.logged_message);
    } else if chain.iter().any(|it| HANG_MECHANISMS.iter().any(|name| it["mechanism"]["type"] == *name)) {
        trace.report_kind = ReportKind::Hang;
    }
    trace
}

fn state(thread: &Value) -> ThreadState {
    let mut state =
        ThreadState { id: text(&thread["id"]), name: text(&thread["name"]), ..Default::default() };
    for (address, lock) in entries(&thread["held_locks"]) {
        match number(&lock["type"]) {
            Some(LOCKED) => state.holds.push(address),
            Some(BLOCKED) => (state.waits_for, state.blocked_by) = (address, text(&lock["thread_id"])),
            _ => {}
        }
    }
    state
}
