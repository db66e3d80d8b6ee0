//! `inquest jobs`: generates and runs tests on the server.

mod create;
mod present;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use inquest_client::{Client, all_pages};
use inquest_local::jobs::{download, follow, generated};
use inquest_proto::v1::{
    CancelJobRequest, GetJobRequest, Job, ListJobsRequest, ListJobsResponse, job,
    symex_service_client::SymexServiceClient,
};
use inquest_symex_engine::directory::Directory;
use serde_json::json;

use crate::{
    args::ServerArgs,
    output::{Output, PROGRESS, ignore_closed_stdout, note, plain},
};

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
    /// Run existing tests
    Run(create::Run),
    /// List jobs, newest first
    List {
        /// Only this program's jobs
        #[arg(long)]
        program: Option<String>,
        /// List at most this many entries
        #[arg(long, default_value_t = 50, value_name = "N")]
        limit: usize,
    },
    /// Show a job
    Show(Name),
    /// Download the tests that a job has generated so far, in the layout that `inquest explore` writes
    Download {
        #[command(flatten)]
        job: Name,
        /// The directory for the tests. It may already contain tests
        #[arg(long, default_value = "inquest-out", value_name = "DIR")]
        out: PathBuf,
    },
    /// Follow a job until it ends. The exit status is 1 unless the job succeeds
    Watch(Name),
    /// Stop a job. It keeps the tests that it has found
    Cancel(Name),
}

#[derive(clap::Args)]
struct Name {
    /// The job's id or full name
    job: String,
    /// The job's program
    #[arg(long)]
    program: Option<String>,
}

impl Name {
    fn resource_name(&self, client: &Client) -> Result<String> {
        client.name(self.program.as_deref(), "jobs", &self.job)
    }
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let client = args.server.connect()?;
    let mut symex = client.service(SymexServiceClient::new);
    match args.verb {
        Verb::Generate(generate) => {
            let request = generate.request(&client).await?;
            // Report an unusable directory now, and not after the budget is spent.
            let directory = generate.out.as_deref().map(Directory::open).transpose()?;
            let mut job = symex.create_job(request).await?.into_inner();
            if generate.common.detach {
                return show(&job, &[], out);
            }
            job = follow(&client, job.name, PROGRESS).await?;
            if let (Some(directory), Some(job::Result::Generated(_))) = (directory, &job.result) {
                note(format!("Wrote {} tests.", download(&client, &job, &directory).await?));
            }
            show_ended(&job, &[], out)
        }
        Verb::Run(run) => {
            let (request, tests) = run.request(&client).await?;
            let job = symex.create_job(request).await?.into_inner();
            if run.common.detach {
                show(&job, &[], out)
            } else {
                show_ended(&follow(&client, job.name, PROGRESS).await?, &tests, out)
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
        Verb::Show(job) => show(
            symex.get_job(GetJobRequest { name: job.resource_name(&client)? }).await?.get_ref(),
            &[],
            out,
        ),
        Verb::Download { job, out: directory } => {
            let job = symex.get_job(GetJobRequest { name: job.resource_name(&client)? }).await?.into_inner();
            generated(&job)?;
            let count = download(&client, &job, &Directory::open(&directory)?).await?;
            let directory = directory.to_string_lossy();
            out.show(&json!({"out": directory, "tests": count}), || {
                format!("Wrote {count} tests to {}.", plain(&directory))
            })
        }
        Verb::Watch(job) => {
            show_ended(&follow(&client, job.resource_name(&client)?, PROGRESS).await?, &[], out)
        }
        Verb::Cancel(job) => show(
            symex.cancel_job(CancelJobRequest { name: job.resource_name(&client)? }).await?.get_ref(),
            &[],
            out,
        ),
    }
}

fn show(job: &Job, tests: &[PathBuf], out: Output) -> Result<()> {
    out.show(job, || present::details(job, tests))
}

/// Shows a job that has ended, and fails unless it succeeded.
fn show_ended(job: &Job, tests: &[PathBuf], out: Output) -> Result<()> {
    ignore_closed_stdout(show(job, tests, out))?;
    ensure!(job.state() != job::State::Cancelled, "the job was cancelled");
    ensure!(job.state() == job::State::Succeeded, "the job has no result");
    Ok(())
}
