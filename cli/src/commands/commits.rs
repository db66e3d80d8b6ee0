//! `inquest commits`: searches the commits of a registered program, and records culprits and review comments.

use std::path::PathBuf;

use anyhow::Result;
use inquest_client::{Client, UsageError};
use inquest_commitsearch::{DEFAULT_SUSPECTS, MAX_IMPORTED_COMMENTS, MAX_SUSPECTS, MAX_SYMPTOM_BYTES};
use inquest_commitsearch_engine::Comment;
use inquest_local::suspects::{read_reviews, read_symptom};
use inquest_proto::{
    Timestamp,
    v1::{
        ConfirmCulpritRequest, ImportReviewCommentsRequest, ReviewComment, SearchCommitsRequest,
        commit_search_service_client::CommitSearchServiceClient,
    },
};
use serde_json::json;

use crate::{
    args::{ServerArgs, values},
    output::{Output, PROGRESS, plain, short_sha},
    present::suspects,
};

/// This many comments fit into one gRPC message even if all have the maximum length.
const COMMENTS_PER_CALL: usize = MAX_IMPORTED_COMMENTS / 4;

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
    Search(Search),
    /// Confirm that a commit introduced a bug, so that the risk model learns from it
    Confirm {
        /// The commit that introduced the bug
        commit: String,
        /// The registered program
        #[arg(long, value_name = "NAME")]
        program: String,
        /// Retract an earlier confirmation
        #[arg(long)]
        undo: bool,
    },
    /// Import code review comments, so that searches use them
    ImportReviews {
        /// JSON from GitHub's or GitLab's API. `-` is standard input
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// The registered program
        #[arg(long, value_name = "NAME")]
        program: String,
    },
}

#[derive(clap::Args)]
pub(super) struct Search {
    /// A file with a stack trace, a log or a description. `-` is standard input
    pub(super) symptom: PathBuf,
    /// The registered program
    #[arg(long, value_name = "NAME")]
    pub(super) program: String,
    /// A version or revision without the bug [default: the previous build, or else the previous tag]
    #[arg(long, value_name = "REV")]
    pub(super) good: Option<String>,
    /// A version or revision that shows the bug [default: the newest build]
    #[arg(long, value_name = "REV")]
    pub(super) bad: Option<String>,
    /// How many commits to list
    #[arg(long, value_name = "N", default_value_t = DEFAULT_SUSPECTS, value_parser = values::count)]
    pub(super) top: usize,
    #[command(flatten)]
    pub(super) ring: RingArgs,
}

#[derive(clap::Args)]
pub(super) struct RingArgs {
    /// The ring in which the symptom occurs. The search covers the commits between the ring's build and its previous
    /// build
    #[arg(long, value_name = "NAME", requires = "program")]
    ring: Option<String>,
    /// When the symptom began, such as 2026-03-01T12:00:00Z or 2h. It selects the build that ran at that time [default:
    /// now]
    #[arg(long, value_name = "TIME", requires = "program", conflicts_with = "bad", value_parser = values::point_in_time)]
    at: Option<Timestamp>,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let client = args.server.connect()?;
    let mut service = client.service(CommitSearchServiceClient::new);
    match args.verb {
        Verb::Search(search) => search.run(&client, out).await,
        Verb::Confirm { commit, program, undo } => {
            let request = ConfirmCulpritRequest {
                parent: client.program(&program)?.to_string(),
                commit,
                retract: undo,
            };
            let culprit = service.confirm_culprit(request).await?.into_inner().culprit.unwrap_or_default();
            out.show(&json!({"sha": culprit.sha, "subject": culprit.subject, "confirmed": !undo}), || {
                let state = if undo { "is not counted as a culprit" } else { "is counted as a culprit" };
                format!("{} {state}: {}", short_sha(&culprit.sha), plain(&culprit.subject))
            })
        }
        Verb::ImportReviews { files, program } => {
            let (parent, comments, mut new) =
                (client.program(&program)?.to_string(), read_reviews(&files)?, 0);
            for batch in comments.chunks(COMMENTS_PER_CALL) {
                let comments = batch.iter().cloned().map(|Comment { id, text, anchors }| ReviewComment {
                    id,
                    text,
                    anchors,
                });
                let request =
                    ImportReviewCommentsRequest { parent: parent.clone(), comments: comments.collect() };
                new += service.import_review_comments(request).await?.into_inner().new_count;
            }
            let count = comments.len();
            out.show(&json!({"comments": count, "new": new}), || {
                format!("Comments read: {count}. New: {new}.")
            })
        }
    }
}

impl Search {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<()> {
        if self.top > MAX_SUSPECTS {
            return Err(UsageError(format!("a server lists at most {MAX_SUSPECTS} commits")).into());
        }
        let request = SearchCommitsRequest {
            parent: client.program(&self.program)?.to_string(),
            symptom: read_symptom(&self.symptom, MAX_SYMPTOM_BYTES)?,
            good: self.good.unwrap_or_default(),
            bad: self.bad.unwrap_or_default(),
            max_suspects: self.top as i32,
            ring: self.ring.ring.unwrap_or_default(),
            start_time: self.ring.at,
        };
        PROGRESS.activity("ranking commits");
        let ranking = client.service(CommitSearchServiceClient::new).search_commits(request).await?;
        suspects::show(ranking.get_ref(), None, out)
    }
}
