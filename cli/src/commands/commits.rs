//! `inquest commits`: searches the commits of a registered program.

use std::path::PathBuf;

use anyhow::Result;
use inquest_commitsearch::{DEFAULT_SUSPECTS, MAX_SUSPECTS, MAX_SYMPTOM_BYTES};
use inquest_proto::v1::SearchCommitsRequest;
use inquest_proto::v1::commit_search_service_client::CommitSearchServiceClient;

use super::suspects;
use crate::client::ServerArgs;
use crate::output::Output;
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
    /// Rank the commits between two builds by how well they explain a symptom
    Search {
        /// A file with a stack trace, a log or a description; `-` is standard input
        symptom: PathBuf,
        /// The registered program
        #[arg(long, value_name = "NAME")]
        program: String,
        /// A version or revision without the bug [default: the previous build, or else the previous tag]
        #[arg(long, value_name = "REV")]
        good: Option<String>,
        /// A version or revision that shows the bug [default: the newest build]
        #[arg(long, value_name = "REV")]
        bad: Option<String>,
        /// How many commits to list
        #[arg(long, value_name = "N", default_value_t = DEFAULT_SUSPECTS as i32)]
        #[arg(value_parser = clap::value_parser!(i32).range(1..=MAX_SUSPECTS as i64))]
        top: i32,
    },
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let Verb::Search { symptom, program, good, bad, top } = args.verb;
    let client = args.server.connect()?;
    let request = SearchCommitsRequest {
        parent: client.program(&program)?.to_string(),
        symptom: suspects::read_symptom(&symptom, MAX_SYMPTOM_BYTES)?,
        good: good.unwrap_or_default(),
        bad: bad.unwrap_or_default(),
        max_suspects: top,
    };
    let progress = Progress::start();
    progress.doing("ranking commits");
    let ranking = client.of(CommitSearchServiceClient::new).search_commits(request).await?;
    progress.clear();
    suspects::show(ranking.get_ref(), out)
}
