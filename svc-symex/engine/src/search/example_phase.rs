//! The first phase of a search: runs the examples from the report and the repository, and stores those that add
//! coverage.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use inquest_symex_runner::Input;
use inquest_symex_search::clock::Instant;
use inquest_symex_search::{Document, draw};

use super::corpus_evaluator::CorpusEvaluator;
use super::example_runner::ExampleRunner;
use super::input_template::InputTemplate;
use super::{Campaign, template_selection};
use crate::Error;
use crate::hints::REPORT_FAMILY;

/// The shares of the budget for running commands, selecting templates, running documents and trimming.
const SHARES: [f64; 4] = [0.03, 0.04, 0.08, 0.05];
/// The shares apply to at most this much of the budget, because a longer search does not need more time for examples.
const LONGEST_BUDGET: Duration = Duration::from_secs(240);
const MAX_SAMPLES: usize = 20;
/// The ideal size of a sample document: large enough to cover much code, and small enough to run quickly.
const SAMPLE_BYTES: usize = 200;

/// The documents of one family that have not run yet. The last document runs next.
struct Family<'d> {
    waiting: Vec<&'d Document>,
    /// For each template, how many documents were run with it, and how many of them added coverage.
    results: Vec<(u32, u32)>,
}

pub(super) fn run_examples(evaluator: &mut CorpusEvaluator, rng: &mut Rng) -> Result<(), Error> {
    let campaign = evaluator.executor.campaign;
    let [commands_time, templates_time, documents_time, trimming_time] =
        SHARES.map(|share| campaign.control.budget.min(LONGEST_BUDGET).mul_f64(share));
    let mut runner = ExampleRunner::new(evaluator, Instant::now() + commands_time);
    let commands = runner.run_commands()?;
    let mut families = families(campaign);
    if !families.is_empty() {
        runner.deadline = Instant::now() + templates_time;
        let templates = template_selection::learn(&mut runner, &commands, &samples(&families))?;
        campaign.templates.get_or_init(|| templates.iter().map(|(template, _)| template.clone()).collect());
        runner.deadline = Instant::now() + documents_time;
        runner.run_documents(&mut families, &templates, rng)?;
    }
    runner.deadline = Instant::now() + trimming_time;
    runner.keep_finds()
}

impl ExampleRunner<'_, '_> {
    /// Runs the example commands and returns those that ran: first the report's own, then the others by closeness to
    /// the report.
    fn run_commands(&mut self) -> Result<Vec<Input>, Error> {
        let campaign = self.campaign();
        let mut known: Vec<&Input> = campaign.options.examples.commands.iter().collect();
        let is_near = |input: &Input| {
            input.streams().iter().any(|it| campaign.dictionary.has_preferred_word(input.bytes(*it)))
        };
        known.sort_by_cached_key(|command| (!is_near(command), command.size()));
        let (reported, mut ran) = (&campaign.reported.commands, Vec::new());
        for (index, command) in reported.iter().chain(known).enumerate() {
            let command = campaign.options.without_fixed_args(command);
            if let Some(run) = self.run(&command)? {
                ran.push((
                    (index >= reported.len(), Reverse((run.depth, run.footprint.blocks().len()))),
                    command,
                ));
            }
        }
        ran.sort_by_key(|(rank, _)| *rank);
        Ok(ran.into_iter().map(|(_, command)| command).collect())
    }

    /// Runs the documents. Each pair of a family and a template gets runs in proportion to its success so far.
    fn run_documents(
        &mut self,
        families: &mut Vec<Family>,
        templates: &[(InputTemplate, f64)],
        rng: &mut Rng,
    ) -> Result<(), Error> {
        let campaign = self.campaign();
        for (document, (template, _)) in campaign
            .reported
            .documents
            .iter()
            .flat_map(|it| templates.iter().map(move |template| (it, template)))
        {
            self.run(&template.fill(document))?;
        }
        families.iter_mut().for_each(|family| family.results = vec![(0, 0); templates.len()]);
        while !self.is_out_of_time() {
            families.retain(|family| !family.waiting.is_empty());
            let rate = |family: &Family, template: usize| {
                let (runs, finds) = family.results[template];
                templates[template].1.sqrt() * (f64::from(finds) + 0.5) / f64::from(runs + 2)
            };
            let best_rate = |family: &Family| {
                (0..templates.len()).map(|template| rate(family, template)).fold(0.0, f64::max)
            };
            let Some(chosen) = draw(families.iter().map(best_rate), rng) else { break };
            let family = &mut families[chosen];
            let template = draw((0..templates.len()).map(|template| rate(family, template).powi(2)), rng);
            let Some((template, document)) = template.zip(family.waiting.pop()) else { break };
            let is_new = self.run(&templates[template].0.fill(document))?.is_some_and(|run| run.is_new);
            family.results[template].0 += 1;
            family.results[template].1 += u32::from(is_new);
        }
        Ok(())
    }
}

/// Groups the documents by family, largest family first. Within a family, documents with a word related to the crash
/// run first, and then short documents.
fn families<'a>(campaign: &'a Campaign<'a>) -> Vec<Family<'a>> {
    let mut by_number: BTreeMap<u32, Vec<&Document>> = BTreeMap::new();
    for document in campaign.options.examples.documents.iter().chain(&campaign.reported.documents) {
        by_number.entry(document.family).or_default().push(document);
    }
    let mut families: Vec<Family> =
        by_number.into_values().map(|waiting| Family { waiting, results: Vec::new() }).collect();
    for family in &mut families {
        family.waiting.sort_by_cached_key(|it| {
            (campaign.dictionary.has_preferred_word(&it.content), Reverse(it.content.len()))
        });
    }
    families.sort_by_key(|family| (family.waiting[0].family != REPORT_FAMILY, Reverse(family.waiting.len())));
    families
}

/// Chooses a few documents from each of the first families, in round-robin order.
fn samples<'d>(families: &[Family<'d>]) -> Vec<&'d Document> {
    let of_family = |family: &Family<'d>| {
        let mut documents = family.waiting.clone();
        documents.sort_by_key(|document| document.content.len().abs_diff(SAMPLE_BYTES));
        documents
    };
    let sorted: Vec<Vec<&Document>> = families.iter().take(MAX_SAMPLES).map(of_family).collect();
    let in_turns =
        (0..MAX_SAMPLES).flat_map(|turn| sorted.iter().filter_map(move |family| family.get(turn).copied()));
    in_turns.take(MAX_SAMPLES).collect()
}
