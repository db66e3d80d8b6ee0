//! `inquest explore`: generates tests for an instrumented binary, without a server.

use std::{
    ffi::OsString,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use inquest_client::UsageError;
use inquest_local::{
    explore::{Found, Search},
    generated_reports::Destination,
};
use inquest_proto::names::checked_id;
use inquest_runtimes::quote;
use inquest_server::SandboxAccess;
use inquest_symex_engine::{Crash, Limits, Options, Summary};
use serde_json::{Map, Value, json};

use crate::{
    args::{EngineArgs, InputArgs, ReadOnlyArgs, ServerArgs, ShapeArgs, values},
    interrupt::until_interrupted,
    output::{Output, PROGRESS, Table, note, plain},
};

#[derive(clap::Args)]
#[command(after_help = "The exit status is 0 even if crashes were found.

Examples:
  CC=inquest-cc make && inquest explore ./ledger --budget 5m --jobs 4
  inquest explore ./ledger --args 0 --input crash-da39a3ee --input corpus/
  inquest explore ./prog --fixed-arg -c --fixed-arg A --args 0 --file-bytes 256")]
pub(crate) struct Args {
    #[command(flatten)]
    search: SearchArgs,
    #[command(flatten)]
    reporting: ReportingArgs,
}

#[derive(clap::Args)]
struct SearchArgs {
    /// An executable that inquest-cc has built
    binary: PathBuf,
    #[command(flatten)]
    shape: ShapeArgs,
    /// How long to search. Ctrl-C stops earlier, and the tests found so far survive even a kill
    #[arg(long, default_value = "60s", value_name = "TIME", value_parser = values::long_duration)]
    budget: Duration,
    /// The number of cores to use
    #[arg(long, default_value_t = 1, value_name = "N")]
    jobs: usize,
    /// The directory for the tests. The search resumes from the tests that are already there
    #[arg(long, default_value = "inquest-out", value_name = "DIR")]
    out: PathBuf,
    /// An argument that every run gets before the generated arguments. May be repeated
    #[arg(long = "fixed-arg", value_name = "ARG", allow_hyphen_values = true)]
    fixed_args: Vec<OsString>,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    read_only: ReadOnlyArgs,
    #[command(flatten)]
    engine: EngineArgs,
    /// The seed for random choices. With one job, giving a seed makes the search repeatable [default: 1]
    #[arg(long, visible_alias = "seed", value_name = "N")]
    random_seed: Option<u64>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Reporting")]
struct ReportingArgs {
    /// When the search ends, send each new crash to the server as a generated report of this program
    #[arg(long, value_name = "PROGRAM")]
    report_as: Option<String>,
    /// The version to put in those reports
    #[arg(long, value_name = "V", requires = "report_as")]
    version: Option<String>,
    #[command(flatten)]
    server: ServerArgs,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let ((search, options), destination) = (args.search.into_parts()?, args.reporting.connect()?);
    let found = until_interrupted(move |cancel| search.run(options, cancel, PROGRESS)).await??;
    found.summary.notes.iter().for_each(note);
    let shown = out.show(&as_json(&found), || describe(&found));
    if let Some(destination) = destination {
        let sent = destination.send(&found.crashes).await?;
        note(format!("New crashes reported for {}: {sent}.", destination.program.id()));
    }
    shown
}

impl SearchArgs {
    fn into_parts(self) -> Result<(Search, Options)> {
        let mut options = Options {
            limits: Limits {
                args: self.shape.args as usize,
                arg_bytes: self.shape.arg_bytes as usize,
                stdin_bytes: self.shape.stdin_bytes as usize,
                file_bytes: self.shape.file_bytes as usize,
                are_open: false,
            },
            fixed_args: self.fixed_args.iter().cloned().map(OsString::into_vec).collect(),
            jobs: self.jobs,
            run_timeout: self.engine.timeout,
            readable: SandboxAccess::from(self.read_only).readable_directories()?,
            env: Default::default(),
            random_seed: self.random_seed.unwrap_or(Options::default().random_seed),
            is_repeatable: self.random_seed.is_some() && self.jobs == 1,
            wants_neighbours: true,
            ..Options::default()
        };
        let switched = self.engine.disable.iter().try_for_each(|name| options.techniques.disable(name));
        switched.and_then(|()| options.check()).map_err(|error| UsageError(error.to_string()))?;
        options.add_given(self.inputs.read()?.into_iter().map(|stored| stored.input));
        Ok((Search { binary: self.binary, out: self.out, budget: self.budget }, options))
    }
}

impl ReportingArgs {
    /// Returns `None` unless the user wants crashes to be reported.
    fn connect(self) -> Result<Option<Destination>> {
        let Some(program) = self.report_as else { return Ok(None) };
        let version = self.version.map(|version| checked_id("a version", version.trim())).transpose();
        let version = version.map_err(|error| UsageError(error.to_string()))?.unwrap_or_default();
        let client = self.server.connect()?;
        Ok(Some(Destination { program: client.program(program.trim())?, client, version }))
    }
}

fn as_json(found: &Found) -> Value {
    let summary = &found.summary;
    let crashes = found.crashes.iter().map(|(path, crash)| {
            json!({"path": path.to_string_lossy(), "kind": crash.trace.kind, "frames": crash.trace.frames})
        });
    json!({
        "out": found.out.to_string_lossy(),
        "tests": found.tests,
        "crashes": crashes.collect::<Vec<_>>(),
        "mended": found.fixed.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
        "lcov": found.lcov.to_string_lossy(),
        "coveredLines": summary.covered_lines,
        "totalLines": summary.total_lines,
        "runs": summary.runs,
        "tracedRuns": summary.traced_runs,
        "timeouts": summary.timeouts,
        "queries": summary.queries,
        "solved": summary.solved.iter().map(|&(solver, count)| (solver.into(), count.into())).collect::<Map<_, _>>(),
        "seconds": summary.elapsed.as_secs_f64(),
        "interrupted": summary.cancelled,
        "notes": summary.notes,
    })
}

fn describe(found: &Found) -> String {
    let Summary { covered_lines, total_lines, runs, elapsed, .. } = &found.summary;
    let shown = |path: &Path| plain(&path.to_string_lossy()).into_owned();
    let mut text = format!(
        "Lines    {covered_lines} of {total_lines} ({:.1}%), listed in {}\n\
             Runs     {runs} in {:.1} s\nTests    {} in {}\nCrashes  {}\n",
        100.0 * *covered_lines as f64 / (*total_lines).max(1) as f64,
        shown(&found.lcov),
        elapsed.as_secs_f64(),
        found.tests,
        shown(&found.out.join("tests")),
        found.crashes.len(),
    );
    for path in &found.fixed {
        text += &format!("Fixed    {} no longer crashes\n", shown(path));
    }
    if let Some((first, _)) = found.crashes.first() {
        let mut table = Table::new(["test", "crash", "in"]);
        for (path, Crash { trace, .. }) in &found.crashes {
            let location = trace.frames.first().map(ToString::to_string).unwrap_or_default();
            table.row([&path.display(), &trace.kind, &location]);
        }
        let command = format!("inquest replay {} --binary {}", quote(first), quote(&found.binary));
        text += &format!("\n{table}\nTo see one: {}\n", plain(&command));
    }
    text
}
