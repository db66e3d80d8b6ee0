//! `inquest report`: sends the failures in files to the server.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use inquest_local::send::{Sender, attachments, check_program_is_known};
use inquest_proto::v1::{self, Report};
use inquest_reporter::{SendError, Sent};
use inquest_stacktrace::ReportKind;
use serde_json::json;

use crate::{
    args::{ServerArgs, SharingArgs, SymbolArgs, values},
    output::{Output, PROGRESS, plain},
    present::failures::describe_sent,
};

#[derive(clap::Args)]
#[command(after_help = "A refused report does not stop the others, but makes the exit status 1.\n\n\
                        Examples:\n  inquest report crash.txt --program ledger --version 1.1\n  \
                        echo 'No room in /opt' | inquest report - --program ledger --kind install-failure")]
pub(crate) struct Args {
    /// Files with stack traces, Sentry events, minidumps, core files, or reports that `inquest run` could not send. A
    /// `.jsonl` file has one `{"id", "text"}` object per line. `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The program that failed. It does not have to be registered [default: for a dump, its executable's name]
    #[arg(long, value_name = "NAME")]
    program: Option<String>,
    /// The program's version, which selects the registered build
    #[arg(long, value_name = "V")]
    version: Option<String>,
    /// The program's build id in hex, which selects the build if the version does not
    #[arg(long, value_name = "HEX")]
    build_id: Option<String>,
    /// The input that caused the failure, which an investigation tries first: a file, a generated test, or a directory
    /// of either. May be repeated
    #[arg(long = "input", value_name = "PATH")]
    inputs: Vec<PathBuf>,
    /// Another file to attach to each report, such as a log. All attachments together may have 8 MiB. May be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// The kind of failure. For any kind except a crash, the report may be a message without a stack [default: detected
    /// from the text]
    #[arg(long, value_parser = kind())]
    kind: Option<ReportKind>,
    /// Any id of the user or the machine, for counting how many are affected. The server stores only its hash
    #[arg(long, env = "INQUEST_USER", value_name = "ID")]
    user: Option<String>,
    /// The environment in which the program ran, such as `production`
    #[arg(long, env = "INQUEST_ENVIRONMENT", value_name = "NAME")]
    environment: Option<String>,
    /// An attribute of the machine or the run, such as `cpu=m1`. May be repeated
    #[arg(long = "attribute", value_name = "KEY=VALUE", value_parser = values::attribute)]
    attributes: Vec<(String, String)>,
    /// Group by this text instead of by the stack. Repeat it for a fingerprint with several parts
    #[arg(long, value_name = "TEXT")]
    fingerprint: Vec<String>,
    /// Send each complete report, without first sending its crash key to ask whether the report is needed. --input and
    /// --attach imply this
    #[arg(long)]
    whole: bool,
    /// The full dump to send if the server requests one [default: the dump that is reported]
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
    if args.program.is_none() {
        check_program_is_known(&args.files)?;
    }
    let client = args.server.connect()?;
    let program = args.program.map(|program| client.program(program.trim())).transpose()?;
    let template = Report {
        program: program.map(|program| program.id().into()).unwrap_or_default(),
        version: args.version.unwrap_or_default(),
        build_id: args.build_id.unwrap_or_default(),
        attachments: attachments(&args.inputs, &args.attach, PROGRESS)?,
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
    let mut sender = Sender {
        reporter: args.sharing.reporter(client),
        symbolizer: args.symbols.open()?,
        template,
        kind: args.kind,
        skips_crash_key: args.whole,
        full_dump: args.full_dump,
        progress: PROGRESS,
    };
    let (mut sent, mut refused) = (0, 0);
    let mut show = |id: &str, result: Result<Sent, SendError>| match result {
        Ok(result) => {
            sent += 1;
            let mut receipt = serde_json::to_value(&result)?;
            receipt["id"] = json!(id);
            out.show(&receipt, || format!("{}: {}", plain(id), describe_sent(&result)))
        }
        Err(SendError::Refused(error)) => {
            refused += 1;
            out.show(&json!({ "id": id, "error": error }), || {
                format!("{}: refused: {}", plain(id), plain(&error))
            })
        }
        Err(SendError::Failed(status)) => Err(status.into()),
    };
    for path in &args.files {
        sender.send_file(path, &mut show).await?;
    }
    ensure!(refused == 0, "{refused} of {} reports were refused", sent + refused);
    Ok(())
}

fn kind() -> impl TypedValueParser<Value = ReportKind> {
    PossibleValuesParser::new(ReportKind::ALL.map(ReportKind::name))
        .map(|name| ReportKind::from_name(&name).unwrap_or_default())
}
