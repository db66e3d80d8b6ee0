//! Turns a command line into a request for a job.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::{
    CreateJobRequest, GenerateWork, InputShape, Job, Manifest, RunWork, Target, TestInput, Trace, job::Work,
    target::Program,
};
use inquest_stacktrace::MAX_TEXT_BYTES;

use crate::client::Client;
use crate::commands::explore::{Shape, parse_budget};
use crate::commands::replay::ProgramArgs;
use crate::input;

#[derive(clap::Args)]
#[command(mut_group("shape", |shape| shape.multiple(true).args(["args", "arg_bytes", "stdin_bytes", "file_bytes"]).requires("binary")))]
pub(super) struct Generate {
    #[command(flatten)]
    pub(super) common: Common,
    /// Aim at the crash of this report, and not at coverage
    #[arg(long, value_name = "REPORT")]
    reproduce: Option<PathBuf>,
    /// The time to spend after the build
    #[arg(long, default_value = "60s", value_parser = parse_budget)]
    budget: Duration,
    /// A test folder to try first (repeatable)
    #[arg(long = "input", value_name = "TESTDIR")]
    inputs: Vec<PathBuf>,
    #[command(flatten, next_help_heading = "Input, with --binary")]
    shape: Shape,
}

#[derive(clap::Args)]
pub(super) struct Run {
    /// Folders with args, stdin and files/
    #[arg(required = true, value_name = "TESTDIR")]
    tests: Vec<PathBuf>,
    #[command(flatten)]
    pub(super) common: Common,
    /// Fail only the tests that crash as this report does
    #[arg(long, value_name = "REPORT")]
    expect: Option<PathBuf>,
    /// Compare with the report by kind and functions alone, as suits another commit
    #[arg(long, requires = "expect")]
    ignore_lines: bool,
    /// Also record the lines that each test covers
    #[arg(long)]
    spectra: bool,
}

#[derive(clap::Args)]
pub(super) struct Common {
    #[command(flatten)]
    source: ProgramArgs,
    /// The program that the job belongs to [default: the manifest's, or the binary's name]
    #[arg(long)]
    program: Option<String>,
    /// Return once the job is queued
    #[arg(long)]
    pub(super) detach: bool,
}

impl Generate {
    pub(super) async fn request(&self, client: &Client) -> Result<CreateJobRequest> {
        let (reproduce, mut seeds) = (read_report(&self.reproduce)?, read_tests(&self.inputs)?);
        let (program, mut target) = self.common.upload(client).await?;
        let Shape { args, arg_bytes, stdin_bytes, file_bytes } = self.shape;
        let given = InputShape { args, arg_bytes, stdin_bytes, file_bytes, fixed_args: Vec::new() };
        let shape = target.manifest.get_or_insert_default().input.get_or_insert(given);
        // A folder holds the fixed arguments too, and the service adds them.
        let fixed: Vec<_> = shape.fixed_args.iter().map(|arg| arg.as_bytes().to_vec()).collect();
        for seed in seeds.iter_mut().filter(|seed| seed.args.starts_with(&fixed)) {
            seed.args.drain(..fixed.len());
        }
        let work = GenerateWork { budget: Some(self.budget.into()), reproduce, seeds };
        Ok(request(&program, target, Work::Generate(work)))
    }
}

impl Run {
    pub(super) async fn request(&self, client: &Client) -> Result<CreateJobRequest> {
        let (expected, inputs) = (read_report(&self.expect)?, read_tests(&self.tests)?);
        let (program, mut target) = self.common.upload(client).await?;
        // A folder holds all of its arguments, so the service must add none.
        target.manifest.get_or_insert_default().input = None;
        let work = RunWork {
            inputs,
            suite: None,
            expected,
            ignore_lines: self.ignore_lines,
            collect_spectra: self.spectra,
        };
        Ok(request(&program, target, Work::Run(work)))
    }
}

impl Common {
    async fn upload(&self, client: &Client) -> Result<(ProgramName, Target)> {
        let (program, manifest) = match &self.source.binary {
            Some(path) => {
                inquest_symex_runner::Program::load(path)?;
                let content =
                    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
                let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
                let manifest = Manifest { program: name.clone(), binary: name, ..Manifest::default() };
                (Program::Binary(client.upload(content).await?), manifest)
            }
            None => {
                let (snapshot, manifest) = self.source.source()?;
                (Program::Snapshot(client.upload(snapshot).await?), manifest)
            }
        };
        let name = client.program(self.program.as_ref().unwrap_or(&manifest.program))?;
        Ok((
            name,
            Target {
                program: Some(program),
                manifest: Some(manifest),
                sanitizer: self.source.sanitizer().into(),
            },
        ))
    }
}

fn request(program: &ProgramName, target: Target, work: Work) -> CreateJobRequest {
    let job = Job { target: Some(target), work: Some(work), ..Job::default() };
    CreateJobRequest { parent: program.to_string(), job: Some(job), request_id: String::new() }
}

fn read_report(path: &Option<PathBuf>) -> Result<Option<Trace>> {
    let Some(path) = path else { return Ok(None) };
    let text = input::read_text(path, MAX_TEXT_BYTES)?;
    Ok(Some(Trace::from(&inquest_stacktrace::parse(&text).with_context(|| input::describe(path))?)))
}

fn read_tests(folders: &[PathBuf]) -> Result<Vec<TestInput>> {
    Ok(folders.iter().map(|folder| inquest_symex::read_test(folder)).collect::<Result<_, _>>()?)
}
