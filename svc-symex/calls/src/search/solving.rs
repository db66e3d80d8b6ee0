//! Runs the solutions to a script's comparisons, and adjusts the script's numbers until compared values are equal.

use std::time::{Duration, Instant};

use super::{MIN_TIMEOUT, Search, evaluator};
use crate::solve::{NumericVariable, Solver};
use crate::{Error, Operand, RunOptions, Script, message};

const MAX_SOLUTIONS_PER_TURN: usize = 80;
/// The limits of numeric solving: variables per turn, comparisons per variable, and steps per comparison.
const MAX_VARIABLES: usize = 6;
const MAX_GAPS_PER_VARIABLE: usize = 3;
const MAX_STEPS: usize = 64;
/// The limit on secant steps for finding a value at which a comparison's gap changes sign.
const MAX_SECANT_STEPS: usize = 8;
/// Above this value, an `f64` cannot hold every integer.
const MAX_NUMBER: f64 = 9e15;
/// The concolic solver first runs when no script has come closer for this long.
const STALL: Duration = Duration::from_secs(15);
/// The time limit of the concolic solver's first run.
const CONCOLIC_TIME: Duration = Duration::from_secs(24);
/// The concolic solver does not start if less than this is left of the budget.
const MIN_CONCOLIC_TIME: Duration = Duration::from_secs(16);
const MAX_CONCOLIC_SOLUTIONS: usize = 300;

impl Search<'_> {
    /// Runs the runtime's concolic solver on the closest script, if the search is stuck. The solver needs its own
    /// build, so each further run waits about twice as long. Each further run also gets more time, because the build
    /// may have been too slow.
    pub(super) fn solve_if_stalled(&mut self) -> Result<(), Error> {
        let (closeness, since, patience) = &mut self.stall;
        if self.corpus.best > *closeness {
            (*closeness, *since) = (self.corpus.best, Instant::now());
        }
        let left = self.control.budget.saturating_sub(self.started.elapsed());
        if since.elapsed() < STALL * *patience || left < MIN_CONCOLIC_TIME || !self.options.techniques.solving
        {
            return Ok(());
        }
        let time = left.min(CONCOLIC_TIME * *patience);
        *patience = *patience * 2 + 1;
        let closest =
            self.corpus.entries.iter().enumerate().filter(|(_, it)| it.closeness >= self.corpus.best);
        let Some((index, entry)) = closest.min_by_key(|(_, it)| it.script.text.len()) else { return Ok(()) };
        for child in
            self.evaluator.solve(&entry.script.clone(), time)?.into_iter().take(MAX_CONCOLIC_SOLUTIONS)
        {
            self.try_script(child.into(), Some(index), false)?;
        }
        Ok(())
    }

    pub(super) fn solve(&mut self, script: &Script, parent: usize) -> Result<(), Error> {
        let started = Instant::now();
        let trial = self.evaluator.run(
            script,
            RunOptions { timeout: evaluator::TIMEOUT, comparisons: true, ..RunOptions::default() },
        )?;
        let solver = Solver::new(script, self.evaluator.dialect);
        let (mut comparisons, gaps) = (trial.observation.comparisons, trial.observation.gaps);
        self.rng.shuffle(&mut comparisons);
        comparisons.sort_by_key(|compared| !compared.is_near);
        for compared in &comparisons {
            if let Operand::Text(text) = &compared.right {
                self.mutator.texts.dictionary.learn(text.as_bytes());
            }
        }
        let words = message::differences(&self.evaluator.target_failure.exception().message, &trial.message);
        let by_message: Vec<_> = words
            .iter()
            .map(|(have, want)| solver.for_word(have, want, &self.evaluator.analysis.imports))
            .collect();
        let solutions = [by_message.concat()].into_iter().chain(by_message);
        // The best solution of every comparison is tried before the second solution of any.
        let ranked = comparisons.iter().flat_map(|compared| {
            let solutions = solver.solutions(compared).into_iter().filter(|changes| !changes.is_empty());
            solutions.enumerate().map(|(rank, changes)| (rank + usize::from(!compared.is_near), changes))
        });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        let solutions = solutions.chain(ranked.into_iter().map(|(_, changes)| changes));
        let mut runs = 0;
        for child in solutions.filter_map(|changes| script.changed(changes)) {
            runs += usize::from(self.try_script(child.into(), Some(parent), false)?.is_some());
            if runs == MAX_SOLUTIONS_PER_TURN || self.is_over() {
                break;
            }
        }
        let mut variables = solver.variables();
        self.rng.shuffle(&mut variables);
        for variable in variables.iter().take(if gaps.is_empty() { 0 } else { MAX_VARIABLES }) {
            self.solve_numerically(script, parent, variable, &gaps)?;
        }
        self.solving_time += started.elapsed();
        Ok(())
    }

    /// Finds the comparisons that depend on a variable, and uses the secant method to make their operands equal. The
    /// code between the variable and the comparison is a black box, which is only run.
    fn solve_numerically(
        &mut self,
        script: &Script,
        parent: usize,
        variable: &NumericVariable,
        gaps: &[(u64, f64)],
    ) -> Result<(), Error> {
        let with = |value: f64| {
            let literal = if variable.is_integer { (value + 0.0).to_string() } else { format!("{value:?}") };
            script.replaced(&variable.bytes, &literal).filter(|_| value.abs() < MAX_NUMBER)
        };
        let gap_at = |gaps: &[(u64, f64)], site: u64| gaps.iter().find(|it| it.0 == site).map(|it| it.1);
        // A step of 1 would often not change a rounded quotient.
        let probe = variable.value + (variable.value.abs() / 2.0).ceil() + 1.0;
        let probed = self.gaps_of(with(probe))?;
        let moved = gaps
            .iter()
            .filter_map(|&(site, gap)| Some((site, gap, gap_at(&probed, site).filter(|it| *it != gap)?)));
        for (site, gap, probed_gap) in moved.take(MAX_GAPS_PER_VARIABLE) {
            let (mut older, mut newer) = ((variable.value, gap), (probe, probed_gap));
            // The fraction of a step to take. A full step may go so far that the comparison is no longer executed.
            let mut share = 1.0;
            for step in 0..MAX_STEPS {
                // On a steep curve the secant overshoots. Once the root is bracketed, bisection finds it.
                let is_between = older.1 * newer.1 < 0.0;
                let next = match is_between && step > 0 {
                    true => older.0.midpoint(newer.0),
                    false => newer.0 - share * newer.1 * (newer.0 - older.0) / (newer.1 - older.1),
                };
                let next = if variable.is_integer { next.round() } else { next };
                let has_diverged = !next.is_finite() || (!is_between && step >= MAX_SECANT_STEPS);
                if self.is_over() || has_diverged || newer.1 == 0.0 || [older.0, newer.0].contains(&next) {
                    break;
                }
                let gap = match gap_at(&self.gaps_of(with(next))?, site) {
                    Some(gap) => gap,
                    None if is_between => break,
                    None => {
                        share /= 16.0;
                        continue;
                    }
                };
                let keeps_older = is_between && gap * newer.1 > 0.0;
                (older, newer) = (if keeps_older { older } else { newer }, (next, gap));
            }
            // An inequality changes its result just past the root, so the adjacent values are tried too.
            for child in [0.0, 1.0, -1.0].into_iter().filter_map(|step| with(newer.0 + step)) {
                self.try_script(child.into(), Some(parent), false)?;
            }
        }
        Ok(())
    }

    fn gaps_of(&mut self, script: Option<Script>) -> Result<Vec<(u64, f64)>, Error> {
        let run_options = RunOptions { timeout: MIN_TIMEOUT, comparisons: true, ..RunOptions::default() };
        let script = script.filter(|script| self.evaluator.is_ready(script));
        script.map_or(Ok(Vec::new()), |script| Ok(self.evaluator.run(&script, run_options)?.observation.gaps))
    }
}
