//! `inquest analyze`: groups reports into buckets without a server.

use std::{cmp::Reverse, path::PathBuf};

use anyhow::{Result, ensure};
use inquest_bucket_engine::Rules;
use inquest_local::analyze::{self, Assignment, Bucket, Grouping};
use inquest_proto::v1;
use serde_json::{Value, json};

use crate::{
    args::SymbolArgs,
    output::{self, Output, Table},
    present::failures::{frames_json, missing_json},
};

#[derive(clap::Args)]
#[command(
    after_help = "A report that cannot be read is skipped with a message. The exit status is 1 if a file is missing, \
                        or if no report could be read."
)]
pub(crate) struct Args {
    /// Files with stack traces, Sentry events, minidumps or core files. A `.jsonl` file has one `{"id", "text"}` object
    /// per line. `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The name of the program that crashed. With it, buckets get the same ids as on a server
    #[arg(long, value_name = "NAME")]
    program: Option<String>,
    /// A TOML file with a project's own grouping rules, to use in addition to the built-in rules
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// The program's git repository. It is used to tell the program's own frames from library frames, as a registered
    /// build is on a server
    #[arg(long, value_name = "DIR")]
    repo: Option<PathBuf>,
    #[command(flatten)]
    symbols: SymbolArgs,
}

pub(crate) fn run(args: Args, out: Output) -> Result<()> {
    let program = &args.program.unwrap_or_default();
    let own_rules = args.rules.as_deref().map(analyze::read_rules).transpose()?;
    let packages = args.repo.as_deref().map(analyze::own_packages).transpose()?.unwrap_or_default();
    let grouping = Grouping { program, rules: own_rules.as_ref().unwrap_or(Rules::built_in()), packages };
    let buckets = analyze::analyze(&args.files, &grouping, &mut args.symbols.open()?, |id, assignment| {
        match assignment {
            Ok(assignment) if out.is_json() => out.show(&as_json(id, program, assignment), String::new)?,
            Err(cause) if out.is_json() => out.show(&json!({"id": id, "error": cause}), String::new)?,
            Ok(_) => {}
            Err(cause) => output::note(format_args!("{}: {cause}", output::plain(id))),
        }
        Ok(())
    })?;
    ensure!(!buckets.is_empty(), "no report could be read");
    if !out.is_json() {
        output::ignore_closed_stdout(out.show(&(), || table(buckets)))?;
    }
    // An unreadable report is an ordinary result, but a missing file is the caller's mistake.
    let missing = args.files.iter().filter(|path| path.as_os_str() != "-" && !path.exists()).count();
    ensure!(missing == 0, "{missing} of the files could not be found");
    Ok(())
}

fn as_json(id: &str, program: &str, assignment: Assignment) -> Value {
    let Assignment { bucket, classification, near, trace, missing_symbols } = assignment;
    let crash_key = v1::Label::of(&v1::Report::default(), &trace.into());
    json!({
        "id": id,
        "bucket": bucket.id,
        "signature": bucket.signature,
        "explanation": bucket.explanation,
        "category": classification.category.name(),
        "variant": classification.variant(program).to_string(),
        "joined": near.map(|near| {
            json!({"variant": near.variant.to_string(), "likeness": near.likeness, "reason": near.reason})
        }),
        "format": trace.format.name(),
        "reportKind": trace.report_kind.name(),
        "kind": trace.kind,
        "label": {"module": crash_key.module, "offset": crash_key.offset},
        "blamedFrame": classification.blamed_frame,
        "blamedThread": classification.blamed_thread.map(|position| &trace.threads[position].state.id),
        "missingSymbols": missing_json(missing_symbols),
        "frames": frames_json(&trace.frames),
    })
}

fn table(mut buckets: Vec<Bucket>) -> Table {
    buckets.sort_by_key(|bucket| Reverse(bucket.count));
    let mut table = Table::new(["bucket", "count", "reports", "signature"]);
    for bucket in buckets {
        let more = if bucket.count > bucket.first_reports.len() { ", …" } else { "" };
        table.row([&bucket.id, &bucket.count, &(bucket.first_reports.join(", ") + more), &bucket.signature]);
    }
    table
}
