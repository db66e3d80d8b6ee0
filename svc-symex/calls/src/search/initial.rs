//! The first phase of the search: runs the replays of the report, the guessed calls, and the project's examples.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use inquest_stacktrace::Match;
use inquest_symex_search::Outcome;
use inquest_symex_syntax::ValueKind;

use super::compile_queue::BATCH_SIZE;
use super::evaluator::Trial;
use super::{BaselineOutcome, Candidate, LONGEST_BUDGET, Search};
use crate::{Error, Script};

/// The examples should be finished when this share of the budget has passed.
const EXAMPLES_SHARE: f64 = 0.4;
/// The share of the budget for trying the project's texts, and the number of string literals that they replace.
const TEXTS_SHARE: f64 = 0.1;
const MAX_TEXT_SLOTS: usize = 4;
/// The largest share of the examples' time that goes to adapting them to the report.
const ADAPTING_SHARE: f64 = 0.5;
/// Up to this many failing statements are removed from an example, such as statements that expected an error.
const MAX_REPAIRS: usize = 4;

impl Search<'_> {
    pub(super) fn run_initial_scripts(&mut self) -> Result<(), Error> {
        let (analysis, language) = (self.evaluator.analysis, self.evaluator.dialect.language());
        let parsed = |texts: &[String]| -> Vec<_> {
            texts.iter().filter_map(|it| Script::parse(language, it.clone())).collect()
        };
        let (replays, guessed_calls) = (parsed(&analysis.replays), parsed(&analysis.guessed_calls));
        let examples =
            self.mutator.project.examples.iter().take(BATCH_SIZE).filter(|_| self.options.runs_examples);
        self.evaluator.compile(replays.iter().chain(&guessed_calls).chain(examples.map(Rc::as_ref)))?;
        // A report is ambiguous, so several replays are tried before one is chosen.
        for script in replays {
            let is_settled = |best: &Candidate| {
                best.rank.is_replay && best.rank.baseline_outcome == BaselineOutcome::Passes
            };
            if self.is_out_of_time() || self.best.as_ref().is_some_and(is_settled) {
                break;
            }
            self.report_progress("replaying the report");
            self.try_initial_script(script.into(), true)?;
        }
        for script in guessed_calls {
            if self.is_out_of_time() || (self.best.is_some() && self.is_over()) {
                break;
            }
            self.report_progress("replaying the report");
            self.try_initial_script(script.into(), false)?;
        }
        self.run_examples()?;
        self.run_texts()
    }

    /// Tries each of the project's texts in place of a string in the closest scripts. Tables and data files often hold
    /// inputs from which no example could be extracted.
    fn run_texts(&mut self) -> Result<(), Error> {
        let (analysis, dialect) = (self.evaluator.analysis, self.evaluator.dialect);
        let end = self.started.elapsed() + self.control.budget.min(LONGEST_BUDGET).mul_f64(TEXTS_SHARE);
        let mut entries: Vec<_> = self.corpus.entries.iter().enumerate().collect();
        // Among scripts that are about equally close, those with the fewest values depend least on their strings'
        // content.
        entries.sort_by_key(|(_, entry)| (-entry.closeness as i64, entry.script.snippet.values.len()));
        let (mut slots, mut forms) = (Vec::new(), HashSet::new());
        for (index, entry) in entries {
            let script = &entry.script;
            let mut texts = script.snippet.values.iter().filter(|value| value.kind == ValueKind::Text);
            let form = script.changed(texts.clone().map(|value| (value.bytes.clone(), "0".to_owned())));
            if slots.len() < MAX_TEXT_SLOTS && form.is_some_and(|form| forms.insert(form.text)) {
                slots
                    .extend(texts.by_ref().take(2).map(|value| (index, script.clone(), value.bytes.clone())));
            }
        }
        for text in
            analysis.texts.iter().filter(|_| self.options.runs_examples && self.options.techniques.examples)
        {
            for (index, script, bytes) in &slots {
                if self.is_over() || self.started.elapsed() > end {
                    return Ok(());
                }
                self.report_progress("trying the project's tests");
                if let Some(child) =
                    script.with_literal((bytes.clone(), dialect.literal(text, script.at(bytes))))
                {
                    self.try_script(child.into(), Some(*index), false)?;
                }
            }
        }
        Ok(())
    }

    fn run_examples(&mut self) -> Result<(), Error> {
        let (started, mut adapting_time) = (Instant::now(), Duration::ZERO);
        let end = self
            .control
            .budget
            .min(LONGEST_BUDGET)
            .mul_f64(EXAMPLES_SHARE)
            .max(self.started.elapsed().mul_f64(1.5));
        let examples = self.mutator.project.examples.clone();
        for (position, script) in examples.iter().enumerate() {
            if !self.options.runs_examples || self.is_over() || self.started.elapsed() > end {
                break;
            }
            self.report_progress("trying the project's tests");
            if !self.evaluator.is_ready(script) {
                let unready = examples[position..].iter().filter(|it| !self.evaluator.is_ready(it));
                let batch: Vec<_> = unready.take(BATCH_SIZE).collect();
                self.evaluator.compile(batch.into_iter().map(Rc::as_ref))?;
            }
            let passed = self.try_initial_script(script.clone(), false)?;
            let has_time = adapting_time <= started.elapsed().mul_f64(ADAPTING_SHARE);
            if let Some((script, trial)) = passed.filter(|_| has_time && self.options.techniques.mutation) {
                let adapting = Instant::now();
                self.adapt(&script, &trial)?;
                adapting_time += adapting.elapsed();
            }
        }
        Ok(())
    }

    /// Adds the reported call or values to an example. Without this, an example that only creates the right object
    /// would come nowhere near the report and never get a turn.
    fn adapt(&mut self, script: &Script, trial: &Trial) -> Result<(), Error> {
        let types = &trial.observation.types;
        if trial.has_entered || self.mutator.project.has_receiver(types) {
            for child in self.mutator.adapt(script, types) {
                // A child that needs compiling must have a parent to be queued, so the newest corpus entry is used.
                let parent =
                    self.corpus.entries.len().checked_sub(1).filter(|_| self.evaluator.dialect.is_compiled());
                if !self.is_over() {
                    self.try_script(child.into(), parent, false)?;
                }
            }
        }
        Ok(())
    }

    /// Runs an initial script, removing statements that fail for unrelated reasons. Returns the repaired script if it
    /// passes.
    fn try_initial_script(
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
                failing.and_then(|it| script.without(it, self.evaluator.dialect.empty_statement()))
            else {
                break;
            };
            if !self.evaluator.is_ready(&repaired) {
                break;
            }
            (script, is_replay) = (repaired.into(), false);
        }
        Ok(None)
    }
}
