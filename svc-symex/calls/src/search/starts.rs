//! Runs what the search starts from: the report's own call, guesses at it, and the project's examples.

use std::rc::Rc;
use std::time::{Duration, Instant};

use inquest_stacktrace::Match;
use inquest_symex_search::Outcome;

use super::bench::Trial;
use super::{Candidate, LONGEST_BUDGET, Search, Standing};
use crate::{Error, Script};

/// The share of the budget by the end of which the project's examples should be done.
const EXAMPLES_SHARE: f64 = 0.4;
/// The most of the examples' time that goes to adapting them to the report.
const ADAPTING_SHARE: f64 = 0.5;
/// An example loses this many statements that fail, such as those that expected an error, before it is given up.
const MAX_REPAIRS: usize = 4;

impl Search<'_> {
    pub(super) fn run_starts(&mut self) -> Result<(), Error> {
        let (survey, language) = (self.bench.survey, self.bench.dialect.language());
        let parsed = |texts: &[String]| -> Vec<_> {
            texts.iter().filter_map(|it| Script::parse(language, it.clone())).collect()
        };
        // A report leaves some things open, so all readings of it are tried before one is chosen.
        for script in parsed(&survey.replays) {
            let is_settled = |best: &Candidate| best.rank.is_replay && best.rank.standing == Standing::Passes;
            if self.is_out_of_time() || self.best.as_ref().is_some_and(is_settled) {
                break;
            }
            self.tell("replaying the report");
            self.try_start(script.into(), true)?;
        }
        for script in parsed(&survey.guesses) {
            if self.is_out_of_time() || (self.best.is_some() && self.is_over()) {
                break;
            }
            self.tell("replaying the report");
            self.try_start(script.into(), false)?;
        }
        self.run_examples()
    }

    fn run_examples(&mut self) -> Result<(), Error> {
        let (started, mut adapting_time) = (Instant::now(), Duration::ZERO);
        let end = self
            .control
            .budget
            .min(LONGEST_BUDGET)
            .mul_f64(EXAMPLES_SHARE)
            .max(self.started.elapsed().mul_f64(1.5));
        for script in self.mutator.library.examples.clone() {
            if !self.options.runs_examples || self.is_over() || self.started.elapsed() > end {
                break;
            }
            self.tell("trying the project's tests");
            let passed = self.try_start(script, false)?;
            let has_time = adapting_time <= started.elapsed().mul_f64(ADAPTING_SHARE);
            if let Some((script, trial)) = passed.filter(|_| has_time && self.options.techniques.mutation) {
                let adapting = Instant::now();
                self.adapt(&script, &trial)?;
                adapting_time += adapting.elapsed();
            }
        }
        Ok(())
    }

    /// An example that only makes the right object comes nowhere near the report, and would never get a turn.
    fn adapt(&mut self, script: &Script, trial: &Trial) -> Result<(), Error> {
        let types = &trial.observation.types;
        if trial.has_entered || self.mutator.library.has_receiver(types) {
            for child in self.mutator.adapt(script, types) {
                if !self.is_over() {
                    self.try_script(child.into(), None, false)?;
                }
            }
        }
        Ok(())
    }

    /// Gives the script, as far as it had to be repaired, if it passes.
    fn try_start(
        &mut self,
        mut script: Rc<Script>,
        mut is_replay: bool,
    ) -> Result<Option<(Rc<Script>, Trial)>, Error> {
        for _ in 0..=MAX_REPAIRS {
            let Some(trial) = self.try_script(script.clone(), None, is_replay)? else { break };
            if trial.observation.outcome == Outcome::Exited(0) {
                self.passing_examples.push((trial.closeness, script.clone()));
                return Ok(Some((script, trial)));
            }
            let failing = trial.failing_line.filter(|_| trial.comparison.level == Match::Unrelated);
            let failing = failing
                .and_then(|line| script.step_on_line(line))
                .filter(|it| it.bytes.end < script.text.len());
            let Some(repaired) =
                failing.and_then(|it| script.without(it, self.bench.dialect.empty_statement()))
            else {
                break;
            };
            (script, is_replay) = (repaired.into(), false);
        }
        Ok(None)
    }
}
