//! An event's exceptions and threads as a trace.

use inquest_stacktrace::{MAX_RELATED, RelatedStack, ReportKind, Role, Thread, ThreadState, Trace};
use serde_json::Value;

use super::{
    context::context,
    frames::{Reader, listed_frames},
};
use crate::json::{entries, items, number, text};

/// How SDKs say that an application stopped responding.
const HANG_MECHANISMS: [&str; 4] = ["ANR", "AppHang", "AppExitInfo", "MainThreadHang"];
/// The types in `held_locks` of a lock that is held, and of one that the thread waits to take.
const LOCKED: u64 = 1;
const BLOCKED: u64 = 8;

pub(super) fn trace(event: &Value) -> Trace {
    let reader = Reader::of(event);
    let chain = chain(items(&event["exception"]));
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
    let stacks: Vec<_> =
        [own].iter().chain(&wrapping).map(|holder| listed_frames(holder).collect()).collect();
    let wrappers = wrapping.iter().map(|wrapper| RelatedStack {
        role: Role::Wrapper,
        title: reader.kind(wrapper),
        message: text(&wrapper["value"]),
        frames: reader.frames(wrapper),
    });
    let mut trace = Trace {
        format: reader.format,
        kind: reader.kind(exception),
        message: text(&exception["value"]),
        frames: reader.frames(own),
        context: context(event, &stacks).into(),
        related: wrappers.collect(),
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

/// The exceptions from the one that started it all to the one that was raised last. Of a group of
/// exceptions, the first member is followed.
fn chain(exceptions: &[Value]) -> Vec<&Value> {
    let id = |exception: &Value, key| number(&exception["mechanism"][key]);
    let Some(root) = exceptions.last().filter(|last| id(last, "exception_id").is_some()) else {
        return exceptions.iter().filter(|exception| exception.is_object()).collect();
    };
    let mut chain = vec![root];
    while chain.len() <= MAX_RELATED {
        let parent = id(chain[0], "exception_id");
        let children =
            exceptions.iter().filter(|it| id(it, "parent_id") == parent && id(it, "exception_id") > parent);
        let Some(first) = children.min_by_key(|child| id(child, "exception_id")) else { break };
        chain.insert(0, first);
    }
    chain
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
