//! `inquest jobs`: generating and running tests on the server.

mod create;
mod present;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use inquest_proto::names::id_of;
use inquest_proto::v1::symex_service_client::SymexServiceClient;
use inquest_proto::v1::{
    CancelJobRequest, GenerateResult, GetJobRequest, Job, ListJobsRequest, ListJobsResponse, Test, TestSuite,
    WatchJobRequest, job,
};
use inquest_symex_engine::directory::Directory;
use prost::Message;
use serde_json::json;

use crate::client::{Client, ServerArgs, all_pages};
use crate::output::{Output, note, plain};
use crate::progress::{Progress, Ticker};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Generate tests, for coverage or to reproduce a report
    Generate(create::Generate),
    /// Run given tests
    Run(create::Run),
    /// List jobs, newest first
    List {
        /// Only this program's
        #[arg(long)]
        program: Option<String>,
        /// At most this many
        #[arg(long, default_value_t = 50, value_name = "N")]
        limit: usize,
    },
    /// Show a job
    Show(Name),
    /// Write the tests that a job has generated so far into a directory like that of `inquest explore`
    Download {
        #[command(flatten)]
        job: Name,
        /// The directory, which may hold tests already
        #[arg(long, default_value = "inquest-out", value_name = "DIR")]
        out: PathBuf,
    },
    /// Follow a job to its end
    Watch(Name),
    /// Stop a job, which keeps what it has found
    Cancel(Name),
}

#[derive(clap::Args)]
struct Name {
    /// The job's id or whole name
    job: String,
    /// Its program
    #[arg(long)]
    program: Option<String>,
}

impl Name {
    fn whole(&self, client: &Client) -> Result<String> {
        client.name(self.program.as_deref(), "jobs", &self.job)
    }
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let client = args.server.connect()?;
    let mut symex = client.of(SymexServiceClient::new);
    match args.verb {
        Verb::Generate(generate) => {
            let request = generate.request(&client).await?;
            // A directory that cannot be used should fail now, and not after the budget is spent.
            let directory = generate.out.as_deref().map(Directory::open).transpose()?;
            let mut job = symex.create_job(request).await?.into_inner();
            if generate.common.detach {
                return show(&job, &[], out);
            }
            job = follow(&client, job.name).await?;
            if let (Some(directory), Some(job::Result::Generated(_))) = (directory, &job.result) {
                note(format!("Wrote {} tests.", download(&client, &job, &directory).await?));
            }
            conclude(&job, &[], out)
        }
        Verb::Run(run) => {
            let (request, tests) = run.request(&client).await?;
            let job = symex.create_job(request).await?.into_inner();
            if run.common.detach {
                show(&job, &[], out)
            } else {
                conclude(&follow(&client, job.name).await?, &tests, out)
            }
        }
        Verb::List { program, limit } => {
            let parent = client.programs(program.as_deref())?.to_string();
            let jobs = all_pages(Some(limit), async |page_size, page_token| {
                let request = ListJobsRequest { parent: parent.clone(), page_size, page_token };
                let page = symex.list_jobs(request).await?.into_inner();
                Ok((page.jobs, page.next_page_token))
            });
            let list = ListJobsResponse { jobs: jobs.await?, next_page_token: String::new() };
            out.show(&list, || present::table(&list.jobs))
        }
        Verb::Show(job) => {
            show(symex.get_job(GetJobRequest { name: job.whole(&client)? }).await?.get_ref(), &[], out)
        }
        Verb::Download { job, out: place } => {
            let job = symex.get_job(GetJobRequest { name: job.whole(&client)? }).await?.into_inner();
            generated(&job)?;
            let count = download(&client, &job, &Directory::open(&place)?).await?;
            let place = place.to_string_lossy();
            out.show(&json!({"out": place, "tests": count}), || {
                format!("Wrote {count} tests to {}.", plain(&place))
            })
        }
        Verb::Watch(job) => conclude(&follow(&client, job.whole(&client)?).await?, &[], out),
        Verb::Cancel(job) => {
            show(symex.cancel_job(CancelJobRequest { name: job.whole(&client)? }).await?.get_ref(), &[], out)
        }
    }
}

fn show(job: &Job, tests: &[PathBuf], out: Output) -> Result<()> {
    out.show(job, || present::details(job, tests))
}

/// Shows a job that has ended, and fails unless it succeeded.
fn conclude(job: &Job, tests: &[PathBuf], out: Output) -> Result<()> {
    crate::output::read_or_not(show(job, tests, out))?;
    ensure!(job.state() != job::State::Cancelled, "the job was cancelled");
    ensure!(job.state() == job::State::Succeeded, "the job has no result");
    Ok(())
}

/// Shows progress, and returns the job once it has ended.
async fn follow(client: &Client, name: String) -> Result<Job> {
    let again = format!("`inquest jobs watch {}` goes on following it", id_of(&name));
    let mut changes =
        client.of(SymexServiceClient::new).watch_job(WatchJobRequest { name }).await?.into_inner();
    let progress = Progress::start();
    let mut ticker = Ticker::new(&progress);
    while let Some(job) =
        changes.message().await.with_context(|| format!("lost sight of the job; {again}"))?
    {
        if job.has_ended() {
            progress.clear();
            return Ok(job);
        }
        ticker.doing(&present::activity(&job));
    }
    bail!("the server stopped before the job ended; {again}")
}

fn generated(job: &Job) -> Result<&GenerateResult> {
    match &job.result {
        Some(job::Result::Generated(generated)) => Ok(generated),
        _ if job.has_ended() => bail!("the job has generated no tests"),
        _ => bail!("the job has no checkpoint yet; try again in a few seconds"),
    }
}

/// Returns the number of tests, with those that crash.
async fn download(client: &Client, job: &Job, directory: &Directory) -> Result<usize> {
    let generated = generated(job)?;
    let manifest = job.target.as_ref().and_then(|target| target.manifest.clone()).unwrap_or_default();
    let mut count = 0;
    for blob in generated.suite.iter().chain(&generated.other_crashes) {
        let content = client.download(&blob.name).await?;
        let suite = TestSuite::decode(&content[..]).context("the job's tests cannot be read")?;
        let paths = inquest_symex::write_suite(directory, &suite, &manifest)?;
        // The job's driver has only the test that its reproducer runs, which the first argument names.
        let entry = |test: &Test| test.input.as_ref().and_then(|input| input.args.first().cloned());
        if let Some((driver, reproducer)) = generated.driver.as_ref().zip(generated.reproducer.as_ref()) {
            for (_, path) in
                suite.tests.iter().zip(paths).filter(|(test, _)| entry(test) == entry(reproducer))
            {
                inquest_symex::write_driver(&path, driver)
                    .with_context(|| format!("cannot write to {}", path.display()))?;
            }
        }
        count += suite.tests.len();
    }
    if let Some(lcov) = &generated.coverage {
        directory.write_coverage(&client.download(&lcov.name).await?)?;
    }
    Ok(count)
}
