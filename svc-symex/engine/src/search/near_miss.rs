//! Follows up an input that crashes on the report's line but with different callers.
//!
//! Usually the fault is the reported one, and the input only does extra work or arrives by another route, such as
//! standard input instead of a file. So the input is shrunk, and its text is tried in every template.

use inquest_symex_runner::{Input, Outcome};
use inquest_symex_search::{Document, shrink};

use super::corpus_evaluator::CorpusEvaluator;
use super::input_template::InputTemplate;
use crate::Error;
use crate::solve::Evaluator;

const MAX_SHRINK_RUNS: usize = 300;

pub(super) fn follow_up(evaluator: &mut CorpusEvaluator, input: &Input) -> Result<(), Error> {
    let campaign = evaluator.executor.campaign;
    let shrunk = shrink(input, MAX_SHRINK_RUNS, &mut |smaller| -> Result<bool, Error> {
        if evaluator.executor.is_out_of_time() {
            return Ok(false);
        }
        let outcome = evaluator.executor.run(smaller)?;
        let is_at_site = matches!(&outcome, Outcome::Failed(crash) if campaign.is_at_site(crash));
        // Evaluating each crashing run is what detects the reported crash.
        if is_at_site {
            evaluator.evaluate_run(smaller, &outcome)?;
        }
        Ok(is_at_site)
    })?;
    let plain = InputTemplate::after(&[]).into_iter().filter(|_| campaign.options.invents_invocations);
    let templates: Vec<InputTemplate> =
        plain.chain(campaign.templates.get().into_iter().flatten().cloned()).collect();
    for input in [&shrunk, input] {
        let content = input.bytes(input.longest_stream()).to_vec();
        let document = Document { name: "input".to_owned(), family: 0, content };
        for mut candidate in templates.iter().map(|template| template.fill(&document)) {
            if campaign.options.limits.allows_parts_of(&candidate) && !evaluator.executor.is_out_of_time() {
                campaign.options.limits.widened_for(&candidate).fit(&mut candidate);
                evaluator.try_input(&candidate)?;
            }
        }
    }
    Ok(())
}
