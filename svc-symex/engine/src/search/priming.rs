//! The start of a search: runs the examples of the report and the repository, and keeps those that do something new.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use inquest_symex_runner::Input;
use inquest_symex_search::clock::Instant;
use inquest_symex_search::{Document, draw};

use super::Campaign;
use super::forms::{self, Form};
use super::intake::{Counted, Intake};
use crate::Error;
use crate::coverage::Footprint;
use crate::hints::REPORT_FAMILY;

/// The shares of the budget for the commands, for learning the forms, for the documents and for trimming.
const SHARES: [f64; 4] = [0.03, 0.04, 0.08, 0.05];
/// A long search has no more use for examples than one of this length.
const LONGEST_BUDGET: Duration = Duration::from_secs(240);
const MAX_SAMPLES: usize = 20;
/// A sample should show much of the program, and still be quick.
const SAMPLE_BYTES: usize = 200;

pub(super) struct Primer<'p, 'a> {
    intake: &'p mut Intake<'a>,
    deadline: Instant,
    /// The runs that did something new. They join the corpus once they are trimmed.
    finds: Vec<(Input, Counted)>,
}

pub(super) struct Run {
    pub footprint: Footprint,
    /// How many of the report's frames it passed.
    pub depth: u32,
    pub is_new: bool,
}

/// The documents of one family that have yet to run, the next one last.
struct Family<'d> {
    waiting: Vec<&'d Document>,
    /// For each form, how many documents ran in it, and how many of those did something new.
    results: Vec<(u32, u32)>,
}

pub(super) fn prime(intake: &mut Intake, rng: &mut Rng) -> Result<(), Error> {
    let campaign = intake.executor.campaign;
    let [commands_time, forms_time, documents_time, trimming_time] =
        SHARES.map(|share| campaign.control.budget.min(LONGEST_BUDGET).mul_f64(share));
    let mut primer = Primer { intake, deadline: Instant::now() + commands_time, finds: Vec::new() };
    let commands = primer.run_commands()?;
    let mut families = families(campaign);
    if !families.is_empty() {
        primer.deadline = Instant::now() + forms_time;
        let forms = forms::learn(&mut primer, &commands, &samples(&families))?;
        campaign.forms.get_or_init(|| forms.iter().map(|(form, _)| form.clone()).collect());
        primer.deadline = Instant::now() + documents_time;
        primer.run_documents(&mut families, &forms, rng)?;
    }
    primer.deadline = Instant::now() + trimming_time;
    primer.keep_finds()
}

impl<'a> Primer<'_, 'a> {
    pub(super) fn campaign(&self) -> &'a Campaign<'a> {
        self.intake.executor.campaign
    }

    pub(super) fn is_out_of_time(&self) -> bool {
        Instant::now() >= self.deadline || self.intake.executor.is_out_of_time()
    }

    /// There is no run if the time is up, or if the program does not take such an input.
    pub(super) fn run(&mut self, input: &Input) -> Result<Option<Run>, Error> {
        let campaign = self.campaign();
        if self.is_out_of_time() || !campaign.options.limits.allow_parts_of(input) || input.check().is_err() {
            return Ok(None);
        }
        let mut input = input.clone();
        campaign.options.limits.admitting(&input).fit(&mut input);
        let counted = self.intake.try_example(&input)?;
        let footprint = counted.footprint.clone();
        let depth = campaign.direction().map_or(0, |direction| direction.passed(&footprint).count_ones());
        let is_new = counted.is_worth_keeping();
        self.finds.extend(is_new.then_some((input, counted)));
        Ok(Some(Run { footprint, depth, is_new }))
    }

    pub(super) fn wanted_files(&mut self, input: &Input) -> Result<Vec<String>, Error> {
        if self.is_out_of_time() || !self.campaign().options.limits.are_open {
            return Ok(Vec::new());
        }
        self.intake.executor.trace(input)?;
        let mut wanted = self.intake.executor.runner.surroundings().wanted_files;
        wanted.retain(|path| input.files().all(|(known, _)| known != path));
        Ok(wanted)
    }

    /// Returns the commands that ran: the report's own, and then those that came nearest to it.
    fn run_commands(&mut self) -> Result<Vec<Input>, Error> {
        let campaign = self.campaign();
        let mut known: Vec<&Input> = campaign.options.examples.commands.iter().collect();
        let is_near =
            |input: &Input| input.streams().iter().any(|it| campaign.dictionary.is_near_in(input.bytes(*it)));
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

    /// Each pair of a family and a form gets runs in proportion to what it has found.
    fn run_documents(
        &mut self,
        families: &mut Vec<Family>,
        forms: &[(Form, f64)],
        rng: &mut Rng,
    ) -> Result<(), Error> {
        let campaign = self.campaign();
        for (document, (form, _)) in
            campaign.reported.documents.iter().flat_map(|it| forms.iter().map(move |form| (it, form)))
        {
            self.run(&form.fill(document))?;
        }
        families.iter_mut().for_each(|family| family.results = vec![(0, 0); forms.len()]);
        while !self.is_out_of_time() {
            families.retain(|family| !family.waiting.is_empty());
            let rate = |family: &Family, form: usize| {
                let (runs, finds) = family.results[form];
                forms[form].1.sqrt() * (f64::from(finds) + 0.5) / f64::from(runs + 2)
            };
            let best_rate =
                |family: &Family| (0..forms.len()).map(|form| rate(family, form)).fold(0.0, f64::max);
            let Some(chosen) = draw(families.iter().map(best_rate), rng) else { break };
            let family = &mut families[chosen];
            let form = draw((0..forms.len()).map(|form| rate(family, form).powi(2)), rng);
            let Some((form, document)) = form.zip(family.waiting.pop()) else { break };
            let is_new = self.run(&forms[form].0.fill(document))?.is_some_and(|run| run.is_new);
            family.results[form].0 += 1;
            family.results[form].1 += u32::from(is_new);
        }
        Ok(())
    }

    /// Those that came nearest to the report are trimmed first.
    fn keep_finds(&mut self) -> Result<(), Error> {
        let (direction, mut finds) = (self.campaign().direction(), std::mem::take(&mut self.finds));
        let depth =
            |run: &Counted| direction.map_or(0, |direction| direction.passed(&run.footprint).count_ones());
        finds.sort_by_cached_key(|(input, run)| {
            Reverse((depth(run), run.gain.blocks.len().min(1), input.size()))
        });
        for (input, run) in finds {
            let has_time = !self.is_out_of_time();
            self.intake.keep_example(input, run, has_time)?;
        }
        Ok(())
    }
}

/// The largest families come first. In each, documents that name something near the crash run first, and then the short ones.
fn families<'a>(campaign: &'a Campaign<'a>) -> Vec<Family<'a>> {
    let mut by_number: BTreeMap<u32, Vec<&Document>> = BTreeMap::new();
    for document in campaign.options.examples.documents.iter().chain(&campaign.reported.documents) {
        by_number.entry(document.family).or_default().push(document);
    }
    let mut families: Vec<Family> =
        by_number.into_values().map(|waiting| Family { waiting, results: Vec::new() }).collect();
    for family in &mut families {
        family.waiting.sort_by_cached_key(|it| {
            (campaign.dictionary.is_near_in(&it.content), Reverse(it.content.len()))
        });
    }
    families.sort_by_key(|family| (family.waiting[0].family != REPORT_FAMILY, Reverse(family.waiting.len())));
    families
}

/// A few documents of each of the first families, taken in turns.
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
