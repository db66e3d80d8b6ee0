//! `inquest report`.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use inquest_platform::{RETRY_AFTER, ids};
use inquest_proto::v1::{Receipt, Report, SubmitReportRequest, ingest_service_client::IngestServiceClient};
use serde_json::json;
use tonic::{Code, Status};

use crate::{
    client::{Client, ServerArgs},
    output::{Output, plain},
    report_files::{self, Entry},
};

/// How long to keep offering a report to a server that is overloaded or restarting.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(after_help = "Example:\n  inquest report crash.txt --program ledger --version 1.1")]
pub(crate) struct Args {
    /// Files with stack traces, or - for standard input. A .jsonl file holds one {"id","text"} a line
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The program that failed. It needs no registering
    #[arg(long, value_name = "NAME")]
    program: String,
    /// Its version, which selects the registered build
    #[arg(long, value_name = "V")]
    version: Option<String>,
    /// Its build id in hex, which selects the build when the version does not
    #[arg(long, value_name = "HEX")]
    build_id: Option<String>,
    #[command(flatten)]
    server: ServerArgs,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let client = args.server.connect()?;
    let template = Report {
        program: client.program(args.program.trim())?.id().into(),
        version: args.version.unwrap_or_default(),
        build_id: args.build_id.unwrap_or_default(),
        ..Report::default()
    };
    let (mut sent, mut refused) = (0, 0);
    for Entry { id, text } in report_files::read(&args.files) {
        if let Ok(text) = &text {
            report_files::note_unused_traces(&id, text);
        }
        let receipt = match text {
            Ok(text) => match submit(&client, Report { text: text.into(), ..template.clone() }).await {
                Ok(receipt) => Ok(receipt),
                // Only a fault of the text is this report's own. Any other would hit the rest too.
                Err(status) => match status.message().strip_prefix("report.text: ") {
                    Some(problem) => Err(problem.to_owned()),
                    None => return Err(status.into()),
                },
            },
            Err(problem) => Err(problem),
        };
        match receipt {
            Ok(Receipt { report_id, .. }) => {
                sent += 1;
                out.show(&json!({ "id": id, "report_id": report_id }), || {
                    format!("{}: stored as {report_id}", plain(&id))
                })?;
            }
            Err(error) => {
                refused += 1;
                out.show(&json!({ "id": id, "error": error }), || {
                    format!("{}: refused: {}", plain(&id), plain(&error))
                })?;
            }
        }
    }
    ensure!(refused == 0, "{refused} of {} reports were refused", sent + refused);
    Ok(())
}

async fn submit(client: &Client, report: Report) -> Result<Receipt, Status> {
    let request = SubmitReportRequest {
        parent: client.project.to_string(),
        report: Some(report),
        request_id: ids::random(),
    };
    let started = Instant::now();
    loop {
        match client.of(IngestServiceClient::new).submit_report(request.clone()).await {
            // A status with a source is this side's own: there is no server to wait for.
            Err(status)
                if matches!(status.code(), Code::Unavailable | Code::ResourceExhausted)
                    && std::error::Error::source(&status).is_none()
                    && started.elapsed() < PATIENCE =>
            {
                tokio::time::sleep(RETRY_AFTER).await;
            }
            answer => return Ok(answer?.into_inner()),
        }
    }
}
