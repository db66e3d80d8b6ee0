//! Converts between the API's tests and the engine's inputs. An engine input includes the manifest's fixed arguments.

use std::path::{Path, PathBuf};
use std::{fs, io};

use inquest_manifest::split;
use inquest_proto::v1::attachment::Kind;
use inquest_proto::v1::{Driver, Manifest, Test, TestInput, TestResult, TestSuite, test_result};
use inquest_stacktrace::{HANG, Trace};
use inquest_symex_engine::directory::{self, Directory};
use inquest_symex_engine::{self as engine, Crash, Finding, Input, Outcome};
use prost::Message;
use walkdir::WalkDir;

use crate::in_repository;

pub(crate) const MAX_TESTS: usize = 20_000;
/// The subdirectory of a test's directory for its driver. The driver is stored under the path of its original file.
const DRIVER_DIRECTORY: &str = "driver";

/// Writes a test as the directory that `inquest replay` reads.
pub fn write_test(test_dir: &Path, test: &Test, manifest: &Manifest) -> Result<(), engine::Error> {
    match FixedArgs::of(manifest).finding_of(test) {
        Finding::Test(input) => directory::write_test(test_dir, &input, None),
        Finding::Crash(Crash { input, trace }) => directory::write_test(test_dir, &input, Some(&trace)),
    }
}

/// Puts the driver that a test needs into the test's directory.
pub fn write_driver(test_dir: &Path, driver: &Driver) -> io::Result<()> {
    if !inquest_manifest::is_inside(&driver.origin) {
        return Err(io::Error::other(format!(
            "the driver's path {:?} leads out of its directory",
            driver.origin
        )));
    }
    let path = test_dir.join(DRIVER_DIRECTORY).join(&driver.origin);
    fs::create_dir_all(path.parent().unwrap_or(test_dir))?;
    fs::write(path, &driver.source)
}

/// Reads the driver in a test's directory, if there is one.
pub fn read_driver(test_dir: &Path) -> io::Result<Option<Driver>> {
    let root = test_dir.join(DRIVER_DIRECTORY);
    let paths =
        WalkDir::new(&root).sort_by_file_name().into_iter().flatten().filter(|it| it.file_type().is_file());
    let mut origins =
        paths.filter_map(|entry| Some(entry.path().strip_prefix(&root).ok()?.to_str()?.to_owned()));
    // macOS adds a `._` file next to each file that it copies.
    let Some(origin) =
        origins.find(|path| inquest_manifest::is_c_source(path) && !split(path).1.starts_with("._"))
    else {
        return Ok(None);
    };
    let source = inquest_text::decode(&fs::read(root.join(&origin))?).replace("\r\n", "\n");
    Ok(Some(Driver { origin, source }))
}

/// Adds a suite's tests to a directory in the format of `inquest explore`, and returns each test's directory.
pub fn write_suite(
    directory: &Directory,
    suite: &TestSuite,
    manifest: &Manifest,
) -> Result<Vec<PathBuf>, engine::Error> {
    let fixed_args = FixedArgs::of(manifest);
    let add = |test| match fixed_args.finding_of(test) {
        Finding::Test(input) => directory.add(&input, None),
        Finding::Crash(Crash { input, trace }) => directory.add(&input, Some(&trace)),
    };
    suite.tests.iter().map(add).collect()
}

/// Encodes inputs as a binary `TestSuite`. The tests keep all their arguments, including the fixed ones.
pub fn as_suite(inputs: impl IntoIterator<Item = Input>) -> Vec<u8> {
    let test = |(number, input): (usize, Input)| Test {
        name: format!("test-{number}"),
        input: Some(FixedArgs(Vec::new()).remove_from(&input)),
        result: None,
    };
    TestSuite { tests: (1..).zip(inputs).map(test).collect() }.encode_to_vec()
}

/// Decodes the inputs in an attachment. The error explains why it cannot be used.
pub fn inputs_in(kind: Kind, content: Vec<u8>) -> Result<Vec<Input>, String> {
    let inputs: Vec<TestInput> = match kind {
        Kind::Unspecified | Kind::FullDump | Kind::WantedFile => Vec::new(),
        Kind::Input => vec![TestInput { stdin: content, ..TestInput::default() }],
        Kind::Tests => {
            let suite = TestSuite::decode(&content[..]).map_err(|_| "it is not a TestSuite")?;
            suite.tests.into_iter().filter_map(|test| test.input).collect()
        }
    };
    check_inputs(inputs.iter(), 0)?;
    Ok(inputs.iter().map(input_of).collect())
}

/// Converts an input without adding the fixed arguments.
pub(crate) fn input_of(input: &TestInput) -> Input {
    let env = input.env.clone().into_iter().collect();
    Input { env, ..Input::new(input.args.clone(), input.stdin.clone(), input.files.clone()) }
}

/// Checks the number of tests and the size of each. `fixed_args` is the number of arguments that the manifest adds.
pub(crate) fn check_inputs<'a>(
    inputs: impl Iterator<Item = &'a TestInput>,
    fixed_args: usize,
) -> Result<(), String> {
    for (index, input) in inputs.enumerate() {
        if index == MAX_TESTS {
            return Err(format!("there are more than {MAX_TESTS} tests"));
        }
        let mut input = input_of(input);
        input.args.resize(input.args.len() + fixed_args, Vec::new());
        input.check().map_err(|problem| format!("test {} {problem}", index + 1))?;
    }
    Ok(())
}

/// The arguments that the manifest puts before the arguments of every test.
pub(crate) struct FixedArgs(pub(crate) Vec<Vec<u8>>);

impl FixedArgs {
    pub(crate) fn of(manifest: &Manifest) -> Self {
        let args = manifest.input.iter().flat_map(|shape| &shape.fixed_args);
        Self(args.map(|arg| arg.as_bytes().to_vec()).collect())
    }

    pub(crate) fn add_to(&self, input: &TestInput) -> Input {
        Input { args: [&self.0[..], &input.args].concat(), ..input_of(input) }
    }

    /// Converts an input to a test, named like its directory would be.
    pub(crate) fn test_of(&self, input: &Input, outcome: &Outcome) -> Test {
        Test {
            name: directory::name_of(input),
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
            env: input.env.iter().cloned().collect(),
        }
    }
}

/// Converts an outcome to a test result. A crash counts as a failure, and its frames get repository paths.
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

/// Rewrites the paths in a trace of a [`Builder`](crate::Builder)'s executable to be relative to the repository.
pub fn with_repository_paths(trace: &Trace) -> Trace {
    let mut trace = trace.clone();
    for frame in &mut trace.frames {
        frame.file = in_repository(&frame.file).unwrap_or(&frame.file).to_owned();
    }
    trace
}
