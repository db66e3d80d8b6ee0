//! `inquest report`.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    slice,
};

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use inquest_ingest_engine::limits;
use inquest_native::{Analysis, DumpFormat};
use inquest_proto::v1::{self, Attachment, Report, SubmitReportRequest, attachment::Kind, report::Content};
use inquest_reporter::{SendError, Sent, unsent};
use inquest_stacktrace::ReportKind;
use serde_json::json;

use crate::{
    WrongCall,
    client::ServerArgs,
    dumps::{self, SymbolArgs},
    given,
    output::{Output, explain, note, plain},
    report_files::{self, Entry},
    reporting::{SharingArgs, describe_sent},
};

const NO_PROGRAM: &str = "name the program that failed with --program NAME";

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  inquest report crash.txt --program ledger --version 1.1\n  \
                        echo 'No room in /opt' | inquest report - --program ledger --kind install-failure")]
pub(crate) struct Args {
    /// Files with stack traces, minidumps, core files or reports that `run` kept; - is standard input.
    /// A .jsonl file holds one {"id","text"} a line
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The program that failed. It needs no registering [default for a dump: its executable's name]
    #[arg(long, value_name = "NAME")]
    program: Option<String>,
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
    /// The full dump to send if one is asked for [default: the dump that is reported]
    #[arg(long, value_name = "FILE", requires = "allow_dump")]
    full_dump: Option<PathBuf>,
    #[command(flatten)]
    symbols: SymbolArgs,
    #[command(flatten)]
    sharing: SharingArgs,
    #[command(flatten)]
    server: ServerArgs,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let is_text = |path: &PathBuf| {
        path.is_file() && DumpFormat::of_file(path).is_none() && unsent::read(path).is_none()
    };
    ensure!(args.program.is_some() || !args.files.iter().any(is_text), WrongCall(NO_PROGRAM.into()));
    let client = args.server.connect()?;
    let program = args.program.map(|program| client.program(program.trim())).transpose()?;
    let template = Report {
        program: program.map(|program| program.id().into()).unwrap_or_default(),
        version: args.version.unwrap_or_default(),
        build_id: args.build_id.unwrap_or_default(),
        attachments: attachments(&args.inputs, &args.attach)?,
        kind: args.kind.map_or(v1::ReportKind::Unspecified, Into::into).into(),
        user: args.user.unwrap_or_default(),
        attributes: args.attributes.into_iter().collect(),
        fingerprint: args.fingerprint,
        ..Report::default()
    };
    let (reporter, mut symbolizer) = (args.sharing.reporter(client), args.symbols.open()?);
    let (mut sent, mut refused) = (0, 0);
    let mut show = |id: &str, outcome: Result<Sent, SendError>| match outcome {
        Ok(outcome) => {
            sent += 1;
            let mut receipt = serde_json::to_value(&outcome)?;
            receipt["id"] = json!(id);
            out.show(&receipt, || format!("{}: {}", plain(id), describe_sent(&outcome)))
        }
        Err(SendError::Refused(error)) => {
            refused += 1;
            out.show(&json!({ "id": id, "error": error }), || {
                format!("{}: refused: {}", plain(id), plain(&error))
            })
        }
        Err(SendError::Failed(status)) => Err(status.into()),
    };
    let full_dump = || read_dump(args.full_dump.as_deref());
    for path in &args.files {
        let name = path.display().to_string();
        if let Some(SubmitReportRequest { report, request_id, .. }) = unsent::read(path) {
            let outcome = reporter.send_as(request_id, report.unwrap_or_default(), None, full_dump).await;
            if outcome.is_ok() {
                fs::remove_file(path)
                    .unwrap_or_else(|error| note(format_args!("cannot remove {name}: {error}")));
            }
            show(&name, outcome)?;
        } else if let Some(dump) = dumps::read(path) {
            let outcome = match dump.and_then(|dump| Ok((symbolizer.prepare(&name, &dump)?, dump))) {
                Ok(((content, analysis), dump)) => {
                    let report = of_dump(&template, content, &analysis);
                    let full_dump = || {
                        if args.full_dump.is_some() {
                            full_dump()
                        } else {
                            given::read_bytes(&*dump, limits::DUMP_BYTES)
                        }
                    };
                    reporter.send(report, Some(&analysis.trace).filter(|_| !args.whole), full_dump).await
                }
                Err(error) => Err(SendError::Refused(explain(&error))),
            };
            show(&name, outcome)?;
        } else {
            for Entry { id, text } in report_files::read(slice::from_ref(path)) {
                let outcome = match text {
                    Ok(text) if let Some((trace, _)) = report_files::event_in(&text) => {
                        ensure!(!template.program.is_empty(), WrongCall(NO_PROGRAM.into()));
                        let trace = symbolizer.name(trace).trace;
                        let report =
                            Report { content: Some(Content::Trace((&trace).into())), ..template.clone() };
                        reporter.send(report, Some(&trace).filter(|_| !args.whole), full_dump).await
                    }
                    Ok(text) => {
                        ensure!(!template.program.is_empty(), WrongCall(NO_PROGRAM.into()));
                        report_files::note_unused_traces(&id, &text);
                        // A text that cannot be read goes to the server all the same, which may be newer.
                        let trace =
                            inquest_ingest_engine::trace_of(&text, args.kind.unwrap_or_default()).ok();
                        let named = trace
                            .clone()
                            .filter(|_| args.symbols.are_given())
                            .map(|it| symbolizer.name(it).trace);
                        let named = named.filter(|named| Some(named) != trace.as_ref());
                        let content =
                            named.as_ref().map_or(Content::Text(text.into()), |it| Content::Trace(it.into()));
                        let report = Report { content: Some(content), ..template.clone() };
                        reporter
                            .send(report, named.or(trace).as_ref().filter(|_| !args.whole), full_dump)
                            .await
                    }
                    Err(problem) => Err(SendError::Refused(problem)),
                };
                show(&id, outcome)?;
            }
        }
    }
    ensure!(refused == 0, "{refused} of {} reports were refused", sent + refused);
    Ok(())
}

/// What the options leave open, the dump tells.
fn of_dump(template: &Report, content: Content, Analysis { trace, attributes, .. }: &Analysis) -> Report {
    let mut report = Report { content: Some(content), attributes: attributes.clone(), ..template.clone() };
    report.attributes.extend(template.attributes.clone());
    let executable = trace.modules.first().cloned().unwrap_or_default();
    if report.program.is_empty() {
        report.program = dumps::program_name(&executable.path);
    }
    if report.build_id.is_empty() {
        report.build_id = executable.build_id;
    }
    report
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
