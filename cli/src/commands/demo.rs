//! `inquest demo`: creates an example program with a crash, and investigates it.

use std::{fs, net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use inquest_demo::{self as demo, Language};
use inquest_platform::blocking;
use inquest_runtimes::quote;
use serde_json::json;

use super::investigate::investigate;
use crate::{
    args::values,
    output::{Output, PROGRESS, note, progress},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The language of the example program [default: c, or python if clang is not installed]
    #[arg(long, conflicts_with = "serve")]
    language: Option<LanguageArg>,
    /// An empty directory for the repository, the report and the reproducer [default: a new temporary directory]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The maximum time for generating tests. A slow or busy machine may need more
    #[arg(long, default_value = "60s", value_parser = values::duration, value_name = "TIME")]
    budget: Duration,
    /// Keep running, and serve the web console with the investigation and two weeks of simulated reports
    #[arg(long)]
    serve: bool,
    /// The address to serve the console on [default: a free port of 127.0.0.1]
    #[arg(long, value_name = "ADDR", requires = "serve", value_parser = values::address)]
    http: Option<SocketAddr>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LanguageArg {
    /// A program that keeps accounts
    C,
    /// A web service that quotes shipping prices
    Python,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let directory = match args.out {
        Some(directory) => directory,
        None => tempfile::Builder::new()
            .prefix("inquest-demo-")
            .tempdir()
            .context("cannot create a temporary directory")?
            .keep(),
    };
    fs::create_dir_all(&directory).with_context(|| format!("cannot create {}", directory.display()))?;

    let language = match args.language {
        Some(LanguageArg::C) => Language::C,
        Some(LanguageArg::Python) => Language::Python,
        None if args.serve => Language::C,
        None => Language::best_available(),
    };
    PROGRESS.activity("creating a program's history, and crashing its last release");
    let parent = directory.clone();
    let example = blocking(move || demo::prepare(&parent, language)).await?;
    progress::clear();
    let (report, repository) = (quote(&example.report), quote(&example.repository));
    let program = if language == Language::C { "A C program" } else { "A Python service" };
    note(format!(
        "{program} worked in {} and crashes in {}. All we have is the stack trace.",
        demo::GOOD,
        demo::BAD
    ));
    if !args.serve {
        note(format!("$ inquest investigate {report} --repo {repository} --good {}\n ", demo::GOOD));
    }

    let case = example.into_case(args.budget)?;
    if !args.serve {
        return investigate(&case, Some(&directory), out).await;
    }
    let data = directory.join("data");
    demo::serve(&case, &data, args.http, PROGRESS, |investigation, url| {
        let data = quote(&data);
        out.show(&json!({ "consoleUri": url, "investigation": investigation.name }), || {
            format!("\nOpen {url}\nor try: INQUEST_DATA={data} inquest buckets list\nCtrl-C ends the demo.")
        })
    })
    .await
}
