//! Conversions between the API's tests and the engine's. The engine's hold the fixed arguments too.

use std::path::Path;

use inquest_proto::v1::attachment::Kind;
use inquest_proto::v1::{Manifest, Test, TestInput, TestResult, TestSuite, test_result};
use inquest_stacktrace::{HANG, Trace};
use inquest_symex_engine::folder::{self, Folder};
use inquest_symex_engine::{self as engine, Crash, Finding, Input, Outcome};
use prost::Message;

use crate::{in_repository, validate};

/// Writes a test as the folder that `inquest replay` reads.
pub fn write_test(test_dir: &Path, test: &Test, manifest: &Manifest) -> Result<(), engine::Error> {
    match FixedArgs::of(manifest).finding_of(test) {
        Finding::Test(input) => folder::write_test(test_dir, &input, None),
        Finding::Crash(Crash { input, trace }) => folder::write_test(test_dir, &input, Some(&trace)),
    }
}

/// Adds a suite's tests to a folder like that of `inquest explore`.
pub fn write_suite(folder: &Folder, suite: &TestSuite, manifest: &Manifest) -> Result<(), engine::Error> {
    let fixed_args = FixedArgs::of(manifest);
    suite.tests.iter().try_for_each(|test| match fixed_args.finding_of(test) {
        Finding::Test(input) => folder.add(&input, None).map(drop),
        Finding::Crash(Crash { input, trace }) => folder.add(&input, Some(&trace)).map(drop),
    })
}

/// A `TestSuite` in protobuf's binary form, whose tests have all of their arguments.
pub fn as_suite(inputs: impl IntoIterator<Item = Input>) -> Vec<u8> {
    let test = |(number, input): (usize, Input)| Test {
        name: format!("test-{number}"),
        input: Some(FixedArgs(Vec::new()).remove_from(&input)),
        result: None,
    };
    TestSuite { tests: (1..).zip(inputs).map(test).collect() }.encode_to_vec()
}

/// The inputs that an attachment of this kind holds, or why it holds none.
pub fn inputs_in(kind: Kind, content: Vec<u8>) -> Result<Vec<Input>, String> {
    let inputs: Vec<TestInput> = match kind {
        Kind::Unspecified | Kind::FullDump | Kind::WantedFile => Vec::new(),
        Kind::Input => vec![TestInput { stdin: content, ..TestInput::default() }],
        Kind::Tests => {
            let suite = TestSuite::decode(&content[..]).map_err(|_| "it is no TestSuite")?;
            suite.tests.into_iter().filter_map(|test| test.input).collect()
        }
    };
    validate::inputs(inputs.iter(), 0)?;
    Ok(inputs.iter().map(input_of).collect())
}

/// With no arguments added.
pub(crate) fn input_of(input: &TestInput) -> Input {
    Input::new(input.args.clone(), input.stdin.clone(), input.files.clone())
}

pub(crate) struct FixedArgs(pub(crate) Vec<Vec<u8>>);

impl FixedArgs {
    pub(crate) fn of(manifest: &Manifest) -> Self {
        let args = manifest.input.iter().flat_map(|shape| &shape.fixed_args);
        Self(args.map(|arg| arg.as_bytes().to_vec()).collect())
    }

    pub(crate) fn add_to(&self, input: &TestInput) -> Input {
        Input { args: [&self.0[..], &input.args].concat(), ..input_of(input) }
    }

    /// The test has the name that its folder would have.
    pub(crate) fn test_of(&self, input: &Input, outcome: &Outcome) -> Test {
        Test {
            name: folder::name_of(input),
            input: Some(self.remove_from(input)),
            result: Some(result_of(outcome)),
        }
    }

    pub(crate) fn finding_of(&self, test: &Test) -> Finding {
        let input = self.add_to(&test.input.clone().unwrap_or_default());
        match test.result.as_ref().and_then(|result| result.crash.as_ref()) {
            Some(trace) => Finding::Crash(Crash { input, trace: trace.into() }),
            None => Finding::Test(input),
        }
    }

    fn remove_from(&self, input: &Input) -> TestInput {
        TestInput {
            args: input.args.iter().skip(self.0.len()).cloned().collect(),
            stdin: input.stdin.clone(),
            files: input.files().map(|(path, content)| (path.to_owned(), content.to_vec())).collect(),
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
        Outcome::OverLimit(_) | Outcome::Killed(_) => {
            result.set_outcome(test_result::Outcome::Stopped);
            result.reason = format!("the program {outcome}");
        }
        Outcome::Failed(trace) => {
            let is_hang = trace.kind == HANG;
            result.set_outcome(if is_hang {
                test_result::Outcome::TimedOut
            } else {
                test_result::Outcome::Failed
            });
            result.crash = Some((&with_repository_paths(trace)).into());
        }
    }
    result
}

/// The trace with each path of a [`Builder`](crate::Builder)'s binary relative to the repository.
pub fn with_repository_paths(trace: &Trace) -> Trace {
    let mut trace = trace.clone();
    for frame in &mut trace.frames {
        frame.file = in_repository(&frame.file).unwrap_or(&frame.file).to_owned();
    }
    trace
}
