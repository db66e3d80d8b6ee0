//! `inquest analyze`: buckets reports with the server's engine, in memory.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use inquest_bucket_engine::{Buckets, MAX_RULES_BYTES, OwnPackages, Rules, VariantId};
use inquest_commitsearch_engine::Repository;
use inquest_native::Analysis as Named;
use inquest_proto::v1;
use serde_json::json;

use crate::{
    dumps::{self, SymbolArgs},
    failures::{self, Body, Failure},
    input,
    output::{self, Output, Table},
};

/// How many of a bucket's reports the table names.
const NAMED_REPORTS: usize = 3;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Files with stack traces, Sentry events, minidumps or core files, or .jsonl files with one {"id", "text"} a line; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The program that crashed. With it, buckets get the ids that a server would give them
    #[arg(long, value_name = "NAME")]
    program: Option<String>,
    /// Try out a project's own rules, from this TOML file, on top of the built-in ones
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// The program's git repository, which tells its own code from libraries as a registered build does
    #[arg(long, value_name = "DIR")]
    repo: Option<PathBuf>,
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
    packages: OwnPackages,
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
    let packages = args.repo.as_deref().map(own_packages).transpose()?.unwrap_or_default();
    let mut analysis =
        Analysis { out, program, rules, packages, assigned, buckets: Vec::new(), positions: HashMap::new() };
    let mut symbolizer = args.symbols.open()?;
    for Failure { id, body, .. } in args.files.iter().flat_map(|path| failures::read(path)) {
        let named = match body {
            Body::Dump(dump) => symbolizer.unwind(&id, &dump).map_err(|error| output::explain(&error)),
            Body::Trace(trace, _) => Ok(symbolizer.name(*trace)),
            Body::Unread(cause, _) => Err(cause),
        };
        match named {
            Ok(named) => analysis.add(&id, &named)?,
            Err(cause) => analysis.refuse(&id, &cause)?,
        }
    }
    ensure!(!analysis.buckets.is_empty(), "no report could be read");
    if !out.is_json() {
        crate::output::read_or_not(out.show(&(), || analysis.table()))?;
    }
    // A refused report is a result, but a name that leads nowhere is the caller's mistake.
    let missing = args.files.iter().filter(|path| path.as_os_str() != "-" && !path.exists()).count();
    ensure!(missing == 0, "{missing} of the files could not be found");
    Ok(())
}

fn read_rules(path: &Path) -> Result<Rules> {
    Rules::extended(&input::read_text(path, MAX_RULES_BYTES)?).with_context(|| input::describe(path))
}

fn own_packages(path: &Path) -> Result<OwnPackages> {
    let repository = Repository::open(path)?;
    Ok(OwnPackages(repository.own_packages(repository.resolve("HEAD")?)))
}

impl Analysis<'_> {
    fn add(&mut self, id: &str, Named { trace, missing, .. }: &Named) -> Result<()> {
        // The blamed frame may be one of a wrapper's.
        let trace = &*self.rules.complete(trace, &self.packages);
        // A server classifies what is left once secrets are gone. The frames are shown as they were given.
        let mut scrubbed = trace.clone();
        inquest_ingest_engine::scrub::trace(&mut scrubbed);
        let classification = self.rules.classify_in(&scrubbed, &self.packages);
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
