//! Finds out how a program takes its input: from standard input, a file or an argument, and with which options.
//!
//! The program reads a template's slot if different texts in the slot make it run different code. The best template is
//! the one with which the repository's documents cover the most code.

use std::collections::{BTreeSet, HashSet};

use inquest_symex_runner::{BlockId, Input, Stream};
use inquest_symex_search::{Document, FILE_NAME};

use super::example_runner::ExampleRunner;
use super::input_template::InputTemplate;
use crate::Error;

const MAX_OPTIONS: usize = 96;
const MAX_COMMAND_TEMPLATES: usize = 64;
const MAX_TRACED_COMMANDS: usize = 8;
const MAX_REQUESTED_FILES: usize = 6;
/// Every template is tried with this many samples. Only the most promising templates get all the samples.
const FIRST_SAMPLES: usize = 3;
const FINALISTS: usize = 16;
const MAX_TEMPLATES: usize = 4;

/// A template, with the blocks that it covers with the samples but not with an empty text.
struct Trial {
    template: InputTemplate,
    baseline: HashSet<BlockId>,
    blocks: HashSet<BlockId>,
    /// The highest number of the report's lines that one of the trial's runs executed.
    depth: u32,
}

/// Returns the best templates, each with a weight. `commands` must be sorted with the most promising first.
pub(super) fn learn(
    runner: &mut ExampleRunner,
    commands: &[Input],
    samples: &[&Document],
) -> Result<Vec<(InputTemplate, f64)>, Error> {
    let mut trials = Vec::new();
    for template in candidates(runner, commands)? {
        if runner.is_out_of_time() {
            break;
        }
        let empty = Document { name: FILE_NAME.into(), family: 0, content: Vec::new() };
        let Some(run) = runner.run(&template.fill(&empty))? else { continue };
        let mut trial =
            Trial { template, baseline: run.footprint.blocks().collect(), blocks: HashSet::new(), depth: 0 };
        trial.add(runner, &samples[..samples.len().min(FIRST_SAMPLES)])?;
        trials.push(trial);
    }
    trials.sort_by(|a, b| b.score(&HashSet::new()).total_cmp(&a.score(&HashSet::new())));
    // Prefer diverse templates, so that near-duplicates do not crowd out the others.
    let mut finalists = choose(trials, FINALISTS);
    for (trial, _) in &mut finalists {
        trial.add(runner, samples.get(FIRST_SAMPLES..).unwrap_or_default())?;
    }
    let chosen = choose(finalists.into_iter().map(|(trial, _)| trial).collect(), MAX_TEMPLATES);
    Ok(chosen.into_iter().map(|(trial, score)| (trial.template, score)).collect())
}

/// Greedily chooses the trials that add the most coverage to those already chosen.
fn choose(mut trials: Vec<Trial>, maximum: usize) -> Vec<(Trial, f64)> {
    let (mut chosen, mut covered) = (Vec::new(), HashSet::new());
    while chosen.len() < maximum {
        // Reversed so that a tie goes to the first template, which is the simplest.
        let scores = trials.iter().map(|trial| trial.score(&covered)).enumerate().rev();
        let Some((index, score)) = scores.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|it| it.1 > 0.0) else {
            break;
        };
        let trial = trials.remove(index);
        covered.extend(trial.blocks.iter().copied());
        chosen.push((trial, score));
    }
    chosen
}

impl Trial {
    fn add(&mut self, runner: &mut ExampleRunner, samples: &[&Document]) -> Result<(), Error> {
        for sample in samples {
            if let Some(run) = runner.run(&self.template.fill(sample))? {
                self.blocks.extend(run.footprint.blocks().filter(|block| !self.baseline.contains(block)));
                self.depth = self.depth.max(run.depth);
            }
        }
        Ok(())
    }

    fn score(&self, covered: &HashSet<BlockId>) -> f64 {
        self.blocks.difference(covered).count() as f64 * f64::from(1 + self.depth).powi(2)
    }
}

fn candidates(runner: &mut ExampleRunner, commands: &[Input]) -> Result<Vec<InputTemplate>, Error> {
    let campaign = runner.campaign();
    let mut templates = Vec::new();
    if campaign.options.invents_invocations {
        templates.extend(InputTemplate::after(&[]));
        templates.push(InputTemplate::with_slot(
            &Input { file: Some(Vec::new()), ..Input::default() },
            Stream::File,
        ));
    }
    // Try the files that the program looks for by itself, such as `build.ninja`, or by a name from its arguments.
    let plain = [Input::default(), Input { args: vec!["input".into()], ..Input::default() }];
    let plain = plain.iter().filter(|_| campaign.options.invents_invocations);
    for command in commands.iter().take(MAX_TRACED_COMMANDS).chain(plain) {
        let wanted = runner.requested_files(command)?;
        templates.extend(
            wanted
                .iter()
                .take(MAX_REQUESTED_FILES)
                .filter_map(|path| InputTemplate::with_file(command, path)),
        );
    }
    let mut shapes = BTreeSet::new();
    let shape_of = |command: &Input, slot: Stream| {
        let options: Vec<_> = command.args.iter().filter(|arg| arg.starts_with(b"-")).cloned().collect();
        let entry = command.args.first().filter(|_| !campaign.options.invents_invocations).cloned();
        (entry, options, command.args.len(), slot)
    };
    let slots = commands.iter().flat_map(|command| {
        let is_text = |stream: &Stream| *stream == Stream::Stdin || command.bytes(*stream).len() > 1;
        let mut streams: Vec<Stream> = command.streams().into_iter().filter(is_text).collect();
        streams.retain(|it| campaign.options.invents_invocations || !matches!(it, Stream::Arg(_)));
        streams.sort_by_key(|stream| std::cmp::Reverse(command.bytes(*stream).len()));
        streams.into_iter().take(2).map(move |stream| (command, stream))
    });
    let slots = slots.filter(|(command, slot)| shapes.insert(shape_of(command, *slot)));
    templates.extend(
        slots.take(MAX_COMMAND_TEMPLATES).map(|(command, slot)| InputTemplate::with_slot(command, slot)),
    );
    if campaign.options.invents_invocations {
        let options = campaign.dictionary.options().iter().filter(|option| !option.contains(&b' '));
        templates.extend(
            options.take(MAX_OPTIONS).flat_map(|option| InputTemplate::after(std::slice::from_ref(option))),
        );
    }
    let mut seen = HashSet::new();
    templates.retain(|template| seen.insert(template.clone()));
    Ok(templates)
}
