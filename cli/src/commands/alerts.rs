//! `inquest alerts`: shows the alerts that Alertmanager has sent, and their suspects.

use anyhow::Result;
use inquest_client::all_pages;
use inquest_proto::{
    names::{ProgramName, id_of},
    v1::{
        Alert, GetAlertRequest, ListAlertsRequest, commit_search_service_client::CommitSearchServiceClient,
    },
};
use serde_json::json;

use crate::{
    args::{ServerArgs, values},
    output::{self, Output, Table, plain, short_sha},
    present::suspects,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
    /// Only this program's alerts
    #[arg(long, value_name = "NAME", global = true)]
    program: Option<String>,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List alerts, newest first
    List {
        /// List at most this many entries
        #[arg(long, value_name = "N", value_parser = values::count)]
        limit: Option<usize>,
    },
    /// Show an alert's suspects
    Show {
        /// The alert's id or full name
        alert: String,
    },
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let (client, program) = (args.server.connect()?, args.program.as_deref());
    let mut service = client.service(CommitSearchServiceClient::new);
    match args.verb {
        Verb::Show { alert } => {
            let request = GetAlertRequest { name: client.name(program, "alerts", &alert)? };
            let alert = service.get_alert(request).await?.into_inner();
            out.show(&alert, || {
                let delivery = alert.delivery.as_ref().map(|it| format!("Webhook: {}\n", plain(&it.summary)));
                let ranking = alert.ranking.as_ref().map(suspects::as_text).unwrap_or_default();
                format!(
                    "{}\n{}\n{ranking}",
                    table(std::slice::from_ref(&alert)),
                    delivery.unwrap_or_default()
                )
            })
        }
        Verb::List { limit } => {
            let parent = client.programs(program)?.to_string();
            let alerts = all_pages(limit, async |page_size, page_token| {
                let request = ListAlertsRequest { parent: parent.clone(), page_size, page_token };
                let page = service.list_alerts(request).await?.into_inner();
                Ok((page.alerts, page.next_page_token))
            })
            .await?;
            out.show(&json!({ "alerts": alerts }), || match alerts.is_empty() {
                true => "No alert has been received. Alertmanager posts them to /api/PROJECT/alertmanager."
                    .to_owned(),
                false => table(&alerts).to_string(),
            })
        }
    }
}

fn table(alerts: &[Alert]) -> Table {
    let mut table = Table::new(["id", "alert", "program", "ring", "version", "began", "first suspect"]);
    for alert in alerts {
        let program = ProgramName::of(&alert.name).map(|name| name.id().to_owned()).unwrap_or_default();
        let first = match alert.ranking.as_ref().map(|ranking| ranking.suspects.first()) {
            Some(Some(suspect)) => format!("{} {}", short_sha(&suspect.sha), suspect.subject),
            Some(None) => "none".to_owned(),
            None => "searching".to_owned(),
        };
        let began = output::time(alert.start_time);
        table.row([&id_of(&alert.name), &alert.title, &program, &alert.ring, &alert.version, &began, &first]);
    }
    table
}
