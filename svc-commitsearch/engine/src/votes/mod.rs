//! Lets the locations that a failure points to vote for the commits that touched them.
//!
//! As in Fonte (An et al., ICSE 2023), a voter's weight is the inverse of its rank, and each later change to the same
//! location weakens the vote. Lines and frames (`voters`) are followed back through the history. Names in the symptom
//! (`mentions`) are only looked up in each commit's change (`named`).

mod mentions;
mod named;
mod vote;
mod voters;

use inquest_stacktrace::{Frame, Trace};
use mentions::Mentions;
use vote::{DECAY, MAX_VOTING_FRAMES};
pub(crate) use vote::{Vote, VoteKind};
use voters::VoterSet;

use crate::change::Change;
use crate::error::Result;
use crate::history::Action;
use crate::{PathFilter, Query, Range, Repository};

const REMOVAL_WEIGHT: f64 = 0.8;
const MOVE_WEIGHT: f64 = 0.5;
/// The weight of a stack that allocated or freed the memory, or wrapped the exception, relative to the failing stack.
const RELATED_STACK_WEIGHT: f64 = 0.5;

/// Collects the votes for each commit of the range, strongest first.
pub(crate) fn collect(
    (repository, range, filter): (&Repository, &Range, &PathFilter),
    changes: &[Change],
    query: &Query,
) -> Result<Vec<Vec<Vote>>> {
    let mut votes: Vec<Vec<Vote>> = changes.iter().map(|_| Vec::new()).collect();
    let mentions = Mentions::of(query.symptom);
    let stacks =
        query.trace.map_or_else(|| vec![(1.0, "the symptom".to_owned(), &mentions.locations[..])], stacks);
    let mut voter_set = VoterSet::new(repository, range, filter);
    voter_set.add_lines(query.lines)?;
    for (weight, title, frames) in &stacks {
        voter_set.add_frames(frames, *weight, title, query.trace.is_some())?;
        named::vote_by_package(frames, *weight, title, changes, &mut votes);
    }
    voter_set.add_mentions(&mentions)?;
    voter_set.apply_labels(query.lines)?;
    named::vote_by_name(&voter_set.by_name, changes, &mut votes);
    let message = query.trace.map(|trace| mentions::names_in(&trace.message)).unwrap_or_default();
    named::vote_by_use(VoteKind::MessageNames, &message, "the failure's message", changes, &mut votes);
    named::vote_by_use(VoteKind::LineNames, &voter_set.top_names, "the failing line", changes, &mut votes);
    named::vote_by_file(&voter_set.frame_files, changes, &mut votes);
    named::vote_by_message(&mentions.text, changes, &mut votes);

    let VoterSet { mut tracer, voters, .. } = voter_set;
    let targets: Vec<_> = voters.iter().map(|voter| (voter.scope, voter.location.clone())).collect();
    for touch in tracer.follow_back(range, changes, &targets)? {
        let voter = &voters[touch.target];
        let (verb, strength) = match touch.action {
            Action::Changed => ("changed", 1.0),
            Action::Added => ("added", 1.0),
            Action::RemovedBeside => ("removed code next to", REMOVAL_WEIGHT),
            Action::Moved => ("moved", MOVE_WEIGHT),
        };
        votes[touch.commit].push(Vote {
            kind: voter.kind,
            weight: voter.weight * strength * DECAY.powf(f64::from(touch.later)),
            reason: format!("{verb} {}", voter.description),
            location: Some((voter.scope, touch.location)),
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
