//! The options of a search.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use inquest_symex_runner::{Input, MAX_ARGS, MAX_INPUT_BYTES, Program};

use crate::{Error, Examples, Limits};

const MAX_JOBS: usize = 256;

#[derive(Clone, Debug)]
pub struct Options {
    pub limits: Limits,
    /// Arguments that come first in every run. Every input that the engine returns starts with them.
    pub fixed_args: Vec<Vec<u8>>,
    /// Inputs to try first, with or without the fixed arguments. They may exceed the limits.
    pub seeds: Vec<Input>,
    /// Possible inputs, taken from the program's repository.
    pub examples: Arc<Examples>,
    /// Whether the examples are run. Otherwise mutation only copies pieces from them.
    pub runs_examples: bool,
    /// Whether the search may try arguments other than those of the example commands.
    pub invents_invocations: bool,
    /// The same program built without a sanitizer. It is used to check whether a sanitizer error causes the reported
    /// crash.
    pub plain_binary: Option<PathBuf>,
    /// Ends a directed search at this time if the crash line has run by then, so that another build can continue the
    /// search.
    pub hand_over_after: Option<Duration>,
    /// The number of threads, each with a sandbox of its own.
    pub jobs: usize,
    /// A run that takes longer counts as a hang.
    pub run_timeout: Duration,
    /// Paths that the program may read in addition to the system directories, such as its own shared libraries.
    pub readable: Vec<PathBuf>,
    /// Environment variables for the program.
    pub env: BTreeMap<String, String>,
    pub random_seed: u64,
    /// Whether to schedule by a simulated clock, so that the same seed gives the same search. This requires a single
    /// job.
    pub is_repeatable: bool,
    /// Whether a reproducer also gets failing and passing neighbours.
    pub wants_neighbours: bool,
    pub techniques: Techniques,
}

/// Switches for measuring the effect of each part of the engine. All are on by default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Techniques {
    /// Coverage-guided mutation.
    pub mutation: bool,
    /// Runs and splices the examples of the repository and the report.
    pub examples: bool,
    /// Restores a snapshot of the process after a run, instead of forking a process for each run.
    pub rewinding: bool,
    /// Traced runs. All the techniques below depend on them.
    pub solving: bool,
    /// Constraint slicing: leaves out the constraints that share no input byte with the branch.
    pub splitter: bool,
    /// Caches the answers to queries.
    pub cache: bool,
    /// Copies a compared value into the input, undoing the arithmetic on the way.
    pub inversion: bool,
    /// Searches by branch distance.
    pub descent: bool,
    pub z3: bool,
    /// Solves through calls of uninstrumented functions (black-box calls).
    pub closed_box: bool,
    /// Skips expensive solvers at sites where they keep failing.
    pub predictor: bool,
    /// Solves the branch condition without the path condition if the two together have no solution.
    pub optimistic: bool,
    /// Repair: traces an answer that missed its goal, and solves the branch that rejected the answer.
    pub mending: bool,
    /// Solves for zero divisors, null pointers and indexes past their object.
    pub checks: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            limits: Limits::default(),
            fixed_args: Vec::new(),
            seeds: Vec::new(),
            examples: Arc::default(),
            runs_examples: true,
            invents_invocations: true,
            plain_binary: None,
            hand_over_after: None,
            jobs: 1,
            run_timeout: Duration::from_secs(1),
            readable: Vec::new(),
            env: BTreeMap::new(),
            random_seed: 1,
            is_repeatable: false,
            wants_neighbours: true,
            techniques: Techniques::default(),
        }
    }
}

impl Options {
    /// Rejects options with which no search can run.
    pub fn check(&self) -> Result<(), Error> {
        let Limits { args, arg_bytes, stdin_bytes, file_bytes, .. } = self.limits;
        let fixed_bytes: usize = self.fixed_args.iter().map(|arg| arg.len() + 1).sum();
        let all_arg_bytes = args.saturating_mul(arg_bytes.saturating_add(1)).saturating_add(fixed_bytes);
        let amounts = [
            ("the number of jobs", self.jobs, MAX_JOBS),
            ("the number of arguments", args.saturating_add(self.fixed_args.len()), MAX_ARGS),
            ("the size of all arguments in bytes", all_arg_bytes, MAX_INPUT_BYTES),
            ("the size of standard input in bytes", stdin_bytes, MAX_INPUT_BYTES),
            ("the size of the file in bytes", file_bytes, MAX_INPUT_BYTES),
        ];
        let problem =
            if let Some((what, amount, maximum)) = amounts.iter().find(|(_, n, maximum)| n > maximum) {
                format!("{what} is {amount}; the limit is {maximum}")
            } else if self.jobs == 0 {
                "the number of jobs must be at least 1".to_owned()
            } else if self.jobs > 1 && self.is_repeatable {
                "a search on several cores cannot be repeatable".to_owned()
            } else if self.run_timeout.is_zero() {
                "the timeout of a run must be greater than zero".to_owned()
            } else if self.fixed_args.iter().any(|arg| arg.contains(&0)) {
                "a fixed argument contains a NUL byte, which cannot be passed to a program".to_owned()
            } else if !self.techniques.mutation && !self.techniques.solving {
                "with both mutation and solving switched off, nothing generates inputs".to_owned()
            } else {
                return Ok(());
            };
        Err(Error::Options(problem))
    }

    /// Adapts the options to the program. A libFuzzer target takes one input, so only standard input is generated for
    /// it.
    pub(crate) fn fitted_to(&self, program: &Program) -> Self {
        let stdin_bytes = self.limits.stdin_bytes.max(self.limits.file_bytes);
        let one_input = Limits { args: 0, file_bytes: 0, stdin_bytes, ..self.limits };
        Self { limits: if program.is_fuzz_target() { one_input } else { self.limits }, ..self.clone() }
    }

    /// Prepends the fixed arguments, which gives the input as a user would run it.
    pub(crate) fn with_fixed_args(&self, input: &Input) -> Input {
        Input { args: [&self.fixed_args[..], &input.args].concat(), ..input.clone() }
    }

    /// Strips the fixed arguments, which leaves the part of the input that the engine varies.
    pub(crate) fn without_fixed_args(&self, input: &Input) -> Input {
        let args = input.args.strip_prefix(&self.fixed_args[..]).unwrap_or(&input.args);
        Input { args: args.to_vec(), ..input.clone() }
    }
}

impl Default for Techniques {
    fn default() -> Self {
        Self {
            mutation: true,
            examples: true,
            rewinding: true,
            solving: true,
            splitter: true,
            cache: true,
            inversion: true,
            descent: true,
            z3: true,
            closed_box: true,
            predictor: true,
            optimistic: true,
            mending: true,
            checks: true,
        }
    }
}

impl Techniques {
    pub const NAMES: [&str; 14] = [
        "mutation",
        "examples",
        "rewinding",
        "solving",
        "splitter",
        "cache",
        "inversion",
        "descent",
        "z3",
        "closed-box",
        "predictor",
        "optimistic",
        "mending",
        "checks",
    ];

    /// Switches off one of [`Self::NAMES`].
    pub fn disable(&mut self, name: &str) -> Result<(), Error> {
        let switch = match name {
            "mutation" => &mut self.mutation,
            "examples" => &mut self.examples,
            "rewinding" => &mut self.rewinding,
            "solving" => &mut self.solving,
            "splitter" => &mut self.splitter,
            "cache" => &mut self.cache,
            "inversion" => &mut self.inversion,
            "descent" => &mut self.descent,
            "z3" => &mut self.z3,
            "closed-box" => &mut self.closed_box,
            "predictor" => &mut self.predictor,
            "optimistic" => &mut self.optimistic,
            "mending" => &mut self.mending,
            "checks" => &mut self.checks,
            _ => {
                let known = Self::NAMES.join(", ");
                return Err(Error::Options(format!("{name:?} is not a technique; choose from {known}")));
            }
        };
        *switch = false;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_switches_off_another_technique() {
        let mut techniques = Techniques::default();
        for name in Techniques::NAMES {
            let before = techniques;
            techniques.disable(name).unwrap();
            assert_ne!(techniques, before, "{name}");
        }
        assert!(techniques.disable("luck").unwrap_err().to_string().contains("closed-box"));
    }

    #[test]
    fn impossible_options_are_refused_by_name() {
        let check = |change: fn(&mut Options), expected: &str| {
            let mut options = Options::default();
            change(&mut options);
            let message = options.check().unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        };
        check(|options| options.jobs = 0, "jobs");
        check(|options| options.limits.args = usize::MAX, "number of arguments");
        check(|options| options.limits.arg_bytes = usize::MAX, "all arguments");
        check(|options| options.limits.stdin_bytes = MAX_INPUT_BYTES + 1, "standard input");
        check(|options| options.fixed_args = vec![b"a\0b".to_vec()], "NUL");
    }
}
