//! `inquest events`: prints a server's events.

use anyhow::Result;
use inquest_proto::v1::{Event, WatchEventsRequest, event::Data, event_service_client::EventServiceClient};

use crate::{
    args::{ServerArgs, values},
    output::{self, Output, plain},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Print events as they happen
    Watch {
        /// Only this program's events
        #[arg(long, value_name = "NAME")]
        program: Option<String>,
        /// Only events of this type, such as `bucket.created`. May be repeated
        #[arg(long = "type", value_name = "TYPE")]
        types: Vec<String>,
        /// Start after the event with this cursor
        #[arg(long)]
        cursor: Option<String>,
        /// Start with the oldest event that the server still has
        #[arg(long, conflicts_with = "cursor")]
        from_oldest: bool,
        /// Stop after this many events
        #[arg(long, value_name = "N", value_parser = values::count)]
        limit: Option<usize>,
    },
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let Verb::Watch { program, types, cursor, from_oldest, limit } = args.verb;
    let client = args.server.connect()?;
    let request = WatchEventsRequest {
        parent: client.programs(program.as_deref())?.to_string(),
        cursor: cursor.unwrap_or_default(),
        from_oldest,
        types: types.iter().map(|name| format!("inquest.{}", name.trim_start_matches("inquest."))).collect(),
    };
    let mut events = client.service(EventServiceClient::new).watch_events(request).await?.into_inner();
    for _ in 0..limit.unwrap_or(usize::MAX) {
        let Some(event) = events.message().await? else { break };
        out.show(&event, || line(&event))?;
    }
    Ok(())
}

fn line(event: &Event) -> String {
    let kind = event.data.as_ref().map_or(event.r#type.as_str(), |data| data.noun_and_verb());
    let signature = event.data.as_ref().and_then(Data::bucket).map_or("", |bucket| &bucket.signature);
    let change = event.data.as_ref().and_then(Data::bucket_changed).and_then(|it| it.change.as_ref());
    let summary = change.map_or("", |change| &change.summary);
    let line = format!("{}  {kind:<22}  {}  {signature}  {summary}", output::time(event.time), event.subject);
    plain(line.trim_end()).into_owned()
}
