//! `inquest demo`.

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use inquest_platform::{Access, ServerConfig, blocking};
use inquest_proto::{names::ProjectName, v1::report::Content};
use serde_json::json;

use super::{investigate::investigate, up};
use crate::{
    chain::{self, Case},
    client::{Client, DEFAULT_PROJECT},
    demo::{self, Language},
    output::{Output, note},
    progress::Progress,
    services,
    verdict::{self, shell_word},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The language of the program [default: c, or python where clang is missing]
    #[arg(long, conflicts_with = "serve")]
    language: Option<Language>,
    /// An empty directory for the repository, the report and the reproducer [default: a new temporary one]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The most time for generating tests; a slow or busy machine may need more
    #[arg(long, default_value = "60s", value_parser = services::budget, value_name = "TIME")]
    budget: Duration,
    /// Leave the web console open, on the investigation and two weeks of a simulated fleet's reports
    #[arg(long)]
    serve: bool,
    /// Where to serve the console [default: a free port of 127.0.0.1]
    #[arg(long, value_name = "ADDR", requires = "serve", value_parser = services::address)]
    http: Option<SocketAddr>,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let directory = match args.out {
        Some(directory) => directory,
        None => tempfile::Builder::new()
            .prefix("inquest-demo-")
            .tempdir()
            .context("cannot make a temporary directory")?
            .keep(),
    };
    fs::create_dir_all(&directory).with_context(|| format!("cannot make {}", directory.display()))?;

    let progress = Progress::start();
    progress.doing("making a program's history, and crashing its last release");
    let usual =
        || if args.serve || inquest_symex::find_compiler().is_ok() { Language::C } else { Language::Python };
    let (prepared, language) = (directory.clone(), args.language.unwrap_or_else(usual));
    let subject = blocking(move || demo::prepare(&prepared, language)).await?;
    progress.clear();
    let (report, repository) = (shell_word(&subject.report), shell_word(&subject.repository));
    let program = if language == Language::C { "A C program" } else { "A Python service" };
    note(format!(
        "{program} worked in {} and crashes in {}. All we have is the stack trace.",
        demo::GOOD,
        demo::BAD
    ));
    if !args.serve {
        note(format!("$ inquest investigate {report} --repo {repository} --good {}\n ", demo::GOOD));
    }

    let case = Case {
        random_seed: (language != Language::C).then_some(1),
        skip_fix: false,
        coverage: None,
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
    match args.serve {
        true => serve(&case, &directory, args.http, out).await,
        false => investigate(&case, Some(&directory), out).await,
    }
}

async fn serve(case: &Case, directory: &Path, http: Option<SocketAddr>, out: Output) -> Result<()> {
    let (usual, mut settings) = (ServerConfig::embedded(directory.join("data")), chain::settings(case));
    settings.commit_search.repository_roots = vec![case.repository.clone()];
    settings.symex.clone = None;
    let config = ServerConfig { http: http.unwrap_or(usual.http), ..usual };
    let (running, credentials) = up::start(config, settings, Access::new_secret(), None).await?;
    let connection = running.platform.connection_as(&credentials.token)?;
    let client = Client { connection, project: ProjectName::new(DEFAULT_PROJECT)? };
    let show = async {
        let program = client.program(demo::PROGRAM)?;
        chain::register_program(&client, &program, &case.repository).await?;
        demo::fleet::roll_out(&client, &program).await?;
        let name = chain::open(&client, &program, case).await?;
        demo::fleet::report(&client, &case.report).await?;
        let investigation = verdict::follow(&client, &name).await?;
        let url = format!("{}/sign-in#token={}", running.platform.public_url(), credentials.token);
        let data = shell_word(&directory.join("data"));
        out.show(&json!({ "consoleUri": url, "investigation": investigation.name }), || {
            format!("\nOpen {url}\nor try: INQUEST_DATA={data} inquest buckets list\nCtrl-C ends the demo.")
        })?;
        std::future::pending().await
    };
    let interrupted = services::interrupted()?;
    let shown = tokio::select! {
        failed = show => failed,
        () = interrupted => Ok(()),
    };
    running.shutdown().await?;
    shown
}
