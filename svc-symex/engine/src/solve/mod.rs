//! Concolic solving: from a traced run and a branch that it did not take to an input that takes it.
//!
//! The cheapest solver goes first, and every answer is replayed. `docs/engine.md` describes the stages.
//!
//! 1. Every goal gets the cheap solvers: copying, the cache, inversion and a brief descent, first on bytes and
//!    then on numbers that are written as text; and last the goal alone, without the path that leads to it.
//! 2. A goal that would enter a new block or crash also gets the costly ones, as far as the predictor allows:
//!    mending the answers that missed, a long descent and Z3, and the fuzz solver for closed boxes.

mod bits;
mod bounds;
mod calls;
mod copying;
mod descent;
mod distance;
mod goal;
mod invert;
mod knobs;
mod loops;
mod mending;
mod newton;
mod path;
mod planner;
mod predictor;
mod pursuit;
mod query;
mod reruns;
mod samples;
mod slice;
mod smt;
#[cfg(test)]
mod tests;
mod text;
pub(crate) mod z3;

use std::collections::HashMap;
use std::time::Duration;

use fastrand::Rng;
use inquest_symex_runner::{Input, Op, Outcome};
use inquest_symex_search::Mutator;
use inquest_symex_search::clock::Instant;

pub(crate) use self::goal::Goal;
pub(crate) use self::path::Path;
pub(crate) use self::planner::{Outlook, Planner};
use self::predictor::{Predictor, Stage};
use self::pursuit::Pursuit;
use self::query::{Query, Values};
use self::reruns::Reruns;
use self::slice::{Reach, Terms, slice};
use self::smt::Smt;
use crate::search::{Campaign, TimedRunner};
use crate::{Error, Techniques};

const MAX_CACHED: usize = 1 << 16;
const MAX_MENDED_MISSES: usize = 3;
/// The nodes that a long descent may evaluate for each millisecond of its stage's budget.
const WORK_A_MILLISECOND: usize = 20_000;
/// Z3 turns floating point into circuits that it hardly ever solves in less.
const LEAST_TIME_FOR_FLOATS: Duration = Duration::from_millis(300);

/// Runs a solver's answers and judges them.
pub(crate) trait Host<'a> {
    fn executor(&mut self) -> &mut TimedRunner<'a>;

    /// Takes the run that the executor just made. Tells whether it was worth keeping.
    fn judge(&mut self, input: &Input, outcome: &Outcome) -> Result<bool, Error>;

    fn try_input(&mut self, input: &Input) -> Result<bool, Error> {
        let outcome = self.executor().run(input)?;
        self.judge(input, &outcome)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    Cache,
    Inversion,
    Descent,
    Text,
    Optimistic,
    Mending,
    Z3,
    Calls,
    Reruns,
}

impl Method {
    pub(crate) const ALL: [Method; 9] = {
        use Method::*;
        [Cache, Inversion, Descent, Text, Optimistic, Mending, Z3, Calls, Reruns]
    };

    pub(crate) fn name(self) -> &'static str {
        ["cache", "inversion", "descent", "text", "optimistic", "mending", "z3", "calls", "reruns"]
            [self as usize]
    }
}

pub(crate) struct Solver {
    techniques: Techniques,
    rng: Rng,
    /// The values of the leaves for each query that the cheap solvers saw, or `None` if it has none.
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

    /// Looks for an input that meets the goal. Tells whether the host kept any of the answers.
    pub(crate) fn pursue(
        &mut self,
        path: &mut Path,
        goal: &Goal,
        host: &mut dyn Host,
    ) -> Result<bool, Error> {
        let mut pursuit = Pursuit::new(path, goal, host);
        if !self.try_cheap_solvers(&mut pursuit)? && goal.is_prized {
            self.try_costly_solvers(&mut pursuit)?;
        }
        let Pursuit { answer, mut is_fruitful, .. } = pursuit;
        if let Some(answer) = answer {
            is_fruitful |= self.finish_loop(path, goal, answer, host)?;
        }
        if is_fruitful {
            self.predictor.record_find();
        }
        Ok(is_fruitful)
    }

    /// Tells that mutation is finding things, so that costly solvers would take time from it.
    pub(crate) fn record_other_find(&mut self) {
        self.predictor.record_find();
    }

    fn reach(&self, wanted: Reach) -> Reach {
        if self.techniques.splitter { wanted } else { Reach::Whole }
    }

    fn try_cheap_solvers(&mut self, pursuit: &mut Pursuit) -> Result<bool, Error> {
        let (techniques, narrow) = (self.techniques, self.reach(Reach::Narrow));
        let Some(query) = pursuit.slice(narrow, Terms::PINNED) else { return Ok(false) };
        if techniques.inversion && pursuit.replay(copying::copied(pursuit.path, &query), Method::Inversion)? {
            return Ok(true);
        }
        let solution = self.solve_briefly(&query);
        if let Some((values, method)) = &solution
            && pursuit.replay_solution(&query, values, *method)?
        {
            return Ok(true);
        }
        let is_boxed = !query.pinned_calls.is_empty() && techniques.closed_box;
        let has_length = query.pinned_calls.is_empty()
            && query.steps.iter().any(|id| query.graph.node(*id).op == Op::Find);
        let as_text = (is_boxed || has_length)
            .then(|| pursuit.slice(narrow, Terms::AS_TEXT))
            .flatten()
            .filter(Query::has_text);
        if self.try_briefly(pursuit, as_text.as_ref(), Method::Text)?
            || (is_boxed && self.try_formats(pursuit, &query)?)
        {
            return Ok(true);
        }
        // If the goal's own byte rules it out, then changing that byte only leaves the path earlier.
        let is_open = solution.is_none() && (as_text.is_some() || !descent::is_refuted(&query));
        if !techniques.optimistic || !is_open || query.constraints.len() == 1 {
            return Ok(false);
        }
        let alone =
            pursuit.slice(Reach::Goal, if as_text.is_some() { Terms::AS_TEXT } else { Terms::PINNED });
        self.try_briefly(pursuit, alone.as_ref(), Method::Optimistic)
    }

    /// Makes use of a format that the goal's closed box prints or reads by.
    fn try_formats(&mut self, pursuit: &mut Pursuit, query: &Query) -> Result<bool, Error> {
        let (record, reach) = (pursuit.goal.record, self.reach(Reach::Narrow));
        let arguments = copying::printed(pursuit.path, query)
            .and_then(|wanted| slice(pursuit.path, record, &wanted, &pursuit.limits, reach, Terms::AS_TEXT));
        Ok(self.try_briefly(pursuit, arguments.as_ref(), Method::Text)?
            || (pursuit.goal.is_prized
                && pursuit.replay(samples::by_format(pursuit.path, query), Method::Text)?))
    }

    fn try_briefly(
        &mut self,
        pursuit: &mut Pursuit,
        query: Option<&Query>,
        method: Method,
    ) -> Result<bool, Error> {
        let solved = query.and_then(|query| Some((query, self.solve_briefly(query)?.0)));
        solved.map_or(Ok(false), |(query, values)| pursuit.replay_solution(query, &values, method))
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
        // A search that gave up may do better next time, so only a proof that there is none is kept.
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
            Duration::from_secs_f64(work as f64 / WORK_A_MILLISECOND as f64 / 4000.0)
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

    /// A goal with no closed box goes to the arithmetic solvers. One with a closed box goes there too, with its
    /// terms pinned, and on to the fuzz solver if it is infeasible so.
    fn try_costly_solvers(&mut self, pursuit: &mut Pursuit) -> Result<bool, Error> {
        let Some(query) = pursuit.slice(Reach::Goal, Terms::PINNED) else { return Ok(false) };
        let is_boxed = !query.pinned_calls.is_empty() && self.techniques.closed_box;
        Ok((self.techniques.mending
            && !pursuit.misses.is_empty()
            && self.try_stage(pursuit, Stage::Mending, Self::mend_misses)?)
            || self.try_stage(pursuit, Stage::Arithmetic, Self::try_arithmetic)?
            || (is_boxed
                && self
                    .try_stage(pursuit, Stage::Fuzzing, |it, pursuit, end| it.fuzz(pursuit, &query, end))?))
    }

    fn try_stage(
        &mut self,
        pursuit: &mut Pursuit,
        stage: Stage,
        attempt: impl FnOnce(&mut Self, &mut Pursuit, Instant) -> Result<bool, Error>,
    ) -> Result<bool, Error> {
        let place = (stage, pursuit.goal.site, pursuit.goal.way);
        let budget = if self.techniques.predictor {
            self.predictor.budget(place)
        } else {
            Some(predictor::MAX_BUDGET)
        };
        let Some(budget) = budget else { return Ok(false) };
        let started = Instant::now();
        let is_met = attempt(self, pursuit, started + budget)?;
        // An answer that adds nothing to the corpus was not worth a costly solver's time either.
        if is_met && pursuit.is_fruitful {
            self.predictor.record_success(place);
        } else {
            self.predictor.record_failure(place, started.elapsed());
        }
        Ok(is_met)
    }

    /// Mends the first of each solver's misses.
    fn mend_misses(&mut self, pursuit: &mut Pursuit, deadline: Instant) -> Result<bool, Error> {
        let mut misses = pursuit.misses.clone();
        // The last misses come from formats and from the goal alone, which differ most from the path.
        let last = misses.pop();
        misses.dedup_by_key(|(_, method)| *method);
        for (miss, _) in last.into_iter().chain(misses).take(MAX_MENDED_MISSES) {
            if self.mend(pursuit, miss, deadline)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A long search and then Z3, with every byte free that the goal is tied to.
    fn try_arithmetic(&mut self, pursuit: &mut Pursuit, deadline: Instant) -> Result<bool, Error> {
        let terms = if self.techniques.closed_box { Terms::AS_TEXT } else { Terms::PINNED };
        let Some(query) = pursuit.slice(self.reach(Reach::Narrow), terms) else { return Ok(false) };
        if query.leaves.is_empty() || (self.techniques.descent && descent::is_refuted(&query)) {
            return Ok(false);
        }
        let query = pursuit.slice(self.reach(Reach::Wide), terms).unwrap_or(query);
        let left = || deadline - Instant::now();
        let work = WORK_A_MILLISECOND * left().as_millis() as usize;
        let solution = self.search(&query, work).or_else(|| {
            let least = if query.has_floats() { LEAST_TIME_FOR_FLOATS } else { Duration::from_millis(1) };
            let mut values =
                (self.techniques.z3 && left() >= least).then(|| self.smt.solve(&query, left()))??;
            query.simplify(&mut values);
            Some((values, Method::Z3))
        });
        solution.map_or(Ok(false), |(values, method)| pursuit.replay_solution(&query, &values, method))
    }

    fn fuzz(&mut self, pursuit: &mut Pursuit, pinned: &Query, deadline: Instant) -> Result<bool, Error> {
        let reach = self.reach(Reach::Narrow);
        let on_numbers = pursuit.slice(reach, Terms { as_text: true, called: true });
        let on_numbers = on_numbers.filter(|query| query.has_text() && !query.graph.calls.is_empty());
        let on_bytes = pursuit.slice(reach, Terms { as_text: false, called: true });
        if on_numbers.is_none()
            && pursuit.replay(samples::in_common_forms(pursuit.path, pinned), Method::Text)?
        {
            return Ok(true);
        }
        // Calls are far quicker than reruns, but keep the length of the text, so each gets a part of the time.
        for query in on_numbers.iter().chain(&on_bytes) {
            let halfway = Instant::now() + (deadline - Instant::now()) / 2;
            if let Some(values) = calls::solve(query, pursuit.host.executor(), halfway, &mut self.rng)?
                && pursuit.replay_solution(query, &values, Method::Calls)?
            {
                return Ok(true);
            }
        }
        let Pursuit { path, goal, host, limits, .. } = pursuit;
        let (executor, mutator, rng) = (host.executor(), &mut self.mutator, &mut self.rng);
        let mut reruns = Reruns { executor, mutator, limits, rng, path, goal, deadline };
        let input = on_bytes.map(|query| reruns.solve(&query)).transpose()?.flatten();
        pursuit.replay(Vec::from_iter(input), Method::Reruns)
    }
}
