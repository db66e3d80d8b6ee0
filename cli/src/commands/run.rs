//! `inquest run`: runs a program, and reports its crash or hang.

use std::{
    ffi::OsString,
    io::ErrorKind,
    path::{Path, PathBuf},
    thread,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, anyhow};
use inquest_ingest_engine::limits;
use inquest_native::{Analysis, LocalSymbols};
use inquest_proto::v1::{self, Report, report::Content};
use inquest_reporter::{
    Delivery, DeliveryError, Reporter, deliver,
    supervisor::{self, Account, Failure, Supervised},
};
use inquest_stacktrace::{Frame, ReportKind, Trace};
use serde_json::json;

use crate::{
    WrongCall,
    client::ServerArgs,
    dumps::{self, SymbolArgs, Symbolizer},
    output::{self, Output, explain, note},
    reporting::{SharingArgs, describe_sent},
    verdict::shell_word,
};

/// How long a busy server may hold up the caller.
const PATIENCE: Duration = Duration::from_secs(6);
/// How many failures may wait to be sent before the next one waits to be dumped.
const BACKLOG: usize = 16;
/// Leaves room for the tables of a full dump.
const FULL_DUMP_BYTES: usize = limits::DUMP_BYTES - (32 << 20);
const SHOWN_FRAMES: usize = 12;

#[derive(clap::Args)]
#[command(after_help = "The exit status is the program's, or 124 after --timeout.\n\nExamples:\n  \
                        inquest run --version 1.1 -- ./ledger report\n  inquest run --timeout 30s -- python3 job.py")]
pub(crate) struct Args {
    /// The program and its arguments. It is not sandboxed
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    /// The name to report under [default: the program's file name]
    #[arg(long, value_name = "NAME")]
    program: Option<String>,
    /// Its version, which selects the registered build
    #[arg(long, value_name = "V")]
    version: Option<String>,
    /// After this time, report a hang with all threads and end the program
    #[arg(long, value_name = "TIME", value_parser = timeout)]
    timeout: Option<Duration>,
    /// Any id of the user or the machine, for counting those affected. The server keeps only a hash
    #[arg(long, env = "INQUEST_USER", value_name = "ID")]
    user: Option<String>,
    /// Do not trace it, as a debugger or a script that calls sudo needs. A native crash then has no stack
    #[arg(long)]
    no_trace: bool,
    /// Leave its standard error alone, as an interactive shell needs. Printed traces are then missed
    #[arg(long)]
    no_relay: bool,
    /// Where to keep a report that cannot be sent [default: ~/.local/state/inquest/unsent]
    #[arg(long, env = "INQUEST_UNSENT", value_name = "DIR")]
    unsent: Option<PathBuf>,
    #[command(flatten)]
    symbols: SymbolArgs,
    #[command(flatten)]
    sharing: SharingArgs,
    #[command(flatten)]
    server: ServerArgs,
}

struct Reporting {
    out: Output,
    template: Report,
    symbolizer: Symbolizer,
    /// Or why there is no server.
    reporter: Result<Reporter>,
    unsent: Option<PathBuf>,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let name = args.command[0].to_string_lossy().into_owned();
    let program = match &args.program {
        Some(program) => inquest_proto::names::checked_id("--program", program.trim())
            .map_err(|error| WrongCall(error.to_string()))?,
        None => dumps::program_name(&name),
    };
    let supervised = Supervised {
        command: args.command,
        timeout: args.timeout,
        traces: !args.no_trace,
        reads_stderr: !args.no_relay,
        diverts_stdout: out.is_json(),
        full_dump_bytes: args.sharing.allow_dump.then_some(FULL_DUMP_BYTES as u32),
    };
    let (version, user) = (args.version.unwrap_or_default(), args.user.unwrap_or_default());
    let reporter = |client| args.sharing.reporter(client).with_patience(PATIENCE);
    let mut reporting = Reporting {
        out,
        template: Report { program, version, user, ..Report::default() },
        symbolizer: args.symbols.open()?,
        reporter: args.server.connect().map(reporter),
        unsent: args.unsent,
    };

    let (sender, mut failures) = tokio::sync::mpsc::channel(BACKLOG);
    let supervisor =
        thread::spawn(move || supervised.run(&mut |failure| drop(sender.blocking_send(failure))));
    while let Some(failure) = failures.recv().await {
        // Whatever goes wrong here must not change how the program ends.
        reporting.report(failure).await.unwrap_or_else(|error| output::print_error(&error));
    }
    match supervisor.join().map_err(|_| anyhow!("the tracer failed"))? {
        Ok(status) => supervisor::exit_as(status),
        Err(error) => {
            let status = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
            output::print_error(&anyhow!(error).context(format!("cannot run {name}")));
            std::process::exit(status)
        }
    }
}

impl Reporting {
    async fn report(&mut self, failure: Failure) -> Result<()> {
        let kind = if failure.is_hang { ReportKind::Hang } else { ReportKind::Crash };
        let (content, Analysis { mut trace, attributes, missing, .. }) =
            self.analyze(failure.account, kind)?;
        if !failure.message.is_empty() {
            trace.message.clone_from(&failure.message);
        }
        let executable = failure.executable.as_deref().and_then(Path::to_str);
        let own = trace.modules.iter().find(|module| Some(module.path.as_str()) == executable);
        let report = Report {
            content: Some(content),
            first_failure_only: true,
            message: failure.message,
            build_id: own.map(|module| module.build_id.clone()).unwrap_or_default(),
            kind: v1::ReportKind::from(trace.report_kind).into(),
            event_time: Some(inquest_proto::time::timestamp(SystemTime::now())),
            attributes,
            ..self.template.clone()
        };
        if !self.out.is_json() {
            note(describe(executable.map_or(&report.program, inquest_stacktrace::file_name), &trace));
        }

        let reporter = self.reporter.as_ref().map_err(|error| DeliveryError::NoServer(explain(error)));
        let Delivery { sent, kept, removed } =
            deliver(reporter, report, &trace, failure.full_dump, self.unsent.as_deref()).await;
        for old in removed {
            note(format_args!("inquest: removed {}, the oldest of too many unsent reports", old.display()));
        }
        let sent = sent.map_err(|cause| explain(&cause.into()));
        let kept =
            kept.with_context(|| format!("not sent ({})", sent.as_ref().err().map_or("", String::as_str)))?;
        match (&sent, &kept) {
            (Ok(sent), _) if !self.out.is_json() => note(format_args!("inquest: {}", describe_sent(sent))),
            (Err(cause), Some(path)) => note(format_args!(
                "inquest: not sent: {cause}\n  The report is kept. Send it with: inquest report {}",
                shell_word(path)
            )),
            _ => {}
        }
        if !self.out.is_json() {
            return Ok(());
        }
        let value = json!({
            "reportKind": trace.report_kind.name(),
            "kind": trace.kind,
            "message": trace.message,
            "format": trace.format.name(),
            "frames": dumps::frames_json(&trace.frames),
            "threads": trace.threads.len() + 1,
            "missingSymbols": dumps::missing_json(&missing),
            "sent": sent.ok(),
            "kept": kept.map(|path| path.to_string_lossy().into_owned()),
        });
        self.out.show(&value, String::new)
    }

    fn analyze(&mut self, account: Account, kind: ReportKind) -> Result<(Content, Analysis)> {
        match account {
            Account::Minidump(dump) => self.symbolizer.prepare("the dump", &dump),
            // Only the trace is sent, and not the rest of what the program printed.
            Account::Trace(mut trace) => {
                if kind == ReportKind::Hang {
                    trace.report_kind = kind;
                }
                LocalSymbols::identify_modules(&mut trace);
                let analysis = self.symbolizer.name(*trace);
                Ok((Content::Trace((&analysis.trace).into()), analysis))
            }
        }
    }
}

/// What happened and where, and for a hang who holds what it waits for.
fn describe(program: &str, trace: &Trace) -> String {
    let verb = if trace.report_kind == ReportKind::Hang { "hung" } else { "crashed" };
    let message = trace.message.lines().next().unwrap_or_default();
    let heading = [&format!("inquest: {program} {verb}"), &trace.kind, message];
    let mut lines = vec![heading.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")];
    lines.extend(trace.evidence.iter().map(|evidence| format!("  {}", evidence.detail)));
    lines.extend(stack(&trace.frames));
    for holder in trace.wait_chain().holders.into_iter().map(|position| &trace.threads[position]) {
        lines.push(format!("  It waits for thread {} {}", holder.state.id, holder.state.name));
        lines.extend(stack(&holder.frames));
    }
    lines.iter().map(|line| output::plain(line)).collect::<Vec<_>>().join("\n")
}

fn stack(frames: &[Frame]) -> impl Iterator<Item = String> {
    let more = frames.len().checked_sub(SHOWN_FRAMES + 1).map(|count| format!("    and {} more", count + 1));
    frames.iter().take(SHOWN_FRAMES).map(|frame| format!("    {frame}")).chain(more)
}

/// A number alone is seconds.
fn timeout(text: &str) -> Result<Duration, String> {
    let seconds = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let time = seconds.or_else(|| humantime::parse_duration(text).ok());
    time.filter(|time| !time.is_zero()).ok_or_else(|| "give a time above zero, such as 30s".into())
}
