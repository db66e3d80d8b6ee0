//! Undirected search: tests that add coverage, and one input for each distinct crash.

use std::path::Path;
use std::sync::Arc;

use inquest_symex_runner::{Input, Program};

use crate::search::Campaign;
use crate::{Control, Crash, Error, Options, Summary};

#[derive(Clone, Debug)]
pub struct Exploration {
    /// Inputs on which the program exits, each of which added coverage when it was found.
    pub tests: Vec<Input>,
    pub crashes: Vec<Crash>,
    pub summary: Summary,
}

/// Explores a binary that `inquest-cc` built, until the budget is spent or the caller cancels.
pub fn explore(binary: &Path, options: &Options, control: &Control) -> Result<Exploration, Error> {
    options.check()?;
    let program = Arc::new(Program::load(binary)?);
    let options = &options.fitted_to(&program);
    let campaign = Campaign::new(program, options, *control, None);
    campaign.search()?;
    let tests = campaign
        .corpus()
        .entries()
        .filter(|entry| entry.is_test)
        .map(|entry| options.with_fixed_args(&entry.input))
        .collect();
    let whole = |crash: &Crash| Crash { input: options.with_fixed_args(&crash.input), ..crash.clone() };
    let crashes = campaign.findings().crashes.values().map(whole).collect();
    Ok(Exploration { tests, crashes, summary: campaign.summary() })
}
