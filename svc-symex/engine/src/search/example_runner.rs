//! Runs examples until a deadline, and collects the runs that add coverage.

use std::cmp::Reverse;

use inquest_symex_runner::Input;
use inquest_symex_search::clock::Instant;

use super::Campaign;
use super::corpus_evaluator::{CorpusEvaluator, RecordedRun};
use crate::Error;
use crate::coverage::Footprint;

pub(super) struct ExampleRunner<'p, 'a> {
    evaluator: &'p mut CorpusEvaluator<'a>,
    pub(super) deadline: Instant,
    /// The runs that added coverage. They join the corpus after trimming.
    finds: Vec<(Input, RecordedRun)>,
}

pub(super) struct Run {
    pub footprint: Footprint,
    /// The number of the report's lines that the run executed.
    pub depth: u32,
    pub is_new: bool,
}

impl<'p, 'a> ExampleRunner<'p, 'a> {
    pub(super) fn new(evaluator: &'p mut CorpusEvaluator<'a>, deadline: Instant) -> Self {
        Self { evaluator, deadline, finds: Vec::new() }
    }

    pub(super) fn campaign(&self) -> &'a Campaign<'a> {
        self.evaluator.executor.campaign
    }

    pub(super) fn is_out_of_time(&self) -> bool {
        Instant::now() >= self.deadline || self.evaluator.executor.is_out_of_time()
    }

    /// Runs an input. Returns `None` if the time is up or the limits do not allow the input.
    pub(super) fn run(&mut self, input: &Input) -> Result<Option<Run>, Error> {
        let campaign = self.campaign();
        if self.is_out_of_time() || !campaign.options.limits.allows_parts_of(input) || input.check().is_err()
        {
            return Ok(None);
        }
        let mut input = input.clone();
        campaign.options.limits.widened_for(&input).fit(&mut input);
        let counted = self.evaluator.try_example(&input)?;
        let footprint = counted.footprint.clone();
        let depth = campaign.direction().map_or(0, |direction| direction.passed(&footprint).count_ones());
        let is_new = counted.is_worth_keeping();
        self.finds.extend(is_new.then_some((input, counted)));
        Ok(Some(Run { footprint, depth, is_new }))
    }

    pub(super) fn requested_files(&mut self, input: &Input) -> Result<Vec<String>, Error> {
        if self.is_out_of_time() || !self.campaign().options.limits.are_open {
            return Ok(Vec::new());
        }
        self.evaluator.executor.trace(input)?;
        let mut wanted = self.evaluator.executor.runner.external_accesses().requested_files;
        wanted.retain(|path| input.files().all(|(known, _)| known != path));
        Ok(wanted)
    }

    /// Adds the collected runs to the corpus. The runs closest to the report are trimmed first.
    pub(super) fn keep_finds(&mut self) -> Result<(), Error> {
        let (direction, mut finds) = (self.campaign().direction(), std::mem::take(&mut self.finds));
        let depth = |run: &RecordedRun| {
            direction.map_or(0, |direction| direction.passed(&run.footprint).count_ones())
        };
        finds.sort_by_cached_key(|(input, run)| {
            Reverse((depth(run), run.gain.blocks.len().min(1), input.size()))
        });
        for (input, run) in finds {
            let has_time = !self.is_out_of_time();
            self.evaluator.keep_example(input, run, has_time)?;
        }
        Ok(())
    }
}
