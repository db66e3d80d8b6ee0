//! `inquest report`.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use inquest_ingest_engine::limits;
use inquest_proto::v1::{self, Attachment, Report, attachment::Kind, report::Content};
use inquest_stacktrace::ReportKind;
use serde_json::json;

use crate::{
    client::ServerArgs,
    given,
    output::{Output, plain},
    report_files::{self, Entry},
    reporter::{Reporter, SendError, SharingArgs},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  inquest report crash.txt --program ledger --version 1.1\n  \
                        echo 'No room in /opt' | inquest report - --program ledger --kind install-failure")]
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
    /// What happened. Any kind but a crash may be a message with no stack [default: what the text shows]
    #[arg(long, value_parser = kind())]
    kind: Option<ReportKind>,
    /// Any id of the user or the machine, for counting those affected. The server keeps only a hash
    #[arg(long, env = "INQUEST_USER", value_name = "ID")]
    user: Option<String>,
    /// A fact about the machine or the run, such as cpu=m1; repeat it for more
    #[arg(long = "attribute", value_name = "KEY=VALUE", value_parser = attribute)]
    attributes: Vec<(String, String)>,
    /// Group by this text and not by the stack; repeat it for more parts
    #[arg(long, value_name = "TEXT")]
    fingerprint: Vec<String>,
    /// Send each report whole, without first asking by its label whether it is needed
    #[arg(long)]
    whole: bool,
    /// The full dump to send if one is asked for
    #[arg(long, value_name = "FILE", requires = "allow_dump")]
    full_dump: Option<PathBuf>,
    #[command(flatten)]
    sharing: SharingArgs,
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
        kind: args.kind.map_or(v1::ReportKind::Unspecified, Into::into).into(),
        user: args.user.unwrap_or_default(),
        attributes: args.attributes.into_iter().collect(),
        fingerprint: args.fingerprint,
        ..Report::default()
    };
    let reporter = Reporter::new(client, args.sharing);
    let (mut sent, mut refused) = (0, 0);
    for Entry { id, text } in report_files::read(&args.files) {
        let outcome = match text {
            Ok(text) => {
                report_files::note_unused_traces(&id, &text);
                // A text that cannot be read goes to the server all the same, which may be newer.
                let trace = inquest_ingest_engine::trace_of(&text, args.kind.unwrap_or_default()).ok();
                let report = Report { content: Some(Content::Text(text.into())), ..template.clone() };
                let full_dump = || read_dump(args.full_dump.as_deref());
                reporter.send(report, trace.as_ref().filter(|_| !args.whole), full_dump).await
            }
            Err(problem) => Err(SendError::Refused(problem)),
        };
        match outcome {
            Ok(outcome) => {
                sent += 1;
                let mut receipt = serde_json::to_value(&outcome)?;
                receipt["id"] = json!(id);
                out.show(&receipt, || format!("{}: {}", plain(&id), outcome.describe()))?;
            }
            Err(SendError::Refused(error)) => {
                refused += 1;
                out.show(&json!({ "id": id, "error": error }), || {
                    format!("{}: refused: {}", plain(&id), plain(&error))
                })?;
            }
            Err(SendError::Failed(status)) => return Err(status.into()),
        }
    }
    ensure!(refused == 0, "{refused} of {} reports were refused", sent + refused);
    Ok(())
}

fn kind() -> impl TypedValueParser<Value = ReportKind> {
    PossibleValuesParser::new(ReportKind::ALL.map(ReportKind::name))
        .map(|name| ReportKind::from_name(&name).unwrap_or_default())
}

fn attribute(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.trim().is_empty()).ok_or("give KEY=VALUE")?;
    Ok((key.trim().into(), value.trim().into()))
}

fn read_dump(path: Option<&Path>) -> Result<Vec<u8>> {
    given::read_bytes(
        File::open(path.context("there is none; name it with --full-dump")?)?,
        limits::DUMP_BYTES,
    )
}

fn attachments(inputs: &[PathBuf], others: &[PathBuf]) -> Result<Vec<Attachment>> {
    let mut all = Vec::from_iter(given::attachment(inputs)?);
    for path in others {
        let content = File::open(path)
            .map_err(Into::into)
            .and_then(|it| given::read_bytes(it, limits::ATTACHMENT_BYTES));
        all.push(given::attach(
            path,
            Kind::Unspecified,
            content.with_context(|| format!("cannot attach {}", path.display()))?,
        ));
    }
    let bytes: u64 = all.iter().map(Attachment::size_bytes).sum();
    ensure!(
        bytes <= limits::ATTACHMENT_BYTES as u64,
        "the attachments have {bytes} bytes; the limit is 8 MiB"
    );
    Ok(all)
}
