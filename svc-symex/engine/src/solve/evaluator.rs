//! The interface through which the solvers run their answers.

use inquest_symex_runner::{Input, Outcome};

use crate::Error;
use crate::search::TimedRunner;

/// Runs a solver's answers and judges them.
pub(crate) trait Evaluator<'a> {
    fn executor(&mut self) -> &mut TimedRunner<'a>;

    /// Takes the run that the executor just made. Tells whether it was worth keeping.
    fn evaluate_run(&mut self, input: &Input, outcome: &Outcome) -> Result<bool, Error>;

    fn try_input(&mut self, input: &Input) -> Result<bool, Error> {
        let outcome = self.executor().run(input)?;
        self.evaluate_run(input, &outcome)
    }
}
