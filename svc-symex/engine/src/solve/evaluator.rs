//! The interface through which the solvers run their answers.

use inquest_symex_runner::{Input, Outcome};

use crate::Error;
use crate::search::TimedRunner;

/// Runs a solver's answers and decides whether to keep them.
pub(crate) trait Evaluator<'a> {
    fn executor(&mut self) -> &mut TimedRunner<'a>;

    /// Evaluates the run that the executor just made. Returns whether the input was worth keeping.
    fn evaluate_run(&mut self, input: &Input, outcome: &Outcome) -> Result<bool, Error>;

    fn try_input(&mut self, input: &Input) -> Result<bool, Error> {
        let outcome = self.executor().run(input)?;
        self.evaluate_run(input, &outcome)
    }
}
