//! Turns a command line into a request for a job.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::{
    CreateJobRequest, GenerateWork, InputShape, Job, Manifest, RunWork, Target, Trace, job::Work,
    target::Program,
};
use inquest_stacktrace::MAX_TEXT_BYTES;

use crate::client::Client;
use crate::commands::explore::{Shape, Tuning, parse_budget};
use crate::commands::replay::ProgramArgs;
use crate::given::{self, GivenArgs};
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
    #[command(flatten)]
    given: GivenArgs,
    #[command(flatten)]
    tuning: Tuning,
    /// The version that the reports of its crashes name
    #[arg(long, value_name = "V")]
    version: Option<String>,
    /// Do not report the crashes that it finds
    #[arg(long, conflicts_with = "version")]
    no_reports: bool,
    /// Write its tests into this directory when it has ended
    #[arg(long, value_name = "DIR", conflicts_with = "detach")]
    pub(super) out: Option<PathBuf>,
    /// With --binary: an argument that every run gets before the generated ones (repeatable)
    #[arg(long = "fixed-arg", value_name = "ARG", allow_hyphen_values = true, requires = "binary")]
    fixed_args: Vec<String>,
    #[command(flatten, next_help_heading = "Input, with --binary")]
    shape: Shape,
}

#[derive(clap::Args)]
pub(super) struct Run {
    /// A test, a directory of tests, or a plain file, which is both standard input and the file A
    #[arg(required = true, value_name = "TEST")]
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
    /// On Kubernetes, the container image to work in [default: the server's own]
    #[arg(long, value_name = "REF")]
    image: Option<String>,
    /// Return once the job is queued
    #[arg(long)]
    pub(super) detach: bool,
}

impl Generate {
    pub(super) async fn request(&self, client: &Client) -> Result<CreateJobRequest> {
        let (reproduce, attachment) = (read_report(&self.reproduce)?, self.given.attachment()?);
        let (program, mut target) = self.common.upload(client).await?;
        let Shape { args, arg_bytes, stdin_bytes, file_bytes } = self.shape;
        let fixed_args = self.fixed_args.clone();
        let shape =
            InputShape { args, arg_bytes, stdin_bytes, file_bytes, fixed_args, ..InputShape::default() };
        if self.common.source.binary.is_some() {
            target.manifest.get_or_insert_default().input = Some(shape);
        }
        let work = GenerateWork {
            budget: Some(self.budget.into()),
            reproduce,
            attachments: given::upload(client, attachment).await?,
            run_timeout: Some(self.tuning.timeout.into()),
            disabled_techniques: self.tuning.disable.clone(),
            version: self.version.as_deref().unwrap_or_default().trim().to_owned(),
            skip_reports: self.no_reports,
            ..GenerateWork::default()
        };
        Ok(request(&program, target, Work::Generate(work)))
    }
}

impl Run {
    /// Also gives the path of each test, in the order of their results.
    pub(super) async fn request(&self, client: &Client) -> Result<(CreateJobRequest, Vec<PathBuf>)> {
        let (expected, tests) = (read_report(&self.expect)?, given::read(&self.tests)?);
        let (program, mut target) = self.common.upload(client).await?;
        target.driver = given::driver_of(&tests)?;
        // A test holds all of its arguments, so the service must add none.
        let shape = target.manifest.get_or_insert_default().input.take().unwrap_or_default();
        let fixed_args: Vec<_> = shape.fixed_args.into_iter().map(String::into_bytes).collect();
        let suite = inquest_symex::as_suite(tests.iter().map(|test| test.whole_input(&fixed_args)));
        let work = RunWork {
            inputs: Vec::new(),
            suite: Some(client.upload(suite).await?),
            expected,
            ignore_lines: self.ignore_lines,
            collect_spectra: self.spectra,
            ..RunWork::default()
        };
        Ok((request(&program, target, Work::Run(work)), tests.into_iter().map(|test| test.path).collect()))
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
                report: None,
                driver: None,
                baseline: None,
                image: self.image.clone().unwrap_or_default(),
                image_source: None,
                omit_image_files: false,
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
