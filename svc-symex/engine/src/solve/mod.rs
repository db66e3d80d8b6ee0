//! Concolic solving: from a traced run and a branch that it did not take to an input that takes it.
//!
//! The cheapest solver goes first, and every answer is replayed.
//!
//! 1. Copy a compared string into the input.
//! 2. On the goal's bytes, with closed-box terms pinned to their witnesses: the cache, inversion, descent.
//! 3. The same with parsed numbers and lengths of strings as the variables, written back as text.
//! 4. Z3, on a wider slice.
//! 5. The fuzz solver, if the goal depends on a closed box.
//! 6. The goal alone, without the path that leads to it.

mod bits;
mod descent;
mod fuzz;
mod goal;
mod invert;
mod path;
mod planner;
mod predictor;
mod query;
mod slice;
mod smt;
#[cfg(test)]
mod tests;
mod text;
pub(crate) mod z3;

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use fastrand::Rng;
use inquest_symex_runner::{Event, Input, Op, Outcome};

use self::goal::Effect;
pub(crate) use self::goal::Goal;
pub(crate) use self::path::Path;
pub(crate) use self::planner::{Outlook, Planner};
use self::predictor::Predictor;
use self::query::{Query, Values};
use self::slice::{Reach, Terms, slice};
use self::smt::Smt;
use crate::mutate::Mutator;
use crate::search::{Campaign, Executor};
use crate::{Error, Limits, Techniques};

const Z3_TIMEOUT: Duration = Duration::from_millis(300);
const MAX_CACHED: usize = 1 << 16;
/// A loop that compares one byte in each round is followed for so many rounds.
const MAX_CHASED_ROUNDS: usize = 48;

/// Runs a solver's answers and judges them.
pub(crate) trait Host<'a> {
    fn executor(&mut self) -> &mut Executor<'a>;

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
    Z3,
    Calls,
    Reruns,
    Optimistic,
}

impl Method {
    pub(crate) const ALL: [Method; 8] = {
        use Method::*;
        [Cache, Inversion, Descent, Text, Z3, Calls, Reruns, Optimistic]
    };

    pub(crate) fn name(self) -> &'static str {
        ["cache", "inversion", "descent", "text", "z3", "calls", "reruns", "optimistic"][self as usize]
    }
}

pub(crate) struct Solver {
    techniques: Techniques,
    rng: Rng,
    /// The values of the leaves for each query that the cheap solvers saw, or `None` if it has none.
    cache: HashMap<u64, Option<Vec<u64>>>,
    smt: Smt,
    z3_predictor: Predictor,
    fuzz_predictor: Predictor,
    mutator: Mutator,
}

/// The work on one goal.
struct Pursuit<'p, 'a> {
    path: &'p mut Path,
    goal: &'p Goal,
    host: &'p mut dyn Host<'a>,
    limits: Limits,
    replayed: Vec<Input>,
    /// The input that met the goal.
    answer: Option<Input>,
    is_fruitful: bool,
}

impl Solver {
    pub(crate) fn new(campaign: &Campaign, mut rng: Rng) -> Self {
        Self {
            techniques: campaign.options.techniques,
            cache: HashMap::new(),
            smt: Smt::default(),
            z3_predictor: Predictor::new(),
            fuzz_predictor: Predictor::new(),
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
        let (mut answer, mut is_fruitful) = self.attempt(path, goal, host)?;
        // Coverage does not show that such a loop went one round further, so nothing else would go on.
        let first = path.trace.records[goal.record].occurrence;
        let rounds = if first >= 2 && ends_comparing_loop(path, goal) { MAX_CHASED_ROUNDS } else { 0 };
        for occurrence in (first..).skip(1).take(rounds) {
            let executor = host.executor();
            let Some(input) = answer.filter(|_| !executor.is_out_of_time()) else { break };
            let program = &executor.campaign.program;
            let mut path = Path::new(executor.trace(&input)?, input, program);
            let index =
                path.trace.records.iter().position(|it| (it.site, it.occurrence) == (goal.site, occurrence));
            let next = index.and_then(|index| Goal::alternatives(&path, program, index).pop());
            let Some(next) = next.filter(|it| it.way == goal.way && ends_comparing_loop(&path, it)) else {
                break;
            };
            let (next_answer, was_kept) = self.attempt(&mut path, &next, host)?;
            (answer, is_fruitful) = (next_answer, is_fruitful || was_kept);
        }
        Ok(is_fruitful)
    }

    fn attempt(
        &mut self,
        path: &mut Path,
        goal: &Goal,
        host: &mut dyn Host,
    ) -> Result<(Option<Input>, bool), Error> {
        let campaign = host.executor().campaign;
        campaign.counters.queries.fetch_add(1, Relaxed);
        let limits = campaign.options.limits.admitting(&path.input);
        let mut pursuit =
            Pursuit { path, goal, host, limits, replayed: Vec::new(), answer: None, is_fruitful: false };
        self.try_in_order(&mut pursuit)?;
        Ok((pursuit.answer, pursuit.is_fruitful))
    }

    fn try_in_order(&mut self, pursuit: &mut Pursuit) -> Result<(), Error> {
        let techniques = self.techniques;
        let reach = |wanted| if techniques.splitter { wanted } else { Reach::Whole };
        let Some(query) = pursuit.slice(reach(Reach::Narrow), Terms::PINNED) else { return Ok(()) };
        if techniques.inversion
            && pursuit.replay(text::copied_strings(pursuit.path, &query), Method::Inversion)?
        {
            return Ok(());
        }
        let solution = self.solve_cheaply(&query);
        if let Some((values, method)) = &solution
            && pursuit.replay_solution(&query, values, *method)?
        {
            return Ok(());
        }
        let is_boxed = query.has_pinned_term && techniques.closed_box;
        let has_length =
            !query.has_pinned_term && query.steps.iter().any(|id| query.graph.node(*id).op == Op::Find);
        let as_text = (is_boxed || has_length).then(|| pursuit.slice(reach(Reach::Narrow), Terms::AS_TEXT));
        let as_text = as_text.flatten().filter(Query::has_text);
        if let Some(query) = &as_text
            && match self.solve_cheaply(query) {
                Some((values, _)) => pursuit.replay_solution(query, &values, Method::Text)?,
                None => self.ask_z3(pursuit, query)?,
            }
        {
            return Ok(());
        }
        let is_refuted = techniques.descent && query.is_self_contained && descent::is_exhaustive(&query);
        if solution.is_none()
            && !is_refuted
            && !query.leaves.is_empty()
            && techniques.z3
            && let Some(wide) = pursuit.slice(reach(Reach::Wide), Terms::PINNED)
            && self.ask_z3(pursuit, &wide)?
        {
            return Ok(());
        }
        if is_boxed && self.fuzz(pursuit, reach(Reach::Narrow))? {
            return Ok(());
        }
        let terms = if as_text.is_some() { Terms::AS_TEXT } else { Terms::PINNED };
        if techniques.optimistic
            && solution.is_none()
            && let Some(alone) = pursuit.slice(Reach::Goal, terms)
            && let Some((values, _)) = self.solve_cheaply(&alone)
        {
            pursuit.replay_solution(&alone, &values, Method::Optimistic)?;
        }
        Ok(())
    }

    fn solve_cheaply(&mut self, query: &Query) -> Option<(Values, Method)> {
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
        let inverted = self.techniques.inversion.then(|| invert::solve(query, &mut self.rng)).flatten();
        let mut solution = inverted.map(|values| (values, Method::Inversion)).or_else(|| {
            let values = self.techniques.descent.then(|| descent::solve(query, &mut self.rng)).flatten();
            values.map(|values| (values, Method::Descent))
        });
        if let Some((values, _)) = &mut solution {
            query.simplify(values);
        }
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

    fn ask_z3(&mut self, pursuit: &mut Pursuit, query: &Query) -> Result<bool, Error> {
        let site = pursuit.goal.site;
        if !self.techniques.z3 || (self.techniques.predictor && !self.z3_predictor.allows(site)) {
            return Ok(false);
        }
        let started = Instant::now();
        let mut is_met = false;
        if let Some(mut values) = self.smt.solve(query, Z3_TIMEOUT) {
            query.simplify(&mut values);
            is_met = pursuit.replay_solution(query, &values, Method::Z3)?;
        }
        pursuit.teach(&mut self.z3_predictor, started);
        Ok(is_met)
    }

    fn fuzz(&mut self, pursuit: &mut Pursuit, reach: Reach) -> Result<bool, Error> {
        if self.techniques.predictor && !self.fuzz_predictor.allows(pursuit.goal.site) {
            return Ok(false);
        }
        let started = Instant::now();
        let on_numbers = pursuit.slice(reach, Terms { as_text: true, called: true });
        let on_numbers = on_numbers.filter(|query| query.has_text() && !query.graph.calls.is_empty());
        let on_bytes = pursuit.slice(reach, Terms { as_text: false, called: true });
        if let Some(query) = &on_bytes {
            pursuit.replay(text::formatted(pursuit.path, query), Method::Text)?;
        }
        for query in on_numbers.iter().chain(&on_bytes) {
            if pursuit.answer.is_none()
                && let Some(values) = fuzz::by_calls(query, pursuit.host.executor(), &mut self.rng)?
            {
                pursuit.replay_solution(query, &values, Method::Calls)?;
            }
        }
        if let Some(query) = on_bytes.filter(|_| pursuit.answer.is_none()) {
            let (executor, limits) = (pursuit.host.executor(), &pursuit.limits);
            let mut reruns =
                fuzz::Reruns { executor, limits, mutator: &mut self.mutator, rng: &mut self.rng };
            let input = reruns.solve(pursuit.path, pursuit.goal, &query)?;
            pursuit.replay(Vec::from_iter(input), Method::Reruns)?;
        }
        pursuit.teach(&mut self.fuzz_predictor, started);
        Ok(pursuit.answer.is_some())
    }
}

impl Pursuit<'_, '_> {
    fn slice(&mut self, reach: Reach, terms: Terms) -> Option<Query> {
        slice(self.path, self.goal, &self.limits, reach, terms)
    }

    fn replay_solution(&mut self, query: &Query, values: &Values, method: Method) -> Result<bool, Error> {
        self.replay(text::inputs(self.path, query, values), method)
    }

    /// Runs inputs until one meets the goal.
    fn replay(&mut self, inputs: Vec<Input>, method: Method) -> Result<bool, Error> {
        for mut input in inputs {
            self.limits.fit(&mut input);
            if input == self.path.input || self.replayed.contains(&input) {
                continue;
            }
            let executor = self.host.executor();
            let outcome = executor.run(&input)?;
            let is_met = match self.goal.effect {
                Effect::Enters(block) => {
                    executor.runner.hits()[block as usize] > times_taken_before(self.path, self.goal)
                }
                Effect::Crashes => matches!(outcome, Outcome::Crashed(_)),
                Effect::Unseen => true,
            };
            executor.campaign.counters.solved[method as usize].fetch_add(is_met.into(), Relaxed);
            self.is_fruitful |= self.host.judge(&input, &outcome)?;
            if is_met {
                self.answer = Some(input);
                return Ok(true);
            }
            self.replayed.push(input);
        }
        Ok(false)
    }

    /// An answer that adds nothing to the corpus was not worth a costly solver's time either.
    fn teach(&self, predictor: &mut Predictor, started: Instant) {
        if self.answer.is_some() && self.is_fruitful {
            predictor.record_success(self.goal.site);
        } else {
            predictor.record_failure(self.goal.site, started.elapsed());
        }
    }
}

/// How often the run had gone the goal's way before, kept below the value at which a counter stops.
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

/// Whether the goal is to pass a test for equality that passed in every round but the last.
fn ends_comparing_loop(path: &Path, goal: &Goal) -> bool {
    let is_equality =
        matches!((path.trace.node(goal.constraint.expr).op, goal.way), (Op::Eq, 1) | (Op::Ne, 0));
    let records = &path.trace.records;
    let is_branch = matches!(records[goal.record].event, Event::Branch { .. });
    let is_last = || records[goal.record + 1..].iter().all(|record| record.site != goal.site);
    let before = || records[..goal.record].iter().rfind(|record| record.site == goal.site);
    let passed =
        |event: &Event| matches!(event, Event::Branch { taken, .. } if u32::from(*taken) == goal.way);
    is_equality && is_branch && is_last() && before().is_some_and(|record| passed(&record.event))
}
