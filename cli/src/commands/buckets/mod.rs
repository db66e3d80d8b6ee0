//! `inquest buckets`: lists, shows and triages buckets.

mod present;
mod triage;

use std::path::PathBuf;

use anyhow::Result;
use inquest_client::{Client, all_pages};
use inquest_local::inputs::save_attached;
use inquest_proto::v1::{
    GetBucketRequest, ListBucketChangesRequest, ListBucketsRequest, ListCommentsRequest, ListSamplesRequest,
    ListVariantsRequest, bucket_service_client::BucketServiceClient, list_buckets_request::Order,
};
use serde_json::json;

use crate::{
    args::{BucketFilterArgs, ServerArgs, values},
    output::{Output, PROGRESS, with_numbers},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    /// Only this program's buckets
    #[arg(long, value_name = "NAME", global = true)]
    program: Option<String>,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List buckets, most hits first
    List {
        /// The order of the list
        #[arg(long, value_enum, default_value_t = Sort::Hits)]
        sort: Sort,
        /// List at most this many entries
        #[arg(long, value_name = "N", value_parser = values::count)]
        limit: Option<usize>,
        #[command(flatten)]
        filter: BucketFilterArgs,
    },
    /// Show a bucket, and why its reports were grouped together
    Show(Named),
    /// Print a bucket's samples, which are the reports that it stores in full
    Samples {
        #[command(flatten)]
        named: Named,
        /// Also save the inputs that are attached to the samples, as tests in this directory
        #[arg(long, value_name = "DIR")]
        inputs: Option<PathBuf>,
    },
    /// List a bucket's variants, and why each variant is in the bucket
    Variants(Named),
    /// List the changes to a bucket
    History(Named),
    /// List the comments on a bucket
    Comments(Named),
    #[command(flatten)]
    Triage(triage::Command),
}

#[derive(clap::Args)]
struct Named {
    /// The bucket's id or full name
    bucket: String,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Sort {
    /// Most hits first
    Hits,
    /// Most distinct users first
    Users,
    /// Most recently hit first
    LastSeen,
    /// Newest bucket first
    FirstSeen,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let client = args.server.connect()?;
    let program = args.program.as_deref();
    let name = |id: &str| client.name(program, "buckets", id.trim());
    let service = || client.service(BucketServiceClient::new);
    match args.command {
        Command::List { sort, limit, filter } => list(&client, program, sort, limit, filter, out).await,
        Command::Show(Named { bucket }) => {
            let bucket = service().get_bucket(GetBucketRequest { name: name(&bucket)? }).await?.into_inner();
            out.show(&with_numbers(&bucket)?, || present::bucket(&bucket))
        }
        Command::Samples { named, inputs } => {
            let parent = name(&named.bucket)?;
            let samples = all_pages(None, async |page_size, page_token| {
                let request = ListSamplesRequest { parent: parent.clone(), page_size, page_token };
                service()
                    .list_samples(request)
                    .await
                    .map(|it| it.into_inner())
                    .map(|it| (it.samples, it.next_page_token))
            })
            .await?;
            if let Some(directory) = inputs {
                save_attached(&client, &samples, &directory, PROGRESS).await?;
            }
            out.show(&json!({"samples": samples}), || present::samples(&samples))
        }
        Command::Variants(Named { bucket }) => {
            let parent = name(&bucket)?;
            let variants = all_pages(None, async |page_size, page_token| {
                let request = ListVariantsRequest { parent: parent.clone(), page_size, page_token };
                service()
                    .list_variants(request)
                    .await
                    .map(|it| it.into_inner())
                    .map(|it| (it.variants, it.next_page_token))
            })
            .await?;
            out.show(&json!({"variants": with_numbers(&variants)?}), || present::variants(&variants))
        }
        Command::History(Named { bucket }) => {
            let parent = name(&bucket)?;
            let changes = all_pages(None, async |page_size, page_token| {
                let request = ListBucketChangesRequest { parent: parent.clone(), page_size, page_token };
                let page = service().list_bucket_changes(request).await?.into_inner();
                Ok((page.changes, page.next_page_token))
            })
            .await?;
            out.show(&json!({"changes": changes}), || present::history(&changes))
        }
        Command::Comments(Named { bucket }) => {
            let parent = name(&bucket)?;
            let comments = all_pages(None, async |page_size, page_token| {
                let request = ListCommentsRequest { parent: parent.clone(), page_size, page_token };
                let page = service().list_comments(request).await?.into_inner();
                Ok((page.comments, page.next_page_token))
            })
            .await?;
            out.show(&json!({"comments": comments}), || present::comments(&comments))
        }
        Command::Triage(command) => {
            let (bucket, message) = command.run(service(), name).await?;
            out.show(&with_numbers(&bucket)?, || message)
        }
    }
}

async fn list(
    client: &Client,
    program: Option<&str>,
    sort: Sort,
    limit: Option<usize>,
    filter: BucketFilterArgs,
    out: Output,
) -> Result<()> {
    let order = match sort {
        Sort::Hits => Order::Hits,
        Sort::Users => Order::Users,
        Sort::LastSeen => Order::LastSeen,
        Sort::FirstSeen => Order::FirstSeen,
    };
    let parent = client.programs(program)?.to_string();
    let request = ListBucketsRequest {
        parent,
        filter: filter.into_message(),
        order: order.into(),
        ..Default::default()
    };
    let buckets = all_pages(limit, async |page_size, page_token| {
        let request = ListBucketsRequest { page_size, page_token, ..request.clone() };
        let page = client.service(BucketServiceClient::new).list_buckets(request).await?.into_inner();
        Ok((page.buckets, page.next_page_token))
    })
    .await?;
    out.show(&json!({"buckets": with_numbers(&buckets)?}), || match (buckets.is_empty(), &request.filter) {
        (true, None) => "No buckets yet. Send a crash with `inquest report FILE --program NAME`.".to_owned(),
        (true, Some(_)) => "No bucket matches this filter.".to_owned(),
        (false, _) => present::buckets(&buckets),
    })
}
