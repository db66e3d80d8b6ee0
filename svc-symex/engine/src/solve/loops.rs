//! Solves loops that test one byte in each iteration. One more iteration hardly changes coverage, so the search would
//! not continue from there by itself.

use inquest_symex_runner::{Event, ExprId, Input, Op};

use super::attempt::GoalAttempt;
use super::goal::Goal;
use super::{Evaluator, Path, Solver};
use crate::Error;

const MAX_KEYWORD_ITERATIONS: usize = 48;

impl Solver {
    /// Continues from an answer that passed a loop's test once more. Returns whether the evaluator kept any input.
    pub(super) fn finish_loop(
        &mut self,
        path: &Path,
        goal: &Goal,
        answer: Input,
        evaluator: &mut dyn Evaluator,
    ) -> Result<bool, Error> {
        let Some(earlier) = previous_round(path, goal) else { return Ok(false) };
        if path.shape(earlier) != path.shape(goal.constraint.expr) {
            return self.follow_keyword_loop(path, goal, answer, evaluator);
        }
        // The test is the same in each iteration, so a byte that passes it once passes it again.
        let Some(span) = path.bytes_of(goal.constraint.expr).filter(|span| span.range.len() == 1) else {
            return Ok(false);
        };
        let mut filled = answer;
        let Some(bytes) = filled.bytes_mut(span.stream).filter(|bytes| bytes.len() > span.range.end) else {
            return Ok(false);
        };
        let passing = bytes[span.range.start];
        bytes[span.range.end..].fill(passing);
        evaluator.try_input(&filled)
    }

    /// Follows a loop that compares the input with a keyword.
    fn follow_keyword_loop(
        &mut self,
        path: &Path,
        goal: &Goal,
        mut input: Input,
        evaluator: &mut dyn Evaluator,
    ) -> Result<bool, Error> {
        let mut is_productive = false;
        let first = path.trace.records[goal.record].occurrence;
        let is_equality =
            matches!((path.trace.node(goal.constraint.expr).op, goal.alternative), (Op::Eq, 1) | (Op::Ne, 0));
        for occurrence in (first..).skip(1).take(if is_equality { MAX_KEYWORD_ITERATIONS } else { 0 }) {
            let executor = evaluator.executor();
            if executor.is_out_of_time() {
                break;
            }
            let program = &executor.campaign.program;
            let mut path = Path::new(executor.trace(&input)?, input, program);
            let index =
                path.trace.records.iter().position(|it| (it.site, it.occurrence) == (goal.site, occurrence));
            // The input may already match the next bytes of the keyword, so continue at the last comparison.
            let last =
                path.trace.records.iter().rposition(|it| it.site == goal.site).filter(|_| index.is_some());
            let next = last.and_then(|index| Goal::alternatives(&path, program, index).pop());
            let Some(next) = next.filter(|it| it.alternative == goal.alternative) else { break };
            let mut round = GoalAttempt::new(&mut path, &next, evaluator);
            self.try_cheap_solvers(&mut round)?;
            is_productive |= round.is_productive;
            let Some(answer) = round.answer else { break };
            input = answer;
        }
        Ok(is_productive)
    }
}

/// Returns the condition of the previous iteration, if the goal is to pass a loop test that passed then and failed now.
fn previous_round(path: &Path, goal: &Goal) -> Option<ExprId> {
    let (earlier, later) = path.trace.records.split_at(goal.record);
    let is_last = later[0].occurrence >= 2 && later[1..].iter().all(|record| record.site != goal.site);
    match earlier.iter().rfind(|record| record.site == goal.site).filter(|_| is_last)?.event {
        Event::Branch { condition, taken } if u32::from(taken) == goal.alternative => Some(condition),
        _ => None,
    }
}
