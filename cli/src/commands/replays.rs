//! `inquest builds replays`.

use std::time::Duration;

use anyhow::{Result, ensure};
use inquest_proto::names::id_of;
use inquest_proto::v1::bucket_service_client::BucketServiceClient;
use inquest_proto::v1::commit_search_service_client::CommitSearchServiceClient;
use inquest_proto::v1::{GetBuildRequest, ListReplaysRequest, replay};
use serde_json::json;
use tonic::Code;

use crate::client::Client;
use crate::output::{Output, Table, enum_word, read_or_not};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub(super) struct Args {
    /// The build's version
    version: String,
    /// The program that it belongs to
    #[arg(long, value_name = "NAME")]
    program: String,
    /// Wait until every reproducer has run, and exit with 1 if a resolved bucket is back
    #[arg(long)]
    wait: bool,
}

pub(super) async fn run(client: &Client, args: Args, out: Output) -> Result<()> {
    let name = client.name(Some(&args.program), "builds", &args.version)?;
    client.of(CommitSearchServiceClient::new).get_build(GetBuildRequest { name: name.clone() }).await?;
    let replays = loop {
        match client
            .of(BucketServiceClient::new)
            .list_replays(ListReplaysRequest { parent: name.clone() })
            .await
        {
            Ok(list)
                if !args.wait
                    || list.get_ref().replays.iter().all(|it| it.result() != replay::Result::Pending) =>
            {
                break list.into_inner().replays;
            }
            Err(status) if status.code() != Code::NotFound => return Err(status.into()),
            // The bucket service hears of a new build a moment after it is registered.
            _ => tokio::time::sleep(POLL_INTERVAL).await,
        }
    };
    let shown = out.show(&json!({ "replays": replays }), || {
        let mut table = Table::new(["bucket", "result", "signature", "note"]);
        for it in &replays {
            let note = if it.result() == replay::Result::Unknown { &*it.summary } else { "" };
            table.row([&id_of(&it.bucket), &enum_word(it.result().as_str_name()), &it.signature, &note]);
        }
        if replays.is_empty() {
            "No bucket has a result for this build. Each keeps those of its latest builds.".to_owned()
        } else {
            table.to_string()
        }
    });
    read_or_not(shown)?;
    ensure!(
        !args.wait || replays.iter().all(|it| it.result() != replay::Result::Back),
        "a resolved bucket is back in this build"
    );
    Ok(())
}
