//! Repairs an answer that missed its goal.
//!
//! The answer is traced. Its run either reaches the goal with new concrete values, or shows the branch that rejected
//! the answer, such as a checksum test. That branch is then solved too.

use std::collections::HashMap;

use inquest_symex_runner::{Event, ExecutionTrace, Input, Program, Record};
use inquest_symex_search::clock::Instant;

use super::attempt::GoalAttempt;
use super::goal::Goal;
use super::path::Span;
use super::{Method, Path, Solver};
use crate::Error;

const MAX_STEPS: usize = 6;
/// The bytes of a decision are locked only if there are at most this many.
const MAX_LOCKED_BYTES: usize = 16;

impl Solver {
    pub(super) fn repair(
        &mut self,
        attempt: &mut GoalAttempt,
        miss: Input,
        deadline: Instant,
    ) -> Result<bool, Error> {
        let program = &attempt.evaluator.executor().campaign.program;
        let mut input = miss.clone();
        for _ in 0..MAX_STEPS {
            if Instant::now() > deadline || attempt.evaluator.executor().is_out_of_time() {
                break;
            }
            let mut path = Path::new(attempt.evaluator.executor().trace(&input)?, input, program);
            let goal = match attempt.goal.again_in(attempt.path, &path, program) {
                Some(goal) => goal,
                None => {
                    let Some((diverged_at, goal)) = last_divergence(attempt, &path, program) else { break };
                    path.locked = to_keep(attempt, &miss, diverged_at);
                    goal
                }
            };
            let mut step = GoalAttempt::new(&mut path, &goal, attempt.evaluator);
            let is_met = self.try_cheap_solvers(&mut step)? || self.try_arithmetic(&mut step, deadline)?;
            attempt.is_productive |= step.is_productive;
            let Some(answer) = step.answer.filter(|_| is_met) else { break };
            input = answer.clone();
            if attempt.replay(vec![answer], Method::Repair)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn decision(trace: &ExecutionTrace, record: &Record) -> Option<u64> {
    match record.event {
        Event::Branch { taken, .. } => Some(taken.into()),
        Event::Switch { value } => Some(trace.node(value).value),
        _ => None,
    }
}

/// Finds the last decision at which a run diverged from the original path. Returns the decision's index in that path,
/// and the goal that undoes the divergence. Earlier divergences, such as iterations of a checksum loop, are usually
/// harmless.
fn last_divergence(attempt: &GoalAttempt, missed: &Path, program: &Program) -> Option<(usize, Goal)> {
    let wanted = &attempt.path.trace;
    let before = wanted.records[..attempt.goal.record].iter().enumerate();
    let decisions: HashMap<_, _> = before
        .filter_map(|(index, it)| Some(((it.site, it.occurrence), (index, decision(wanted, it)?))))
        .collect();
    missed.trace.records.iter().enumerate().rev().find_map(|(index, record)| {
        let (wanted_at, value) = decisions.get(&(record.site, record.occurrence))?;
        decision(&missed.trace, record).filter(|other| other != value)?;
        let goal = Goal::alternatives(missed, program, index)
            .into_iter()
            .find(|it| it.constraint.allowed.contains(*value))?;
        Some((*wanted_at, Goal { allows_expensive: true, ..goal }))
    })
}

/// Returns the bytes that a repair must not change: those that the answer changed, and those that decisions after the
/// divergence depend on.
fn to_keep(attempt: &GoalAttempt, answer: &Input, diverged_at: usize) -> Vec<Span> {
    let path = &*attempt.path;
    let changed = answer.streams().into_iter().map(|stream| {
        let (old, new) = (path.input.bytes(stream), answer.bytes(stream));
        let start = old.iter().zip(new).take_while(|(old, new)| old == new).count();
        let tail = old[start..]
            .iter()
            .rev()
            .zip(new[start..].iter().rev())
            .take_while(|(old, new)| old == new)
            .count();
        Span { stream, range: start..new.len() - tail }
    });
    let later =
        path.constraints.iter().filter(|(index, _)| (diverged_at + 1..=attempt.goal.record).contains(index));
    let decided = later.filter_map(|(_, constraint)| path.bytes_of(constraint.expr));
    changed.chain(decided.filter(|span| span.range.len() <= MAX_LOCKED_BYTES)).collect()
}
