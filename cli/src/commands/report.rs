//! `inquest report`.

use std::{
    fs::File,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use inquest_platform::{RETRY_AFTER, ids};
use inquest_proto::v1::{
    Attachment, Receipt, Report, SubmitReportRequest, attachment::Kind,
    ingest_service_client::IngestServiceClient, report::Content,
};
use serde_json::json;
use tonic::{Code, Status};

use crate::{
    client::{Client, ServerArgs},
    given,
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
    /// The input that it failed on, which an investigation tries first: a file, a test, or a folder of
    /// either; repeat it for more
    #[arg(long = "input", value_name = "PATH")]
    inputs: Vec<PathBuf>,
    /// Another file to keep with each report, such as a log; repeat it for more
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    #[command(flatten)]
    server: ServerArgs,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let client = args.server.connect()?;
    let template = Report {
        program: client.program(args.program.trim())?.id().into(),
        version: args.version.unwrap_or_default(),
        build_id: args.build_id.unwrap_or_default(),
        attachments: attachments(&args.inputs, &args.attach)?,
        ..Report::default()
    };
    let request = |text: String| SubmitReportRequest {
        parent: client.project.to_string(),
        report: Some(Report { content: Some(Content::Text(text.into())), ..template.clone() }),
        request_id: ids::random(),
    };
    let (mut sent, mut refused) = (0, 0);
    for Entry { id, text } in report_files::read(&args.files) {
        if let Ok(text) = &text {
            report_files::note_unused_traces(&id, text);
        }
        let receipt = match text {
            Ok(text) => match submit(&client, request(text)).await {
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

fn attachments(inputs: &[PathBuf], others: &[PathBuf]) -> Result<Vec<Attachment>> {
    let mut all = Vec::from_iter(given::attachment(inputs)?);
    for path in others {
        let content = File::open(path)
            .map_err(Into::into)
            .and_then(|it| given::read_bytes(it, Attachment::MAX_REPORTED_BYTES));
        all.push(given::attach(
            path,
            Kind::Unspecified,
            content.with_context(|| format!("cannot attach {}", path.display()))?,
        ));
    }
    let bytes: u64 = all.iter().map(Attachment::size_bytes).sum();
    ensure!(
        bytes <= Attachment::MAX_REPORTED_BYTES as u64,
        "the attachments have {bytes} bytes; the limit is 8 MiB"
    );
    Ok(all)
}

/// Waits for a server that is overloaded or restarting. The request needs an id.
pub(super) async fn submit(client: &Client, request: SubmitReportRequest) -> Result<Receipt, Status> {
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
