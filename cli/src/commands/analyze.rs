//! `inquest analyze`: buckets reports with the server's engine, in memory.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    slice,
};

use anyhow::{Context, Result, ensure};
use inquest_bucket_engine::{Buckets, MAX_RULES_BYTES, Rules, VariantId};
use inquest_native::Analysis as Named;
use inquest_proto::v1;
use inquest_stacktrace::Trace;
use serde_json::json;

use crate::{
    dumps::{self, SymbolArgs},
    input,
    output::{self, Output, Table},
    report_files::{self, Entry},
};

/// How many of a bucket's reports the table names.
const NAMED_REPORTS: usize = 3;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Files with stack traces, minidumps, core files, or .jsonl files with one {"id", "text"} a line; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The program that crashed. With it, buckets get the ids that a server would give them
    #[arg(long, value_name = "NAME")]
    program: Option<String>,
    /// Try out a project's own rules, from this TOML file, on top of the built-in ones
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    #[command(flatten)]
    symbols: SymbolArgs,
}

struct Bucket {
    id: String,
    signature: String,
    explanation: String,
    count: usize,
    first_reports: Vec<String>,
}

struct Analysis<'r> {
    out: Output,
    program: String,
    rules: &'r Rules,
    assigned: Buckets<'r>,
    /// In the order in which they began.
    buckets: Vec<Bucket>,
    positions: HashMap<VariantId, usize>,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let program = args.program.unwrap_or_default();
    let own_rules = args.rules.as_deref().map(read_rules).transpose()?;
    let rules = own_rules.as_ref().unwrap_or(Rules::built_in());
    let assigned = Buckets::new(rules, &program);
    let mut analysis =
        Analysis { out, program, rules, assigned, buckets: Vec::new(), positions: HashMap::new() };
    let mut symbolizer = args.symbols.open()?;
    for path in &args.files {
        if let Some(dump) = dumps::read(path) {
            let id = path.display().to_string();
            match dump.and_then(|dump| symbolizer.unwind(&id, &dump)) {
                Ok(named) => analysis.add(&id, &named)?,
                Err(error) => analysis.refuse(&id, &output::explain(&error))?,
            }
            continue;
        }
        for Entry { id, text } in report_files::read(slice::from_ref(path)) {
            let is_whole_file = id == path.display().to_string();
            match text.and_then(|text| traces(&text, is_whole_file).map_err(|error| error.to_string())) {
                Ok(traces) => analysis.add_all(&id, traces.into_iter().map(|it| symbolizer.name(it)))?,
                Err(cause) => analysis.refuse(&id, &cause)?,
            }
        }
    }
    ensure!(!analysis.buckets.is_empty(), "no report could be read");
    if !out.is_json() {
        out.show(&(), || analysis.table())?;
    }
    // A refused report is a result, but a name that leads nowhere is the caller's mistake.
    let missing = args.files.iter().filter(|path| path.as_os_str() != "-" && !path.exists()).count();
    ensure!(missing == 0, "{missing} of the files could not be found");
    Ok(())
}

fn read_rules(path: &Path) -> Result<Rules> {
    Rules::extended(&input::read_text(path, MAX_RULES_BYTES)?).with_context(|| input::describe(path))
}

/// A file, such as a log, may hold several reports. A line of a `.jsonl` file is one.
fn traces(text: &str, is_whole_file: bool) -> Result<Vec<Trace>, inquest_stacktrace::ParseError> {
    if is_whole_file {
        inquest_stacktrace::parse_all(text)
    } else {
        Ok(vec![inquest_stacktrace::parse(text)?])
    }
}

impl Analysis<'_> {
    /// The second trace of a file is `NAME#2`.
    fn add_all(&mut self, id: &str, traces: impl Iterator<Item = Named>) -> Result<()> {
        traces.zip(1..).try_for_each(|(trace, number)| match number {
            1 => self.add(id, &trace),
            _ => self.add(&format!("{id}#{number}"), &trace),
        })
    }

    fn add(&mut self, id: &str, Named { trace, missing, .. }: &Named) -> Result<()> {
        // A server classifies what is left once secrets are gone. The frames are shown as they were given.
        let mut scrubbed = trace.clone();
        inquest_ingest_engine::scrub::trace(&mut scrubbed);
        let classification = self.rules.classify(&scrubbed);
        let (bucket_id, near) = self.assigned.add(&classification);
        let position = *self.positions.entry(bucket_id).or_insert(self.buckets.len());
        if position == self.buckets.len() {
            self.buckets.push(Bucket {
                id: bucket_id.to_string(),
                signature: classification.signature.clone(),
                explanation: classification.explanation.clone(),
                count: 0,
                first_reports: Vec::new(),
            });
        }
        let bucket = &mut self.buckets[position];
        bucket.count += 1;
        if bucket.count <= NAMED_REPORTS {
            bucket.first_reports.push(id.to_owned());
        }
        if !self.out.is_json() {
            return Ok(());
        }
        let label = v1::Label::of(&v1::Report::default(), &trace.into());
        let report = json!({
            "id": id,
            "bucket": bucket.id,
            "signature": bucket.signature,
            "explanation": bucket.explanation,
            "category": classification.category.name(),
            "variant": classification.variant(&self.program).to_string(),
            "joined": near.map(|near| {
                json!({"variant": near.variant.to_string(), "likeness": near.likeness, "reason": near.reason})
            }),
            "format": trace.format.name(),
            "reportKind": trace.report_kind.name(),
            "kind": trace.kind,
            "label": {"module": label.module, "offset": label.offset},
            "blamedFrame": classification.blamed_frame,
            "blamedThread": classification.blamed_thread.map(|position| &trace.threads[position].state.id),
            "missingSymbols": dumps::missing_json(missing),
            "frames": dumps::frames_json(&trace.frames),
        });
        self.out.show(&report, String::new)
    }

    fn refuse(&self, id: &str, cause: &str) -> Result<()> {
        if self.out.is_json() {
            return self.out.show(&json!({"id": id, "error": cause}), String::new);
        }
        output::note(format_args!("{}: {cause}", output::plain(id)));
        Ok(())
    }

    fn table(&self) -> Table {
        let mut buckets: Vec<&Bucket> = self.buckets.iter().collect();
        buckets.sort_by_key(|bucket| std::cmp::Reverse(bucket.count));
        let mut table = Table::new(["bucket", "count", "reports", "signature"]);
        for bucket in buckets {
            let reports =
                bucket.first_reports.join(", ") + if bucket.count > NAMED_REPORTS { ", …" } else { "" };
            table.row([&bucket.id, &bucket.count, &reports, &bucket.signature]);
        }
        table
    }
}
