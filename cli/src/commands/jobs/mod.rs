//! `inquest jobs`: generating and running tests on the server.

mod create;
mod present;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use inquest_proto::v1::symex_service_client::SymexServiceClient;
use inquest_proto::v1::{
    CancelJobRequest, GetJobRequest, Job, ListJobsRequest, ListJobsResponse, TestSuite, WatchJobRequest, job,
};
use prost::Message;

use crate::client::{Client, ServerArgs, all_pages};
use crate::output::{Output, note};
use crate::progress::Progress;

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
    /// Run test folders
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
    Show {
        #[command(flatten)]
        job: Name,
        /// Write its generated tests into this folder
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Follow a job to its end
    Watch(Name),
    /// Stop a job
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
    let (request, detach) = match args.verb {
        Verb::Generate(generate) => (generate.request(&client).await?, generate.common.detach),
        Verb::Run(run) => (run.request(&client).await?, run.common.detach),
        Verb::List { program, limit } => {
            let parent = client.programs(program.as_deref())?.to_string();
            let jobs = all_pages(Some(limit), async |page_size, page_token| {
                let request = ListJobsRequest { parent: parent.clone(), page_size, page_token };
                let page = symex.list_jobs(request).await?.into_inner();
                Ok((page.jobs, page.next_page_token))
            });
            let list = ListJobsResponse { jobs: jobs.await?, next_page_token: String::new() };
            return out.show(&list, || present::table(&list.jobs));
        }
        Verb::Show { job, out: folder } => {
            let job = symex.get_job(GetJobRequest { name: job.whole(&client)? }).await?.into_inner();
            if let Some(folder) = folder {
                save_tests(&client, &job, &folder).await?;
            }
            return show(&job, out);
        }
        Verb::Watch(job) => return follow(&client, job.whole(&client)?, out).await,
        Verb::Cancel(job) => {
            return show(
                symex.cancel_job(CancelJobRequest { name: job.whole(&client)? }).await?.get_ref(),
                out,
            );
        }
    };
    let job = symex.create_job(request).await?.into_inner();
    if detach { show(&job, out) } else { follow(&client, job.name, out).await }
}

fn show(job: &Job, out: Output) -> Result<()> {
    out.show(job, || present::details(job))
}

/// Shows the job once it has ended, and fails unless it succeeded.
async fn follow(client: &Client, name: String, out: Output) -> Result<()> {
    let mut changes =
        client.of(SymexServiceClient::new).watch_job(WatchJobRequest { name }).await?.into_inner();
    let progress = Progress::start();
    while let Some(job) = changes.message().await? {
        progress.doing(&present::activity(&job));
        if job.has_ended() {
            progress.clear();
            show(&job, out)?;
            ensure!(job.state() == job::State::Succeeded, "the job has no result");
            return Ok(());
        }
    }
    bail!("the server stopped before the job ended; `inquest jobs watch` goes on following it")
}

async fn save_tests(client: &Client, job: &Job, folder: &Path) -> Result<()> {
    let Some(job::Result::Generated(generated)) = &job.result else {
        bail!("the job has no generated tests")
    };
    let content = client.download(&generated.suite.clone().unwrap_or_default().name).await?;
    let suite = TestSuite::decode(&content[..]).context("the job's suite cannot be read")?;
    let manifest = job.target.as_ref().and_then(|target| target.manifest.clone()).unwrap_or_default();
    let count = suite.tests.len();
    inquest_symex::write_suite(folder, suite, &manifest)?;
    note(format!("Wrote {count} tests to {}.", folder.display()));
    Ok(())
}
