//! Finds out how a program takes its input: from standard input, from a file or from an argument, and with which options.
//!
//! A form is an invocation with a slot for a text. The program reads the slot if different texts in it make it run
//! different code, and the best form is the one in which the repository's documents run the most.

use std::collections::{BTreeSet, HashSet};

use inquest_symex_runner::{BlockId, Input, Stream};
use inquest_symex_search::{Document, FILE_NAME};

use super::priming::Primer;
use crate::Error;

const MAX_OPTIONS: usize = 96;
const MAX_COMMAND_FORMS: usize = 64;
const MAX_TRACED_COMMANDS: usize = 8;
const MAX_WANTED_FILES: usize = 6;
/// Every form gets the first few of the samples, and only the most promising forms get them all.
const FIRST_SAMPLES: usize = 3;
const FINALISTS: usize = 16;
const MAX_FORMS: usize = 4;
/// A program that takes its script from an argument or a file often needs some data to work on.
const DATA: &[u8] = b"abc 12 de\n3.5,x y\n";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Form {
    template: Input,
    slot: Slot,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Slot {
    Stream(Stream),
    /// A file under the document's own name, which the last argument gives.
    Operand,
}

/// A form with the code that the samples ran in it, and that an empty text does not.
struct Trial {
    form: Form,
    baseline: HashSet<BlockId>,
    blocks: HashSet<BlockId>,
    /// The most of the report's frames that one of its runs passed.
    depth: u32,
}

impl Form {
    pub(super) fn fill(&self, document: &Document) -> Input {
        let mut input = self.template.clone();
        match self.slot {
            Slot::Stream(stream) => {
                input.bytes_mut(stream).into_iter().for_each(|it| it.clone_from(&document.content))
            }
            Slot::Operand => {
                input.args.push(document.name.clone().into());
                input.set_file(&document.name, document.content.clone());
            }
        }
        // An argument or a variable ends at its first NUL.
        input.args.iter_mut().chain(input.env.iter_mut().map(|it| &mut it.1)).for_each(|word| {
            word.truncate(word.iter().position(|byte| *byte == 0).unwrap_or(word.len()));
        });
        input
    }

    /// The three ways to give a text after these arguments.
    pub(super) fn after(args: &[Vec<u8>]) -> [Self; 3] {
        let template = Input { args: args.to_vec(), stdin: DATA.to_vec(), ..Input::default() };
        let mut with_arg = template.clone();
        with_arg.args.push(Vec::new());
        [
            Self { template: template.clone(), slot: Slot::Stream(Stream::Stdin) },
            Self { template, slot: Slot::Operand },
            Self { template: with_arg, slot: Slot::Stream(Stream::Arg(args.len() as u32)) },
        ]
    }

    /// An invocation with one of its files as the slot. The file is added if it is missing.
    fn with_file(command: &Input, path: &str) -> Option<Self> {
        let mut template = command.clone();
        template.set_file(path, Vec::new());
        let index = template.named_files.iter().position(|(known, _)| known == path);
        let stream = index.map_or(Stream::File, |index| Stream::NamedFile(index as u32));
        template.check().is_ok().then_some(Self { template, slot: Slot::Stream(stream) })
    }

    fn with_slot(command: &Input, stream: Stream) -> Self {
        let mut template = command.clone();
        template.bytes_mut(stream).into_iter().for_each(Vec::clear);
        Self { template, slot: Slot::Stream(stream) }
    }
}

/// The best forms, each with a weight. `commands` are in the order of their promise.
pub(super) fn learn(
    primer: &mut Primer,
    commands: &[Input],
    samples: &[&Document],
) -> Result<Vec<(Form, f64)>, Error> {
    let mut trials = Vec::new();
    for form in candidates(primer, commands)? {
        if primer.is_out_of_time() {
            break;
        }
        let empty = Document { name: FILE_NAME.into(), family: 0, content: Vec::new() };
        let Some(run) = primer.run(&form.fill(&empty))? else { continue };
        let mut trial =
            Trial { form, baseline: run.footprint.blocks().collect(), blocks: HashSet::new(), depth: 0 };
        trial.add(primer, &samples[..samples.len().min(FIRST_SAMPLES)])?;
        trials.push(trial);
    }
    trials.sort_by(|a, b| b.worth(&HashSet::new()).total_cmp(&a.worth(&HashSet::new())));
    // Forms that differ only in an option that changes little must not take all the places.
    let mut finalists = choose(trials, FINALISTS);
    for (trial, _) in &mut finalists {
        trial.add(primer, samples.get(FIRST_SAMPLES..).unwrap_or_default())?;
    }
    let chosen = choose(finalists.into_iter().map(|(trial, _)| trial).collect(), MAX_FORMS);
    Ok(chosen.into_iter().map(|(trial, worth)| (trial.form, worth)).collect())
}

/// Takes the trial that adds most to those taken before, again and again.
fn choose(mut trials: Vec<Trial>, most: usize) -> Vec<(Trial, f64)> {
    let (mut chosen, mut covered) = (Vec::new(), HashSet::new());
    while chosen.len() < most {
        // Of equal forms the first is the plainest.
        let worths = trials.iter().map(|trial| trial.worth(&covered)).enumerate().rev();
        let Some((index, worth)) = worths.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|it| it.1 > 0.0) else {
            break;
        };
        let trial = trials.remove(index);
        covered.extend(trial.blocks.iter().copied());
        chosen.push((trial, worth));
    }
    chosen
}

impl Trial {
    fn add(&mut self, primer: &mut Primer, samples: &[&Document]) -> Result<(), Error> {
        for sample in samples {
            if let Some(run) = primer.run(&self.form.fill(sample))? {
                self.blocks.extend(run.footprint.blocks().filter(|block| !self.baseline.contains(block)));
                self.depth = self.depth.max(run.depth);
            }
        }
        Ok(())
    }

    fn worth(&self, covered: &HashSet<BlockId>) -> f64 {
        self.blocks.difference(covered).count() as f64 * f64::from(1 + self.depth).powi(2)
    }
}

fn candidates(primer: &mut Primer, commands: &[Input]) -> Result<Vec<Form>, Error> {
    let campaign = primer.campaign();
    let mut forms = Vec::new();
    if campaign.options.invents_invocations {
        forms.extend(Form::after(&[]));
        forms.push(Form::with_slot(&Input { file: Some(Vec::new()), ..Input::default() }, Stream::File));
    }
    // The files that the program looks for by itself, such as a `build.ninja`, or by a name that it is given.
    let plain = [Input::default(), Input { args: vec!["input".into()], ..Input::default() }];
    let plain = plain.iter().filter(|_| campaign.options.invents_invocations);
    for command in commands.iter().take(MAX_TRACED_COMMANDS).chain(plain) {
        let wanted = primer.wanted_files(command)?;
        forms.extend(wanted.iter().take(MAX_WANTED_FILES).filter_map(|path| Form::with_file(command, path)));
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
    forms.extend(slots.take(MAX_COMMAND_FORMS).map(|(command, slot)| Form::with_slot(command, slot)));
    if campaign.options.invents_invocations {
        let options = campaign.dictionary.options().iter().filter(|option| !option.contains(&b' '));
        forms.extend(options.take(MAX_OPTIONS).flat_map(|option| Form::after(std::slice::from_ref(option))));
    }
    let mut seen = HashSet::new();
    forms.retain(|form| seen.insert(form.clone()));
    Ok(forms)
}
