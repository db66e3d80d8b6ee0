//! `inquest demo`.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use inquest_platform::blocking;
use inquest_proto::v1::report::Content;

use super::investigate::investigate;
use crate::{
    chain::Case,
    demo,
    output::{Output, note},
    progress::Progress,
    verdict::shell_word,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An empty folder for the repository, the report and the reproducer [default: a new temporary one]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The most time for generating tests; a slow or busy machine may need more
    #[arg(long, default_value = "60s", value_parser = crate::services::budget, value_name = "TIME")]
    budget: Duration,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let folder = match args.out {
        Some(folder) => folder,
        None => tempfile::Builder::new()
            .prefix("inquest-demo-")
            .tempdir()
            .context("cannot make a temporary folder")?
            .keep(),
    };
    fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;

    let progress = Progress::start();
    progress.doing("making a program's history, and crashing its last release");
    let prepared = folder.clone();
    let subject = blocking(move || demo::prepare(&prepared)).await?;
    progress.clear();
    let (report, repository) = (shell_word(&subject.report), shell_word(&subject.repository));
    note(format!(
        "A C program worked in {} and crashes in {}. All we have is the stack trace.",
        demo::GOOD,
        demo::BAD
    ));
    note(format!("$ inquest investigate {report} --repo {repository} --good {}\n ", demo::GOOD));

    let case = Case {
        report: Content::Text(fs::read(&subject.report)?),
        repository: subject.repository,
        good: Some(demo::GOOD.into()),
        bad: demo::BAD.into(),
        manifest: None,
        inputs: None,
        test: None,
        budget: args.budget,
        jobs: 1,
        read_only: Default::default(),
    };
    investigate(&case, Some(&folder), out).await
}
