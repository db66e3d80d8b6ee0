//! Suspicious lines and the frames of a trace vote for the commits that touched them.
//!
//! As in Fonte (An et al., ICSE 2023), a voter's weight is one over its rank, and each later change
//! to the same place weakens the vote.

use std::collections::HashSet;

use inquest_stacktrace::{Frame, PathIndex, Trace, short_name};

use crate::change::Change;
use crate::error::Result;
use crate::history::{Action, File, Place, Scope, Tracer};
use crate::{Query, Range, Repository, SuspiciousLine};

/// Only this many of the most suspicious lines, and of a trace's frames, vote.
const MAX_VOTING_LINES: usize = 100;
const MAX_VOTING_FRAMES: usize = 30;
/// A frame whose path fits more files than this says nothing.
const MAX_FILES_PER_FRAME: usize = 8;
/// What remains of a vote after each later change to the same place.
const DECAY: f64 = 0.9;
/// A change anywhere in a frame's function, beside a change to the frame's own line.
const FUNCTION_WEIGHT: f64 = 0.5;
/// The same for a suspicious line. It is less, since the function's other lines vote for themselves.
const LINE_FUNCTION_WEIGHT: f64 = 0.1;
/// A change to a function that a frame's line calls, and how many such functions vote.
const CALLEE_WEIGHT: f64 = 0.25;
const MAX_CALLEES: usize = 8;
const REMOVAL_WEIGHT: f64 = 0.8;
const MOVE_WEIGHT: f64 = 0.5;
/// The stacks that allocated or freed the memory, or wrapped the exception, beside the one that failed.
const RELATED_STACK_WEIGHT: f64 = 0.5;

/// Who voted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Electorate {
    Lines,
    Frames,
}

/// One voter's support for one commit.
pub(crate) struct Vote {
    pub(crate) electorate: Electorate,
    pub(crate) weight: f64,
    pub(crate) reason: String,
    /// What the commit touched, as it was numbered in that commit.
    pub(crate) place: Option<(Scope, Place)>,
}

struct Voter {
    electorate: Electorate,
    scope: Scope,
    place: Place,
    weight: f64,
    /// The voter in words, to follow a verb.
    description: String,
}

/// A function that is known only by its name.
struct NameVoter {
    name: String,
    weight: f64,
    description: String,
}

/// The votes for each commit of the range, the strongest first.
pub(crate) fn collect(
    repository: &Repository,
    range: &Range,
    changes: &[Change],
    query: &Query,
) -> Result<Vec<Vec<Vote>>> {
    let mut votes: Vec<Vec<Vote>> = changes.iter().map(|_| Vec::new()).collect();
    if query.trace.is_none() && query.lines.is_empty() {
        return Ok(votes);
    }
    let files = repository.files(range.bad)?;
    let mut roll = Roll {
        tracer: Tracer::new(repository),
        range,
        index: PathIndex::new(files.iter().filter(|file| query.filter.accepts(file))),
        subfolder: repository.subfolder(),
        voters: Vec::new(),
        by_name: Vec::new(),
    };
    roll.add_lines(query.lines)?;
    for (weight, label, frames) in query.trace.into_iter().flat_map(stacks) {
        roll.add_frames(frames, weight, &label)?;
    }
    for voter in &roll.by_name {
        vote_by_name(voter, changes, &mut votes);
    }

    let Roll { mut tracer, voters, .. } = roll;
    let targets: Vec<_> = voters.iter().map(|voter| (voter.scope, voter.place.clone())).collect();
    let set_aside = range.commits.iter().zip(changes).filter(|(_, change)| change.set_aside.is_some());
    let transparent: HashSet<_> = set_aside.map(|(commit, _)| commit.id).collect();
    for touch in tracer.follow_back(range, &targets, &transparent)? {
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

fn vote_by_name(voter: &NameVoter, changes: &[Change], votes: &mut [Vec<Vote>]) {
    let mut weight = voter.weight;
    for (change, votes) in changes.iter().zip(votes).filter(|(change, _)| change.set_aside.is_none()) {
        let place = change.files.iter().find_map(|file| {
            let edit = file
                .edits
                .iter()
                .find(|edit| edit.functions.iter().any(|function| function.name == voter.name))?;
            Some((Scope::Line, Place { path: file.path.clone(), line: edit.new.start }))
        });
        if place.is_some() {
            let reason = format!("changed {}, {}", voter.name, voter.description);
            votes.push(Vote { electorate: Electorate::Frames, weight, reason, place });
            weight *= DECAY;
        }
    }
}

/// Finds the voters' places at `bad`.
struct Roll<'a> {
    tracer: Tracer<'a>,
    range: &'a Range,
    index: PathIndex,
    subfolder: &'a str,
    voters: Vec<Voter>,
    by_name: Vec<NameVoter>,
}

impl Roll<'_> {
    fn add_lines(&mut self, lines: &[SuspiciousLine]) -> Result<()> {
        let mut lines: Vec<&SuspiciousLine> =
            lines.iter().filter(|line| line.score > 0.0 && line.line > 0).collect();
        lines.sort_by(|a, b| b.score.total_cmp(&a.score));
        let mut first = 1;
        let mut ranked = Vec::new();
        for tie in lines.chunk_by(|a, b| a.score == b.score) {
            // Lines with one score share their ranks' weight, so that their order does not matter.
            let weight =
                (first..first + tie.len()).map(|rank| 1.0 / rank as f64).sum::<f64>() / tie.len() as f64;
            ranked.extend(tie.iter().map(|line| (*line, first, weight)));
            first += tie.len();
        }
        for (line, rank, weight) in ranked.into_iter().take(MAX_VOTING_LINES) {
            let Some(path) = self.index.resolve_path(&line.file).unique().map(str::to_owned) else {
                continue;
            };
            let Some(file) = self.tracer.file(self.range.bad, &path)? else { continue };
            let place = Place { path, line: line.line as usize - 1 };
            let label = format!("suspicious line {rank}");
            if let Some(function) = file.source.function_at(place.line) {
                let start = Place { line: function.lines.start, ..place.clone() };
                let description = format!("{}, which holds {label}", function.name);
                self.add(
                    Electorate::Lines,
                    Scope::Function,
                    start,
                    weight * LINE_FUNCTION_WEIGHT,
                    description,
                );
            }
            if place.line < file.source.line_count() {
                let description = format!("{}:{}, {label}", place.path, line.line);
                self.add(Electorate::Lines, Scope::Line, place, weight, description);
            }
        }
        Ok(())
    }

    fn add_frames(&mut self, frames: &[Frame], stack_weight: f64, label: &str) -> Result<()> {
        let on_stack: HashSet<&str> = frames.iter().map(|frame| short_name(&frame.function)).collect();
        let mut seen = HashSet::new();
        // Frames of other people's code take no rank. Those without a file may be ours.
        let (mut rank, mut fileless) = (0, 0);
        for (number, frame) in frames.iter().enumerate() {
            // A recursion's frames vote once.
            if rank.max(fileless) == MAX_VOTING_FRAMES
                || !seen.insert((&frame.function, &frame.file, frame.line))
            {
                continue;
            }
            let name = short_name(&frame.function);
            if frame.file.is_empty() {
                fileless += 1;
                let weight = stack_weight * FUNCTION_WEIGHT / (rank + fileless) as f64;
                self.add_name(name, weight, "which the trace names".to_owned());
                continue;
            }
            let files = self.files_of(frame, name)?;
            rank += usize::from(!files.is_empty());
            let label = format!("frame {} of {label}", number + 1);
            for file in &files {
                let weight = stack_weight / rank as f64 / files.len() as f64;
                let Some(line) = self.add_frame(file, frame, weight, &label) else { continue };
                // A function that has returned is on no stack, yet its result may be what went wrong.
                let callees = file.source.calls_on(line).filter(|callee| !on_stack.contains(callee));
                for callee in callees.take(MAX_CALLEES) {
                    self.add_name(callee, weight * CALLEE_WEIGHT, format!("which is called at {label}"));
                }
            }
        }
        Ok(())
    }

    /// Adds a frame's function and line. Returns the line, if it can be trusted.
    fn add_frame(&mut self, file: &File, frame: &Frame, weight: f64, label: &str) -> Option<usize> {
        let name = short_name(&frame.function);
        let line = frame.line.and_then(|line| (line as usize).checked_sub(1));
        let line = line.filter(|&line| line < file.source.line_count());
        let enclosing = line.and_then(|line| file.source.function_at(line));
        // A report from another version has stale line numbers, but the function's name still holds.
        let named = file.source.function_named(name).filter(|_| enclosing.is_none_or(|f| f.name != name));
        let at = |line| Place { path: file.path.clone(), line };
        if let Some(function) = named.or(enclosing) {
            let (start, description) = (at(function.lines.start), format!("{}, {label}", function.name));
            self.add(Electorate::Frames, Scope::Function, start, weight * FUNCTION_WEIGHT, description);
        }
        let line = line.filter(|_| named.is_none())?;
        self.add(
            Electorate::Frames,
            Scope::Line,
            at(line),
            weight,
            format!("{}:{}, {label}", file.path, line + 1),
        );
        Some(line)
    }

    fn add_name(&mut self, name: &str, weight: f64, description: String) {
        if !self.by_name.iter().any(|voter| voter.name == name) {
            self.by_name.push(NameVoter { name: name.to_owned(), weight, description });
        }
    }

    /// Among files that fit a frame's path, those with its function win, then those in the opened folder.
    fn files_of(&mut self, frame: &Frame, name: &str) -> Result<Vec<File>> {
        let mut files = Vec::new();
        for path in self.index.resolve(frame).candidates().into_iter().take(4 * MAX_FILES_PER_FRAME) {
            files.extend(self.tracer.file(self.range.bad, path)?);
        }
        let fit = |file: &File| {
            (
                file.source.function_named(name).is_some(),
                std::path::Path::new(&file.path).starts_with(self.subfolder),
            )
        };
        let best = files.iter().map(fit).max();
        files.retain(|file| Some(fit(file)) == best);
        Ok(if files.len() > MAX_FILES_PER_FRAME { Vec::new() } else { files })
    }

    /// Voters for one place join, under the description of the first.
    fn add(&mut self, electorate: Electorate, scope: Scope, place: Place, weight: f64, description: String) {
        let same = |voter: &&mut Voter| {
            (voter.electorate, voter.scope) == (electorate, scope) && voter.place == place
        };
        match self.voters.iter_mut().find(same) {
            Some(voter) => voter.weight += weight,
            None => self.voters.push(Voter { electorate, scope, place, weight, description }),
        }
    }
}
