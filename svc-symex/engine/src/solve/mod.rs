//! Concolic solving: given a traced run and a branch that it did not take, finds an input that takes the branch.
//!
//! The cheapest solver goes first, and every answer is replayed. This crate's `README.md` describes the stages.
//!
//! Every goal gets the cheap solvers: copying, the cache, inversion and a brief descent. They work first on bytes, then
//! on numbers that are written as text, and finally on the goal without its path condition.
//!
//! A goal that would enter a new block or crash also gets the expensive solvers, as far as the predictor allows: repair
//! of the answers that missed, a long descent, Z3, and the fuzz solver for black-box calls.

mod attempt;
mod bits;
mod bounds;
mod calls;
mod constraint;
mod copying;
mod descent;
mod distance;
mod evaluator;
mod goal;
mod invert;
mod loops;
mod method;
mod newton;
mod path;
mod planner;
mod predictor;
mod query;
mod repair;
mod reruns;
mod samples;
mod search_variable;
mod slice;
mod smt;
#[cfg(test)]
mod tests;
mod text;
pub(crate) mod z3;

use std::collections::HashMap;
use std::time::Duration;

use fastrand::Rng;
use inquest_symex_runner::Op;
use inquest_symex_search::Mutator;
use inquest_symex_search::clock::Instant;

use self::attempt::GoalAttempt;
pub(crate) use self::evaluator::Evaluator;
pub(crate) use self::goal::Goal;
pub(crate) use self::method::Method;
pub(crate) use self::path::Path;
pub(crate) use self::planner::{Planner, SearchState};
use self::predictor::{Predictor, Stage};
use self::query::{Query, Values};
use self::reruns::Reruns;
use self::slice::{SliceScope, Terms, slice};
use self::smt::Smt;
use crate::search::Campaign;
use crate::{Error, Techniques};

const MAX_CACHED: usize = 1 << 16;
const MAX_REPAIRED_MISSES: usize = 3;
/// The number of nodes that a long descent may evaluate per millisecond of its stage's budget.
const WORK_PER_MILLISECOND: usize = 20_000;
/// Z3 converts floating point into circuits, which it hardly ever solves in less time than this.
const LEAST_TIME_FOR_FLOATS: Duration = Duration::from_millis(300);

/// One thread's solvers, with their cache and predictor.
pub(crate) struct Solver {
    techniques: Techniques,
    rng: Rng,
    /// The leaf values that solve each query that the cheap solvers saw, or `None` if the query has no solution.
    cache: HashMap<u64, Option<Vec<u64>>>,
    smt: Smt,
    predictor: Predictor,
    mutator: Mutator,
}

impl Solver {
    pub(crate) fn new(campaign: &Campaign, mut rng: Rng) -> Self {
        Self {
            techniques: campaign.options.techniques,
            cache: HashMap::new(),
            smt: Smt::default(),
            predictor: Predictor::new(),
            mutator: Mutator::new(campaign.dictionary.clone(), rng.fork()),
            rng,
        }
    }

    /// Looks for an input that meets the goal. Returns whether the evaluator kept any of the answers.
    pub(crate) fn solve_goal(
        &mut self,
        path: &mut Path,
        goal: &Goal,
        evaluator: &mut dyn Evaluator,
    ) -> Result<bool, Error> {
        let mut attempt = GoalAttempt::new(path, goal, evaluator);
        if !self.try_cheap_solvers(&mut attempt)? && goal.allows_expensive {
            self.try_expensive_solvers(&mut attempt)?;
        }
        let GoalAttempt { answer, mut is_productive, .. } = attempt;
        if let Some(answer) = answer {
            is_productive |= self.finish_loop(path, goal, answer, evaluator)?;
        }
        if is_productive {
            self.predictor.record_find();
        }
        Ok(is_productive)
    }

    /// Records that mutation found something. Expensive solvers then get less time.
    pub(crate) fn record_other_find(&mut self) {
        self.predictor.record_find();
    }

    fn scope(&self, wanted: SliceScope) -> SliceScope {
        if self.techniques.splitter { wanted } else { SliceScope::Whole }
    }

    fn try_cheap_solvers(&mut self, attempt: &mut GoalAttempt) -> Result<bool, Error> {
        let (techniques, narrow) = (self.techniques, self.scope(SliceScope::Narrow));
        let Some(query) = attempt.slice(narrow, Terms::PINNED) else { return Ok(false) };
        if techniques.inversion && attempt.replay(copying::copied(attempt.path, &query), Method::Inversion)? {
            return Ok(true);
        }
        let solution = self.solve_briefly(&query);
        if let Some((values, method)) = &solution
            && attempt.replay_solution(&query, values, *method)?
        {
            return Ok(true);
        }
        let has_black_box = !query.pinned_calls.is_empty() && techniques.closed_box;
        let has_length = query.pinned_calls.is_empty()
            && query.steps.iter().any(|id| query.graph.node(*id).op == Op::Find);
        let as_text = (has_black_box || has_length)
            .then(|| attempt.slice(narrow, Terms::AS_TEXT))
            .flatten()
            .filter(Query::has_text);
        if self.try_briefly(attempt, as_text.as_ref(), Method::Text)?
            || (has_black_box && self.try_formats(attempt, &query)?)
        {
            return Ok(true);
        }
        // If the constraints on the goal's own byte rule the goal out, changing that byte only leaves the path earlier.
        let is_open = solution.is_none() && (as_text.is_some() || !descent::is_refuted(&query));
        if !techniques.optimistic || !is_open || query.constraints.len() == 1 {
            return Ok(false);
        }
        let alone =
            attempt.slice(SliceScope::Goal, if as_text.is_some() { Terms::AS_TEXT } else { Terms::PINNED });
        self.try_briefly(attempt, alone.as_ref(), Method::Optimistic)
    }

    /// Uses the format string with which the goal's black-box call prints or parses.
    fn try_formats(&mut self, attempt: &mut GoalAttempt, query: &Query) -> Result<bool, Error> {
        let (record, scope) = (attempt.goal.record, self.scope(SliceScope::Narrow));
        let arguments = copying::printed(attempt.path, query)
            .and_then(|wanted| slice(attempt.path, record, &wanted, &attempt.limits, scope, Terms::AS_TEXT));
        Ok(self.try_briefly(attempt, arguments.as_ref(), Method::Text)?
            || (attempt.goal.allows_expensive
                && attempt.replay(samples::by_format(attempt.path, query), Method::Text)?))
    }

    fn try_briefly(
        &mut self,
        attempt: &mut GoalAttempt,
        query: Option<&Query>,
        method: Method,
    ) -> Result<bool, Error> {
        let solved = query.and_then(|query| Some((query, self.solve_briefly(query)?.0)));
        solved.map_or(Ok(false), |(query, values)| attempt.replay_solution(query, &values, method))
    }

    fn solve_briefly(&mut self, query: &Query) -> Option<(Values, Method)> {
        if query.leaves.is_empty() {
            return None;
        }
        let key = self.techniques.cache.then(|| query.fingerprint());
        if let Some(known) = key.and_then(|key| self.cache.get(&key)) {
            let mut values = query.assign(known.as_ref()?);
            if query.broken(&values).is_none() {
                query.simplify(&mut values);
                return Some((values, Method::Cache));
            }
        }
        let solution = self.search(query, descent::BRIEF);
        // A search that gave up may do better next time, so a failure is cached only if it proves that there is no
        // solution.
        let is_certain = solution.is_some() || (self.techniques.descent && descent::is_exhaustive(query));
        if let Some(key) = key.filter(|_| is_certain) {
            if self.cache.len() >= MAX_CACHED {
                self.cache.clear();
            }
            let leaves =
                |values: &Values| query.leaves.iter().map(|leaf| values[leaf.node as usize]).collect();
            self.cache.insert(key, solution.as_ref().map(|(values, _)| leaves(values)));
        }
        solution
    }

    fn search(&mut self, query: &Query, work: usize) -> Option<(Values, Method)> {
        // A descent mostly ends well before it has used all of its work.
        inquest_symex_search::clock::charge(|| {
            Duration::from_secs_f64(work as f64 / WORK_PER_MILLISECOND as f64 / 4000.0)
        });
        let inverted = self.techniques.inversion.then(|| invert::solve(query, &mut self.rng)).flatten();
        let (mut values, method) = inverted.map(|values| (values, Method::Inversion)).or_else(|| {
            let values =
                self.techniques.descent.then(|| descent::solve(query, work, &mut self.rng)).flatten();
            values.map(|values| (values, Method::Descent))
        })?;
        query.simplify(&mut values);
        Some((values, method))
    }

    /// Tries repair, then the arithmetic solvers with black-box terms pinned to their concrete values. If the goal is
    /// still not met and depends on a black-box call, tries the fuzz solver.
    fn try_expensive_solvers(&mut self, attempt: &mut GoalAttempt) -> Result<bool, Error> {
        let Some(query) = attempt.slice(SliceScope::Goal, Terms::PINNED) else { return Ok(false) };
        let has_black_box = !query.pinned_calls.is_empty() && self.techniques.closed_box;
        Ok((self.techniques.mending
            && !attempt.misses.is_empty()
            && self.try_stage(attempt, Stage::Repair, Self::repair_misses)?)
            || self.try_stage(attempt, Stage::Arithmetic, Self::try_arithmetic)?
            || (has_black_box
                && self
                    .try_stage(attempt, Stage::Fuzzing, |it, attempt, end| it.fuzz(attempt, &query, end))?))
    }

    fn try_stage(
        &mut self,
        attempt: &mut GoalAttempt,
        stage: Stage,
        run_stage: impl FnOnce(&mut Self, &mut GoalAttempt, Instant) -> Result<bool, Error>,
    ) -> Result<bool, Error> {
        let key = (stage, attempt.goal.site, attempt.goal.alternative);
        let budget =
            if self.techniques.predictor { self.predictor.budget(key) } else { Some(predictor::MAX_BUDGET) };
        let Some(budget) = budget else { return Ok(false) };
        let started = Instant::now();
        let is_met = run_stage(self, attempt, started + budget)?;
        // An answer that adds nothing to the corpus also counts as a failure.
        if is_met && attempt.is_productive {
            self.predictor.record_success(key);
        } else {
            self.predictor.record_failure(key, started.elapsed());
        }
        Ok(is_met)
    }

    /// Tries to repair the last miss, and the first miss of each solver.
    fn repair_misses(&mut self, attempt: &mut GoalAttempt, deadline: Instant) -> Result<bool, Error> {
        let mut misses = attempt.misses.clone();
        // The last misses come from formats and from optimistic solving, and differ most from the path.
        let last = misses.pop();
        misses.dedup_by_key(|(_, method)| *method);
        for (miss, _) in last.into_iter().chain(misses).take(MAX_REPAIRED_MISSES) {
            if self.repair(attempt, miss, deadline)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Runs a long descent and then Z3, on a slice in which all bytes related to the goal may change.
    fn try_arithmetic(&mut self, attempt: &mut GoalAttempt, deadline: Instant) -> Result<bool, Error> {
        let terms = if self.techniques.closed_box { Terms::AS_TEXT } else { Terms::PINNED };
        let Some(query) = attempt.slice(self.scope(SliceScope::Narrow), terms) else { return Ok(false) };
        if query.leaves.is_empty() || (self.techniques.descent && descent::is_refuted(&query)) {
            return Ok(false);
        }
        let query = attempt.slice(self.scope(SliceScope::Wide), terms).unwrap_or(query);
        let left = || deadline - Instant::now();
        let work = WORK_PER_MILLISECOND * left().as_millis() as usize;
        let solution = self.search(&query, work).or_else(|| {
            let minimum = if query.has_floats() { LEAST_TIME_FOR_FLOATS } else { Duration::from_millis(1) };
            let mut values =
                (self.techniques.z3 && left() >= minimum).then(|| self.smt.solve(&query, left()))??;
            query.simplify(&mut values);
            Some((values, Method::Z3))
        });
        solution.map_or(Ok(false), |(values, method)| attempt.replay_solution(&query, &values, method))
    }

    fn fuzz(&mut self, attempt: &mut GoalAttempt, pinned: &Query, deadline: Instant) -> Result<bool, Error> {
        let scope = self.scope(SliceScope::Narrow);
        let on_numbers = attempt.slice(scope, Terms { as_text: true, called: true });
        let on_numbers = on_numbers.filter(|query| query.has_text() && !query.graph.calls.is_empty());
        let on_bytes = attempt.slice(scope, Terms { as_text: false, called: true });
        if on_numbers.is_none()
            && attempt.replay(samples::in_common_notations(attempt.path, pinned), Method::Text)?
        {
            return Ok(true);
        }
        // Calls are far quicker than reruns but cannot change the length of the text, so each gets part of the time.
        for query in on_numbers.iter().chain(&on_bytes) {
            let halfway = Instant::now() + (deadline - Instant::now()) / 2;
            if let Some(values) = calls::solve(query, attempt.evaluator.executor(), halfway, &mut self.rng)?
                && attempt.replay_solution(query, &values, Method::Calls)?
            {
                return Ok(true);
            }
        }
        let GoalAttempt { path, goal, evaluator, limits, .. } = attempt;
        let (executor, mutator, rng) = (evaluator.executor(), &mut self.mutator, &mut self.rng);
        let mut reruns = Reruns { executor, mutator, limits, rng, path, goal, deadline };
        let input = on_bytes.map(|query| reruns.solve(&query)).transpose()?.flatten();
        attempt.replay(Vec::from_iter(input), Method::Reruns)
    }
}
