//! The life cycle of an investigation: it is opened, gains a part with each stage's event, and finishes once.

mod opening;
pub(crate) mod policy;
mod retention;
mod stages;
mod timeline;
mod verdict;
mod waiting;

pub(crate) use opening::{Plan, open};
pub(crate) use retention::remove_older;
pub(crate) use stages::{abridged, cancel, finish_overdue, handle_event};
pub(crate) use waiting::open_for_waiting;
