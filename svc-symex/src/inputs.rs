//! Conversions between the API's tests and the engine's. The engine's hold the fixed arguments too.

use std::path::Path;

use inquest_proto::v1::{Manifest, TestInput, TestResult, TestSuite, Trace, test_result};
use inquest_symex_engine::{self as engine, Crash, Input, Outcome};

use crate::in_repository;

/// The name of a test's one file.
pub(crate) const FILE_NAME: &str = "A";

/// Writes a test as the folder that `inquest replay` reads.
pub fn write_test(folder: &Path, input: &TestInput, manifest: &Manifest) -> Result<(), engine::Error> {
    engine::folder::write_test(folder, &FixedArgs::of(manifest).add_to(input))
}

/// Adds a suite's tests to a folder like that of `inquest explore`.
pub fn write_suite(folder: &Path, suite: TestSuite, manifest: &Manifest) -> Result<(), engine::Error> {
    let fixed_args = FixedArgs::of(manifest);
    let (mut tests, mut crashes) = (Vec::new(), Vec::new());
    for test in suite.tests {
        let input = fixed_args.add_to(&test.input.unwrap_or_default());
        match test.result.and_then(|result| result.crash) {
            Some(trace) => crashes.push(Crash { input, trace: (&trace).into() }),
            None => tests.push(input),
        }
    }
    engine::folder::write_tests(folder, &tests, &crashes)
}

/// Reads a test's folder, with all of its arguments.
pub fn read_test(folder: &Path) -> Result<TestInput, engine::Error> {
    Ok(FixedArgs(Vec::new()).remove_from(engine::folder::read_test(folder)?))
}

pub(crate) struct FixedArgs(pub(crate) Vec<Vec<u8>>);

impl FixedArgs {
    pub(crate) fn of(manifest: &Manifest) -> Self {
        let args = manifest.input.iter().flat_map(|shape| &shape.fixed_args);
        Self(args.map(|arg| arg.as_bytes().to_vec()).collect())
    }

    pub(crate) fn add_to(&self, input: &TestInput) -> Input {
        Input {
            args: self.0.iter().cloned().chain(input.args.iter().map(|arg| arg.to_vec())).collect(),
            stdin: input.stdin.to_vec(),
            file: input.files.get(FILE_NAME).map(|contents| contents.to_vec()),
        }
    }

    pub(crate) fn remove_from(&self, input: Input) -> TestInput {
        TestInput {
            args: input.args.into_iter().skip(self.0.len()).collect(),
            stdin: input.stdin,
            files: input.file.into_iter().map(|contents| (FILE_NAME.to_owned(), contents)).collect(),
        }
    }
}

/// A crash counts as a failure here. Its frames get the repository's paths.
pub(crate) fn result_of(outcome: &Outcome) -> TestResult {
    let mut result = TestResult::default();
    match outcome {
        Outcome::Exited(code) => {
            result.set_outcome(test_result::Outcome::Passed);
            result.exit_code = *code;
        }
        Outcome::TimedOut => result.set_outcome(test_result::Outcome::TimedOut),
        Outcome::Crashed(trace) => {
            let mut trace = Trace::from(trace);
            for frame in &mut trace.frames {
                frame.file = in_repository(&frame.file).unwrap_or(&frame.file).to_owned();
            }
            result.set_outcome(test_result::Outcome::Failed);
            result.crash = Some(trace);
        }
    }
    result
}
