//! Places that the failure points to vote for the commits that touched them.
//!
//! As in Fonte (An et al., ICSE 2023), a voter's weight is one over its rank, and each later change
//! to the same place weakens the vote. Lines and frames are followed through the history (`roll`). What the
//! symptom only names (`mentions`) is looked up in each commit's change (`named`).

mod mentions;
mod named;
mod roll;

use inquest_stacktrace::{Frame, Trace};
use mentions::Mentions;
use roll::Roll;

use crate::change::Change;
use crate::error::Result;
use crate::history::{Action, Place, Scope};
use crate::{PathFilter, Query, Range, Repository};

/// Only this many of a trace's frames, and of its stacks, vote.
const MAX_VOTING_FRAMES: usize = 30;
/// What remains of a vote after each later change to the same place.
const DECAY: f64 = 0.9;
const REMOVAL_WEIGHT: f64 = 0.8;
const MOVE_WEIGHT: f64 = 0.5;
/// The stacks that allocated or freed the memory, or wrapped the exception, beside the one that failed.
const RELATED_STACK_WEIGHT: f64 = 0.5;

/// Who voted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Electorate {
    /// Lines that a person has labelled faulty.
    Labels,
    Lines,
    /// The line of the innermost frame in the repository.
    TopLine,
    /// The other frames' lines, and all frames' functions, callees and packages.
    Frames,
    /// Lines above a frame's in its function that use the same names.
    Feeders,
    /// Names that the failure's message has, and those of the innermost frame's line.
    MessageNames,
    LineNames,
    /// The files of the frames.
    Files,
    /// Functions that the symptom names, that its tests call, or that print its words.
    Functions,
}

impl Electorate {
    pub(crate) fn is_frame(self) -> bool {
        matches!(self, Self::TopLine | Self::Frames)
    }
}

/// One voter's support for one commit.
pub(crate) struct Vote {
    pub(crate) electorate: Electorate,
    pub(crate) weight: f64,
    pub(crate) reason: String,
    /// What the commit touched, as it was numbered in that commit.
    pub(crate) place: Option<(Scope, Place)>,
}

/// The votes for each commit of the range, the strongest first.
pub(crate) fn collect(
    (repository, range, filter): (&Repository, &Range, &PathFilter),
    changes: &[Change],
    query: &Query,
) -> Result<Vec<Vec<Vote>>> {
    let mut votes: Vec<Vec<Vote>> = changes.iter().map(|_| Vec::new()).collect();
    let mentions = Mentions::of(query.symptom);
    let stacks =
        query.trace.map_or_else(|| vec![(1.0, "the symptom".to_owned(), &mentions.places[..])], stacks);
    let mut roll = Roll::new(repository, range, filter);
    roll.add_lines(query.lines)?;
    for (weight, label, frames) in &stacks {
        roll.add_frames(frames, *weight, label, query.trace.is_some())?;
        named::vote_by_package(frames, *weight, label, changes, &mut votes);
    }
    roll.add_mentions(&mentions)?;
    roll.apply_labels(query.lines)?;
    named::vote_by_name(&roll.by_name, changes, &mut votes);
    let message = query.trace.map(|trace| mentions::names_in(&trace.message)).unwrap_or_default();
    named::vote_by_use(Electorate::MessageNames, &message, "the failure's message", changes, &mut votes);
    named::vote_by_use(Electorate::LineNames, &roll.top_names, "the failing line", changes, &mut votes);
    named::vote_by_file(&roll.frame_files, changes, &mut votes);
    named::vote_by_message(&mentions.text, changes, &mut votes);

    let Roll { mut tracer, voters, .. } = roll;
    let targets: Vec<_> = voters.iter().map(|voter| (voter.scope, voter.place.clone())).collect();
    for touch in tracer.follow_back(range, changes, &targets)? {
        let voter = &voters[touch.target];
        let (verb, strength) = match touch.action {
            Action::Changed => ("changed", 1.0),
            Action::Added => ("added", 1.0),
            Action::RemovedBeside => ("removed code next to", REMOVAL_WEIGHT),
            Action::Moved => ("moved", MOVE_WEIGHT),
        };
        votes[touch.commit].push(Vote {
            electorate: voter.electorate,
            weight: voter.weight * strength * DECAY.powf(f64::from(touch.later)),
            reason: format!("{verb} {}", voter.description),
            place: Some((voter.scope, touch.place)),
        });
    }
    for votes in &mut votes {
        votes.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    }
    Ok(votes)
}

fn stacks(trace: &Trace) -> Vec<(f64, String, &[Frame])> {
    let related = trace
        .related
        .iter()
        .map(|stack| (RELATED_STACK_WEIGHT, "a related stack".to_owned(), &stack.frames[..]));
    let blockers =
        trace.blockers().map(|thread| (1.0, "the thread that holds the lock".to_owned(), &thread.frames[..]));
    [(1.0, "the trace".to_owned(), &trace.frames[..])]
        .into_iter()
        .chain(blockers)
        .chain(related)
        .take(MAX_VOTING_FRAMES)
        .collect()
}
