//! The attempt to meet one goal: replays the solvers' answers, and remembers those that missed.

use std::sync::atomic::Ordering::Relaxed;

use inquest_symex_runner::{Event, Input, Outcome};

use super::goal::{Effect, Goal};
use super::query::{Query, Values};
use super::slice::{SliceScope, Terms, slice};
use super::{Evaluator, Method, Path, text};
use crate::{Error, Limits};

pub(super) struct GoalAttempt<'p, 'a> {
    pub path: &'p mut Path,
    pub goal: &'p Goal,
    pub evaluator: &'p mut dyn Evaluator<'a>,
    pub limits: Limits,
    /// The inputs that were replayed and did not meet the goal, each with the solver that gave it.
    pub misses: Vec<(Input, Method)>,
    /// The input that met the goal.
    pub answer: Option<Input>,
    pub is_productive: bool,
}

impl<'p, 'a> GoalAttempt<'p, 'a> {
    pub(super) fn new(path: &'p mut Path, goal: &'p Goal, evaluator: &'p mut dyn Evaluator<'a>) -> Self {
        let campaign = evaluator.executor().campaign;
        campaign.counters.queries.fetch_add(1, Relaxed);
        let limits = campaign.options.limits.widened_for(&path.input);
        Self { path, goal, evaluator, limits, misses: Vec::new(), answer: None, is_productive: false }
    }

    pub(super) fn slice(&mut self, scope: SliceScope, terms: Terms) -> Option<Query> {
        slice(
            self.path,
            self.goal.record,
            std::slice::from_ref(&self.goal.constraint),
            &self.limits,
            scope,
            terms,
        )
    }

    pub(super) fn replay_solution(
        &mut self,
        query: &Query,
        values: &Values,
        method: Method,
    ) -> Result<bool, Error> {
        self.replay(text::inputs(self.path, query, values), method)
    }

    /// Runs inputs until one meets the goal.
    pub(super) fn replay(&mut self, inputs: Vec<Input>, method: Method) -> Result<bool, Error> {
        for mut input in inputs {
            self.limits.fit(&mut input);
            if input == self.path.input || self.misses.iter().any(|(miss, _)| *miss == input) {
                continue;
            }
            let executor = self.evaluator.executor();
            let outcome = executor.run(&input)?;
            let is_met = match self.goal.effect {
                Effect::Enters(block) => {
                    executor.runner.hits()[block as usize] > times_taken_before(self.path, self.goal)
                }
                Effect::Crashes => matches!(outcome, Outcome::Failed(_)),
                Effect::Unseen => true,
            };
            executor.campaign.counters.solved[method as usize].fetch_add(is_met.into(), Relaxed);
            self.is_productive |= self.evaluator.evaluate_run(&input, &outcome)?;
            if is_met {
                self.answer = Some(input);
                return Ok(true);
            }
            self.misses.push((input, method));
        }
        Ok(false)
    }
}

/// Counts how often the run took the goal's alternative before the goal's record. The result stays below the value at
/// which counters saturate.
fn times_taken_before(path: &Path, goal: &Goal) -> u8 {
    let earlier = path.trace.records[..goal.record].iter().filter(|record| record.site == goal.site);
    let values = earlier.filter_map(|record| match record.event {
        Event::Branch { taken, .. } => Some(taken.into()),
        Event::Switch { value } => Some(path.trace.node(value).value),
        _ => None,
    });
    values.filter(|value| goal.constraint.allowed.contains(*value)).take(usize::from(u8::MAX - 1)).count()
        as u8
}
