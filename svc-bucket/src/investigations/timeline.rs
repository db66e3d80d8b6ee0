//! The list of an investigation's events.

use inquest_proto::stages::Stage;
use inquest_proto::time;
use inquest_proto::v1::{Investigation, StageOutcome, TimelineEntry};

/// A full timeline drops its oldest entries, but keeps those of the first revision.
const MAX_TIMELINE_ENTRIES: usize = 100;
/// The entries of the first revision: one for opening, one for each stage, and one for finishing.
const FIRST_REVISION_ENTRIES: usize = Stage::ALL.len() + 2;

pub(super) fn add(
    investigation: &mut Investigation,
    event: &str,
    revision: u32,
    outcome: Option<StageOutcome>,
) {
    let timeline = &mut investigation.timeline;
    if timeline.len() == MAX_TIMELINE_ENTRIES {
        timeline.remove(FIRST_REVISION_ENTRIES);
    }
    timeline.push(TimelineEntry { event: event.to_owned(), time: Some(time::now()), revision, outcome });
}
