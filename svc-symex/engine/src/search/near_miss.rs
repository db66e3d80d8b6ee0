//! Works on an input that crashes on the report's line, but under other callers.
//!
//! Mostly the fault is the reported one, and the input only does more than it must or comes in by another way, such
//! as standard input in place of a file. So it is cut down, and its text is tried in every form.

use inquest_symex_runner::{Input, Outcome};
use inquest_symex_search::{Document, shrink};

use super::forms::Form;
use super::intake::Intake;
use crate::Error;
use crate::solve::Host;

const MAX_SHRINK_RUNS: usize = 300;

pub(super) fn follow_up(intake: &mut Intake, input: &Input) -> Result<(), Error> {
    let campaign = intake.executor.campaign;
    let shrunk = shrink(input, MAX_SHRINK_RUNS, &mut |smaller| -> Result<bool, Error> {
        if intake.executor.is_out_of_time() {
            return Ok(false);
        }
        let outcome = intake.executor.run(smaller)?;
        let is_at_site = matches!(&outcome, Outcome::Failed(crash) if campaign.is_at_site(crash));
        // Judging a run that crashes is how the reported crash is noticed.
        if is_at_site {
            intake.judge(smaller, &outcome)?;
        }
        Ok(is_at_site)
    })?;
    let plain = Form::after(&[]).into_iter().filter(|_| campaign.options.invents_invocations);
    let forms: Vec<Form> = plain.chain(campaign.forms.get().into_iter().flatten().cloned()).collect();
    for input in [&shrunk, input] {
        let content = input.bytes(input.longest_stream()).to_vec();
        let document = Document { name: "input".to_owned(), family: 0, content };
        for mut variant in forms.iter().map(|form| form.fill(&document)) {
            if campaign.options.limits.allow_parts_of(&variant) && !intake.executor.is_out_of_time() {
                campaign.options.limits.admitting(&variant).fit(&mut variant);
                intake.try_input(&variant)?;
            }
        }
    }
    Ok(())
}
