//! Reads JVM thread dumps from `jstack`, `kill -3`, `ThreadInfo` and Android.

use super::frames::frame_at;
use super::heading::starts_exception;
use crate::reader::Parsed;
use crate::reader::lines::MAX_MESSAGE_LINES;
use crate::reader::stack::push_frame;
use crate::text::field;
use crate::{Format, MAX_THREADS, ReportKind, Thread, ThreadState, Trace};

/// The maximum number of locks recorded for one thread.
const MAX_LOCKS: usize = 32;
const ID_MARKS: [&str; 3] = ["#", "Id=", "tid="];
const WAITS: [&str; 4] =
    ["waiting to lock ", "parking to wait for ", "blocked on ", "waiting to re-lock in wait() "];

pub(in crate::formats) fn read(_: &[&str], lines: &[&str]) -> Option<Parsed> {
    heading(lines[0])?;
    let mut threads: Vec<Thread> = Vec::new();
    // The thread named `main`, or else the first non-daemon thread.
    let mut default_index = None;
    // A thread in `Object.wait` is shown as locking the monitor that it has released.
    let mut released = "";
    let (mut next, mut end, mut is_open) = (0, 0, false);
    while let Some(line) = lines.get(next).map(|line| line.trim_start()) {
        let thread = threads.last_mut().filter(|_| is_open);
        let mut length = 1;
        if let Some(state) = heading(line) {
            if threads
                .first()
                .is_some_and(|first| first.state.id == state.id && first.state.name == state.name)
            {
                break;
            }
            threads.pop_if(|thread| thread.frames.is_empty());
            default_index = default_index.filter(|default_index| *default_index < threads.len());
            if state.name == "main" || (default_index.is_none() && !line.contains(" daemon ")) {
                default_index = Some(threads.len());
            }
            (is_open, released) = (threads.len() < MAX_THREADS, "");
            threads.extend(is_open.then(|| Thread { state, frames: Vec::new() }));
        } else if let Some((frame, lines)) = frame_at(&lines[next..]) {
            thread.into_iter().zip([frame]).for_each(|(thread, frame)| push_frame(&mut thread.frames, frame));
            length = lines;
        } else if let Some(note) = line.strip_prefix("- ") {
            thread
                .into_iter()
                .for_each(|thread| record_lock(&mut thread.state, note.trim_start(), &mut released));
        } else if line.starts_with("Found ") && line.contains("deadlock") {
            // The stacks that follow are repeats.
            is_open = false;
        } else if next > end + MAX_MESSAGE_LINES
            || line.starts_with("Full thread dump")
            || (!line.contains("Thread.State") && starts_exception(line))
        {
            break;
        } else {
            next += 1;
            continue;
        }
        next += length;
        end = next;
    }
    threads.pop_if(|thread| thread.frames.is_empty());
    let mut trace = Trace { format: Format::Java, report_kind: ReportKind::Hang, ..Trace::default() };
    let selected = Thread::most_blocked(
        &threads,
        default_index.filter(|default_index| *default_index < threads.len()).unwrap_or(0),
    );
    trace.set_threads(threads, selected);
    Some(Parsed::new(trace, end))
}

/// Reads `"name" #12 daemon prio=5 …`, or `"name" Id=12 BLOCKED on lock owned by "other" Id=13`.
pub(super) fn heading(line: &str) -> Option<ThreadState> {
    let (name, rest) = line.trim_start().strip_prefix('"')?.split_once("\" ")?;
    if !["prio=", "Id=", "tid="].iter().any(|mark| rest.contains(mark)) {
        return None;
    }
    let id = |text: &str| {
        ID_MARKS.iter().find_map(|mark| text.split(' ').find_map(|word| word.strip_prefix(mark))).map(field)
    };
    let (own, owner) = rest.split_once(" owned by ").unwrap_or((rest, ""));
    let (id, blocked_by) = (id(own).unwrap_or_default(), id(owner).unwrap_or_default());
    Some(ThreadState { id, name: field(name), blocked_by, ..ThreadState::default() })
}

/// Records a note such as `locked <0x7f> (a Class)`. A note with only a lock is one of the thread's ownable
/// synchronizers.
fn record_lock<'t>(state: &mut ThreadState, note: &'t str, released: &mut &'t str) {
    let lock = |text: &'t str| text.split_whitespace().next().unwrap_or_default().trim_matches(['<', '>']);
    if let Some(wanted) = WAITS.iter().find_map(|words| note.strip_prefix(words)) {
        (state.waits_for, *released) = (field(lock(wanted)), lock(wanted));
        if let Some((_, owner)) = wanted.split_once("held by thread ") {
            state.blocked_by = field(lock(owner));
        }
    } else if let Some(awaited) = note.strip_prefix("waiting on ") {
        *released = lock(awaited);
    } else {
        let held = lock(note.strip_prefix("locked ").unwrap_or(note));
        if (held.starts_with("0x") || held.contains('@'))
            && held != *released
            && state.holds.len() < MAX_LOCKS
        {
            state.holds.push(field(held));
        }
    }
}
