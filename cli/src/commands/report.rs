//! `inquest report`.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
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
    failures::{self, Body, Failure},
    given,
    output::{Output, explain, note, plain},
    reporting::{SharingArgs, describe_sent},
};

const NO_PROGRAM: &str = "name the program that failed with --program NAME";

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  inquest report crash.txt --program ledger --version 1.1\n  \
                        echo 'No room in /opt' | inquest report - --program ledger --kind install-failure")]
pub(crate) struct Args {
    /// Files with stack traces, Sentry events, minidumps, core files or reports that `run` kept; - is standard input.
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
    /// The input that it failed on, which an investigation tries first: a file, a test, or a directory of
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
    /// Where it ran, such as production
    #[arg(long, env = "INQUEST_ENVIRONMENT", value_name = "NAME")]
    environment: Option<String>,
    /// A fact about the machine or the run, such as cpu=m1; repeat it for more
    #[arg(long = "attribute", value_name = "KEY=VALUE", value_parser = crate::input::attribute)]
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
        attributes: args
            .attributes
            .into_iter()
            .chain(args.environment.map(|it| ("environment".into(), it)))
            .collect(),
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
            continue;
        }
        for Failure { id, body, report } in failures::read(path) {
            let report = with_options(report, &template);
            ensure!(
                !report.program.is_empty() || matches!(body, Body::Dump(_) | Body::Unread(_, None)),
                WrongCall(NO_PROGRAM.into())
            );
            let outcome = match body {
                Body::Dump(dump) => match symbolizer.prepare(&id, &dump) {
                    Ok((content, analysis)) => {
                        let full_dump = || match args.full_dump {
                            Some(_) => full_dump(),
                            None => given::read_bytes(&*dump, limits::DUMP_BYTES),
                        };
                        let trace = Some(&analysis.trace).filter(|_| !args.whole);
                        reporter.send(of_dump(report, content, &analysis), trace, full_dump).await
                    }
                    Err(error) => Err(SendError::Refused(explain(&error))),
                },
                Body::Trace(read, text) => {
                    let is_named = args.symbols.are_given() || text.is_none();
                    let mut trace =
                        if is_named { symbolizer.name((*read).clone()).trace } else { (*read).clone() };
                    let content = match text.filter(|_| trace == *read) {
                        Some(text) => Content::Text(text.into()),
                        None => Content::Trace((&trace).into()),
                    };
                    trace.report_kind = args.kind.unwrap_or(trace.report_kind);
                    let report = Report { content: Some(content), first_failure_only: true, ..report };
                    reporter.send(report, Some(&trace).filter(|_| !args.whole), full_dump).await
                }
                // The text may be the words of a report that needs no stack, or the server may be newer.
                Body::Unread(_, Some(text)) => {
                    let traces = inquest_ingest_engine::traces_of(&text, args.kind.unwrap_or_default());
                    let trace = traces.as_ref().ok().and_then(|it| it.first()).filter(|_| !args.whole);
                    let report = Report { content: Some(Content::Text(text.into())), ..report };
                    reporter.send(report, trace, full_dump).await
                }
                Body::Unread(cause, None) => Err(SendError::Refused(cause)),
            };
            show(&id, outcome)?;
        }
    }
    ensure!(refused == 0, "{refused} of {} reports were refused", sent + refused);
    Ok(())
}

/// The options come first, and what they leave open is taken from the file.
fn with_options(mut read: Report, options: &Report) -> Report {
    let either = |given: &String, read: String| if given.is_empty() { read } else { given.clone() };
    read.attributes.extend(options.attributes.clone());
    Report {
        version: either(&options.version, read.version),
        user: either(&options.user, read.user),
        attributes: read.attributes,
        breadcrumbs: read.breadcrumbs,
        ..options.clone()
    }
}

/// What the options leave open, the dump tells.
fn of_dump(template: Report, content: Content, Analysis { trace, attributes, .. }: &Analysis) -> Report {
    let mut report = Report { content: Some(content), attributes: attributes.clone(), ..template.clone() };
    report.attributes.extend(template.attributes);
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
