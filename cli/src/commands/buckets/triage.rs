//! The subcommands of `inquest buckets` that change a bucket.

use std::time::Duration;

use anyhow::Result;
use clap::ArgGroup;
use inquest_platform::{Connection, ids};
use inquest_proto::v1::{
    AssignBucketRequest, Bucket, CommentOnBucketRequest, IgnoreBucketRequest, LinkTicketRequest,
    MergeBucketsRequest, ReopenBucketRequest, RequestDataRequest, ResolveBucketRequest, SetSolutionRequest,
    Solution, SplitBucketRequest, UnlinkTicketRequest, WantedData,
    bucket_service_client::BucketServiceClient,
};

use super::present;
use crate::output::plain;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Move all present and future reports of other buckets into this bucket
    Merge {
        #[command(flatten)]
        target: Target,
        /// The buckets to merge into it. Their ids then refer to the merged bucket
        #[arg(required = true)]
        others: Vec<String>,
    },
    /// Move variants into a bucket of their own
    Split {
        #[command(flatten)]
        target: Target,
        /// The variants' ids, from `inquest buckets variants`
        #[arg(required = true)]
        variants: Vec<String>,
    },
    /// Undo a merge
    Unmerge {
        #[command(flatten)]
        target: Target,
        /// The id of the bucket that was merged into it
        merged: String,
    },
    /// Mark a bucket as fixed. A later hit in a version with the fix is a regression
    Resolve {
        #[command(flatten)]
        target: Target,
        /// The first version with the fix. Repeat it for backports [default: the next version]
        #[arg(long = "version", visible_alias = "in", value_name = "V")]
        versions: Vec<String>,
    },
    /// Stop a bucket's alerts and automatic investigations
    Ignore {
        #[command(flatten)]
        target: Target,
        /// Ignore it for this long, such as 7d [default: until it is reopened]
        #[arg(long = "for", value_name = "TIME", value_parser = humantime::parse_duration)]
        duration: Option<Duration>,
    },
    /// Reopen a resolved or ignored bucket
    Reopen(Target),
    /// Assign a bucket to someone
    Assign {
        #[command(flatten)]
        target: Target,
        /// A name or an email address [default: nobody]
        assignee: Option<String>,
    },
    /// Add a comment to a bucket
    Comment {
        /// The bucket's id or full name
        bucket: String,
        /// The comment's text
        text: String,
        /// Your name
        #[arg(long, env = "INQUEST_AUTHOR", value_name = "NAME")]
        author: Option<String>,
    },
    /// Link a ticket to a bucket
    Link(Ticket),
    /// Remove a ticket from a bucket
    Unlink(Ticket),
    /// Request more data from the next clients that hit a bucket
    #[command(group(ArgGroup::new("data").required(true).multiple(true).args(["full_dump", "files", "withdraw"])))]
    Request {
        #[command(flatten)]
        target: Target,
        /// Request a dump with all of the program's memory
        #[arg(long)]
        full_dump: bool,
        /// Request this file from the client. May be repeated
        #[arg(long = "file", value_name = "PATH")]
        files: Vec<String>,
        /// End the request once this many clients have sent data
        #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
        count: u32,
        /// End the request after this long
        #[arg(long = "for", value_name = "TIME", default_value = "7d", value_parser = humantime::parse_duration)]
        duration: Duration,
        /// End the request now
        #[arg(long, conflicts_with_all = ["full_dump", "files", "count", "duration"])]
        withdraw: bool,
    },
    /// Set the advice that is shown to clients that hit a bucket
    #[command(group(ArgGroup::new("solution").required(true).multiple(true).args(["text", "url", "remove"])))]
    // clap would put the group before BUCKET in the usage line.
    #[command(override_usage = "inquest buckets solution [OPTIONS] <BUCKET> <TEXT|--url <URL>|--remove>")]
    Solution {
        #[command(flatten)]
        target: Target,
        /// What the user can do
        text: Option<String>,
        /// A page with more information or an update
        #[arg(long)]
        url: Option<String>,
        /// Remove the advice
        #[arg(long, conflicts_with_all = ["text", "url"])]
        remove: bool,
    },
}

#[derive(clap::Args)]
pub(super) struct Target {
    /// The bucket's id or full name
    bucket: String,
    /// A note for the bucket's history
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    note: String,
}

#[derive(clap::Args)]
pub(super) struct Ticket {
    #[command(flatten)]
    target: Target,
    /// The ticket's URL or key
    ticket: String,
}

impl Command {
    /// Makes the change, and returns the updated bucket with a sentence that describes the result.
    pub(super) async fn run(
        self,
        mut service: BucketServiceClient<Connection>,
        name_of: impl Fn(&str) -> Result<String>,
    ) -> Result<(Bucket, String)> {
        let named = |target: Target| Ok::<_, anyhow::Error>((name_of(&target.bucket)?, target.note));
        let request_id = ids::random();
        let (answer, describe): (_, fn(&Bucket) -> String) = match self {
            Self::Merge { target, others } => {
                let ((name, note), others) =
                    (named(target)?, others.iter().map(|it| name_of(it)).collect::<Result<_>>()?);
                (service.merge_buckets(MergeBucketsRequest { name, note, others }).await, size)
            }
            Self::Split { target, variants } => {
                let (name, note) = named(target)?;
                let request = SplitBucketRequest { name, note, variants, ..Default::default() };
                (service.split_bucket(request).await, size)
            }
            Self::Unmerge { target, merged: merged_id } => {
                let (name, note) = named(target)?;
                let request = SplitBucketRequest { name, note, merged_id, ..Default::default() };
                (service.split_bucket(request).await, size)
            }
            Self::Resolve { target, versions } => {
                let (name, note) = named(target)?;
                (service.resolve_bucket(ResolveBucketRequest { name, note, versions }).await, state)
            }
            Self::Ignore { target, duration } => {
                let ((name, note), duration) = (named(target)?, duration.map(Into::into));
                (service.ignore_bucket(IgnoreBucketRequest { name, note, duration, request_id }).await, state)
            }
            Self::Reopen(target) => {
                let (name, note) = named(target)?;
                (service.reopen_bucket(ReopenBucketRequest { name, note }).await, state)
            }
            Self::Assign { target, assignee } => {
                let ((name, note), assignee) = (named(target)?, assignee.unwrap_or_default());
                (service.assign_bucket(AssignBucketRequest { name, note, assignee }).await, assigned)
            }
            Self::Comment { bucket, text, author } => {
                let (name, author) = (name_of(&bucket)?, author.unwrap_or_default());
                let request = CommentOnBucketRequest { name, text, author, request_id };
                (service.comment_on_bucket(request).await, |_| "has the comment.".into())
            }
            Self::Link(Ticket { target, ticket }) => {
                let (name, note) = named(target)?;
                (service.link_ticket(LinkTicketRequest { name, note, ticket }).await, tickets)
            }
            Self::Unlink(Ticket { target, ticket }) => {
                let (name, note) = named(target)?;
                (service.unlink_ticket(UnlinkTicketRequest { name, note, ticket }).await, tickets)
            }
            Self::Request { target, full_dump, files, count, duration, withdraw } => {
                let ((name, note), duration) = (named(target)?, Some(duration.into()));
                let wanted_data = (!withdraw).then_some(WantedData { full_dump, files });
                let data_request =
                    RequestDataRequest { name, note, wanted_data, count, duration, request_id };
                (service.request_data(data_request).await, request)
            }
            Self::Solution { target, text, url, remove } => {
                let ((name, note), text, uri) =
                    (named(target)?, text.unwrap_or_default(), url.unwrap_or_default());
                let solution = (!remove).then_some(Solution { text, uri });
                (service.set_solution(SetSolutionRequest { name, note, solution }).await, solution_text)
            }
        };
        let bucket = answer?.into_inner();
        let sentence = plain(&format!("Bucket {} {}", bucket.id, describe(&bucket))).into_owned();
        Ok((bucket, sentence))
    }
}

fn size(bucket: &Bucket) -> String {
    let (hits, variants) =
        (present::counted(bucket.count, "hit"), present::counted(bucket.variant_count.into(), "variant"));
    format!("has {hits} in {variants}: {}", bucket.signature)
}

fn state(bucket: &Bucket) -> String {
    let failing = bucket.resolution.as_ref().map_or(String::new(), |it| it.failing_versions.join(", "));
    let warning = if failing.is_empty() {
        failing
    } else {
        format!(" But it has hits in {failing}, which should have the fix.")
    };
    format!("is {}.{warning}", present::state(bucket))
}

fn assigned(bucket: &Bucket) -> String {
    format!("is assigned to {}.", if bucket.assignee.is_empty() { "nobody" } else { &bucket.assignee })
}

fn tickets(bucket: &Bucket) -> String {
    if bucket.tickets.is_empty() {
        "has no ticket.".into()
    } else {
        format!("is linked to {}", bucket.tickets.join(", "))
    }
}

fn request(bucket: &Bucket) -> String {
    format!("asks for {}.", bucket.data_request.as_ref().map_or("nothing more".into(), present::request))
}

fn solution_text(bucket: &Bucket) -> String {
    bucket
        .solution
        .as_ref()
        .map_or("has no solution.".into(), |it| format!("tells clients: {}", present::solution(it)))
}
