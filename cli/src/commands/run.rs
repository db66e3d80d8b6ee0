//! `inquest run`: runs a program, and reports its crash or hang.

use std::{ffi::OsString, io::ErrorKind, path::PathBuf, thread, time::Duration};

use anyhow::{Context, Result, anyhow};
use inquest_client::{UsageError, explain};
use inquest_local::{
    dumps,
    supervised::{self, FULL_DUMP_BYTES, PreparedFailure},
    symbolizer::Symbolizer,
};
use inquest_proto::v1::Report;
use inquest_reporter::{
    Delivery, DeliveryError, Reporter, deliver,
    supervisor::{self, Failure},
};
use inquest_runtimes::quote;
use inquest_stacktrace::{Frame, ReportKind, Trace};
use serde_json::json;

use crate::{
    args::{ServerArgs, SharingArgs, SymbolArgs},
    output::{self, Output, note},
    present::failures::{describe_sent, frames_json, missing_json},
};

/// How long to retry a busy server, which delays the exit of this command.
const RETRY_TIMEOUT: Duration = Duration::from_secs(6);
/// How many captured failures may wait to be sent before the supervisor blocks.
const BACKLOG: usize = 16;
const SHOWN_FRAMES: usize = 12;

#[derive(clap::Args)]
#[command(
    after_help = "It exits with the program's status, or dies of the same signal. The status is 124 after --timeout, and \
                        126 or 127 if the program cannot be started.\n\nExamples:\n  \
                        inquest run --version 1.1 -- ./ledger report\n  inquest run --timeout 30s -- python3 job.py"
)]
pub(crate) struct Args {
    /// The program and its arguments. The program does not run in a sandbox
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    /// The name to report under [default: the program's file name]
    #[arg(long, value_name = "NAME")]
    program: Option<String>,
    /// The program's version, which selects the registered build
    #[arg(long, value_name = "V")]
    version: Option<String>,
    /// After this time, report a hang with the stacks of all threads. The program then gets SIGTERM, and SIGKILL two
    /// seconds later
    #[arg(long, value_name = "TIME", value_parser = timeout)]
    timeout: Option<Duration>,
    /// Any id of the user or the machine, for counting how many are affected. The server stores only its hash
    #[arg(long, env = "INQUEST_USER", value_name = "ID")]
    user: Option<String>,
    /// Do not attach with ptrace. Debuggers and scripts that call sudo need this. A native crash then has no stack
    #[arg(long)]
    no_trace: bool,
    /// Do not relay the program's standard error. An interactive shell needs this. Traces that the program prints are
    /// then not reported
    #[arg(long)]
    no_relay: bool,
    /// The directory for reports that cannot be sent. `inquest report` sends them later [default:
    /// ~/.local/state/inquest/unsent]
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
    symbolizer: Symbolizer<'static>,
    /// The reporter, or the reason why no server is available.
    reporter: Result<Reporter>,
    unsent: Option<PathBuf>,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let name = args.command[0].to_string_lossy().into_owned();
    let program = match &args.program {
        Some(program) => inquest_proto::names::checked_id("--program", program.trim())
            .map_err(|error| UsageError(error.to_string()))?,
        None => dumps::program_name(&name),
    };
    let config = supervisor::Config {
        command: args.command,
        timeout: args.timeout,
        uses_ptrace: !args.no_trace,
        relays_stderr: !args.no_relay,
        redirects_stdout: out.is_json(),
        full_dump_bytes: args.sharing.allow_dump.then_some(FULL_DUMP_BYTES),
    };
    let (version, user) = (args.version.unwrap_or_default(), args.user.unwrap_or_default());
    let reporter = |client| args.sharing.reporter(client).with_retry_timeout(RETRY_TIMEOUT);
    let mut reporting = Reporting {
        out,
        template: Report { program, version, user, ..Report::default() },
        symbolizer: args.symbols.open()?,
        reporter: args.server.connect().map(reporter),
        unsent: args.unsent,
    };

    let (sender, mut failures) = tokio::sync::mpsc::channel(BACKLOG);
    let supervisor = thread::spawn(move || {
        supervisor::supervise(&config, &mut |failure| drop(sender.blocking_send(failure)))
    });
    while let Some(failure) = failures.recv().await {
        // An error while reporting must not change the exit status.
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
        let PreparedFailure { report, trace, missing_symbols, process_name, full_dump } =
            supervised::prepare(failure, &self.template, &mut self.symbolizer)?;
        if !self.out.is_json() {
            note(describe(&process_name, &trace));
        }

        let reporter = self.reporter.as_ref().map_err(|error| DeliveryError::NoServer(explain(error)));
        let Delivery { sent, stored, removed } =
            deliver(reporter, report, &trace, full_dump, self.unsent.as_deref()).await;
        for old in removed {
            note(format_args!("inquest: removed {}, the oldest of too many unsent reports", old.display()));
        }
        let sent = sent.map_err(|cause| explain(&cause.into()));
        let stored = stored
            .with_context(|| format!("not sent ({})", sent.as_ref().err().map_or("", String::as_str)))?;
        match (&sent, &stored) {
            (Ok(sent), _) if !self.out.is_json() => note(format_args!("inquest: {}", describe_sent(sent))),
            (Err(cause), Some(path)) => note(format_args!(
                "inquest: not sent: {cause}\n  The report is kept. Send it with: inquest report {}",
                quote(path)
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
            "frames": frames_json(&trace.frames),
            "threads": trace.threads.len() + 1,
            "missingSymbols": missing_json(&missing_symbols),
            "sent": sent.ok(),
            "kept": stored.map(|path| path.to_string_lossy().into_owned()),
        });
        self.out.show(&value, String::new)
    }
}

/// Describes a failure with its stack. For a hang, it adds the stacks of the threads that are being waited for.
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

/// Parses a timeout. A bare number means seconds.
fn timeout(text: &str) -> Result<Duration, String> {
    let seconds = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let time = seconds.or_else(|| humantime::parse_duration(text).ok());
    time.filter(|time| !time.is_zero()).ok_or_else(|| "give a time above zero, such as 30s".into())
}
