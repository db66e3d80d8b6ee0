//! The arguments of `jobs generate` and `jobs run`, and the requests that they make.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use inquest_client::Client;
use inquest_local::{inputs, jobs};
use inquest_proto::{
    names::ProgramName,
    v1::{CreateJobRequest, GenerateWork, InputShape, Job, RunWork, Target, job::Work, target::Program},
};

use crate::{
    args::{EngineArgs, InputArgs, ProgramArgs, ShapeArgs, values},
    output::PROGRESS,
};

#[derive(clap::Args)]
#[command(mut_group("shape", |shape| shape.multiple(true).args(["args", "arg_bytes", "stdin_bytes", "file_bytes"]).requires("binary")))]
#[command(
    after_help = "--args, --arg-bytes, --stdin-bytes and --file-bytes need --binary. For a revision, the manifest \
                        sets these limits. --timeout may be at most 60s."
)]
pub(super) struct Generate {
    #[command(flatten)]
    pub(super) common: Common,
    /// Try to reproduce the crash in this report, instead of maximizing coverage
    #[arg(long, value_name = "REPORT")]
    reproduce: Option<PathBuf>,
    /// How long to search after the build, up to 24h
    #[arg(long, default_value = "60s", value_name = "TIME", value_parser = values::long_duration)]
    budget: Duration,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    engine: EngineArgs,
    /// The version to put in the reports of the crashes that the job finds
    #[arg(long, value_name = "V")]
    version: Option<String>,
    /// Do not report the crashes that the job finds
    #[arg(long, conflicts_with = "version")]
    no_reports: bool,
    /// Download the tests into this directory when the job has ended
    #[arg(long, value_name = "DIR", conflicts_with = "detach")]
    pub(super) out: Option<PathBuf>,
    /// With --binary, an argument that every run gets before the generated arguments. May be repeated
    #[arg(long = "fixed-arg", value_name = "ARG", allow_hyphen_values = true, requires = "binary")]
    fixed_args: Vec<String>,
    #[command(flatten, next_help_heading = "Input, with --binary")]
    shape: ShapeArgs,
}

#[derive(clap::Args)]
pub(super) struct Run {
    /// A generated test, a directory of tests, or a plain file. A plain file is given to the program both as standard
    /// input and as the file `A`
    #[arg(required = true, value_name = "TEST")]
    tests: Vec<PathBuf>,
    #[command(flatten)]
    pub(super) common: Common,
    /// Count a test as failed only if its crash matches this report
    #[arg(long, value_name = "REPORT")]
    expect: Option<PathBuf>,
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
    /// On Kubernetes, the container image to run the job in [default: the server's --job-image]
    #[arg(long, value_name = "REF")]
    image: Option<String>,
    /// Return as soon as the job is queued
    #[arg(long)]
    pub(super) detach: bool,
}

impl Generate {
    pub(super) async fn request(&self, client: &Client) -> Result<CreateJobRequest> {
        let (reproduce, attachment) =
            (self.reproduce.as_deref().map(jobs::read_trace).transpose()?, self.inputs.attachment()?);
        let (program, mut target) = self.common.upload(client).await?;
        let ShapeArgs { args, arg_bytes, stdin_bytes, file_bytes } = self.shape;
        let fixed_args = self.fixed_args.clone();
        let shape =
            InputShape { args, arg_bytes, stdin_bytes, file_bytes, fixed_args, ..InputShape::default() };
        if matches!(target.program, Some(Program::Binary(_))) {
            target.manifest.get_or_insert_default().input = Some(shape);
        }
        let work = GenerateWork {
            budget: Some(self.budget.into()),
            reproduce,
            attachments: inputs::upload(client, attachment).await?,
            run_timeout: Some(self.engine.timeout.into()),
            disabled_techniques: self.engine.disable.clone(),
            version: self.version.as_deref().unwrap_or_default().trim().to_owned(),
            skip_reports: self.no_reports,
            ..GenerateWork::default()
        };
        Ok(request(&program, target, Work::Generate(work)))
    }
}

impl Run {
    /// Returns the request, and the path of each test in the order of the job's results.
    pub(super) async fn request(&self, client: &Client) -> Result<(CreateJobRequest, Vec<PathBuf>)> {
        let (expected, tests) =
            (self.expect.as_deref().map(jobs::read_trace).transpose()?, inputs::read(&self.tests, PROGRESS)?);
        let (program, mut target) = self.common.upload(client).await?;
        let work = RunWork {
            inputs: Vec::new(),
            suite: Some(jobs::upload_tests(client, &tests, &mut target).await?),
            expected,
            collect_spectra: self.spectra,
            ..RunWork::default()
        };
        Ok((request(&program, target, Work::Run(work)), tests.into_iter().map(|test| test.path).collect()))
    }
}

impl Common {
    async fn upload(&self, client: &Client) -> Result<(ProgramName, Target)> {
        let target = jobs::upload_program(client, &self.source.to_program()).await?;
        let default = target.manifest.as_ref().map_or("", |manifest| &manifest.program);
        let name = client.program(self.program.as_deref().unwrap_or(default))?;
        Ok((name, Target { image: self.image.clone().unwrap_or_default(), ..target }))
    }
}

fn request(program: &ProgramName, target: Target, work: Work) -> CreateJobRequest {
    let job = Job { target: Some(target), work: Some(work), ..Job::default() };
    CreateJobRequest { parent: program.to_string(), job: Some(job), request_id: String::new() }
}
