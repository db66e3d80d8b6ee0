//! `inquest dead-letters`: lists, replays and discards the messages that services could not handle.

use anyhow::Result;
use inquest_client::{Client, all_pages};
use inquest_proto::{
    names::id_of,
    v1::{
        DeadLetter, DeleteDeadLetterRequest, ListDeadLettersRequest, ReplayDeadLetterRequest,
        operations_service_client::OperationsServiceClient,
    },
};
use serde_json::json;

use crate::{
    args::{ServerArgs, values},
    output::{self, Output, Table},
};

#[derive(clap::Args)]
#[command(after_help = "All of these need the administrator's token.")]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
    /// Only this service's dead letters
    #[arg(long, global = true, value_name = "NAME")]
    service: Option<String>,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List dead letters, newest first
    List {
        /// List at most this many entries
        #[arg(long, value_name = "N", value_parser = values::count)]
        limit: Option<usize>,
    },
    /// Have their services handle dead letters again
    Replay(Choice),
    /// Delete dead letters
    Discard(Choice),
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Choice {
    /// The dead letters' ids
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// All dead letters, oldest first
    #[arg(long)]
    all: bool,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let (client, parent) =
        (args.server.connect()?, inquest_client::services::name(args.service.as_deref().unwrap_or("-")));
    let (choice, replays) = match args.verb {
        Verb::List { limit } => {
            let letters = list(&client, &parent, limit).await?;
            return out.show(&json!({ "deadLetters": letters }), || table(&letters));
        }
        Verb::Replay(choice) => (choice, true),
        Verb::Discard(choice) => (choice, false),
    };
    let name = |id: String| format!("services/{}/deadLetters/{id}", id.split('-').next().unwrap_or_default());
    let names: Vec<String> = match choice.all {
        true => list(&client, &parent, None).await?.into_iter().rev().map(|letter| letter.name).collect(),
        false => choice.ids.iter().map(|id| name(id_of(id))).collect(),
    };
    let mut operations = client.service(OperationsServiceClient::new);
    for name in names.iter().cloned() {
        match replays {
            true => operations.replay_dead_letter(ReplayDeadLetterRequest { name }).await?,
            false => operations.delete_dead_letter(DeleteDeadLetterRequest { name }).await?,
        };
    }
    out.show(&json!({ "names": names }), || {
        format!("{} {}.", if replays { "Replayed" } else { "Discarded" }, names.len())
    })
}

async fn list(client: &Client, parent: &str, limit: Option<usize>) -> Result<Vec<DeadLetter>> {
    let mut operations = client.service(OperationsServiceClient::new);
    all_pages(limit, async |page_size, page_token| {
        let request = ListDeadLettersRequest { parent: parent.to_owned(), page_size, page_token };
        let page = operations.list_dead_letters(request).await?.into_inner();
        Ok((page.dead_letters, page.next_page_token))
    })
    .await
}

fn table(letters: &[DeadLetter]) -> String {
    let mut table = Table::new(["id", "time", "source", "bytes", "reason"]);
    for it in letters {
        table.row([&id_of(&it.name), &output::time(it.create_time), &it.source, &it.size_bytes, &it.reason]);
    }
    if letters.is_empty() { "There are no dead letters.".into() } else { table.to_string() }
}
