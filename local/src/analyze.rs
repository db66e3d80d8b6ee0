//! Groups reports into buckets in memory, with the same engine as a server.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use inquest_bucket_engine::{
    BucketId, Buckets, Classification, MAX_RULES_BYTES, NearDuplicate, OwnPackages, Rules,
};
use inquest_client::explain;
use inquest_commitsearch_engine::Repository;
use inquest_native::{Analysis, Missing};
use inquest_stacktrace::Trace;

use crate::{
    failures::{self, Body, Failure},
    files,
    symbolizer::Symbolizer,
};

/// How many report ids each bucket records.
const MAX_FIRST_REPORTS: usize = 3;

pub struct Bucket {
    pub id: String,
    pub signature: String,
    pub explanation: String,
    pub count: usize,
    /// The ids of the bucket's first few reports.
    pub first_reports: Vec<String>,
}

/// The bucket to which one report was assigned, and why.
pub struct Assignment<'a> {
    pub bucket: &'a Bucket,
    pub classification: &'a Classification,
    /// The similar variant through which the report joined an existing bucket.
    pub near: Option<NearDuplicate>,
    pub trace: &'a Trace,
    pub missing_symbols: &'a [Missing],
}

/// How reports are classified.
pub struct Grouping<'a> {
    /// The program's name, which enters the buckets' ids.
    pub program: &'a str,
    pub rules: &'a Rules,
    pub packages: OwnPackages,
}

/// Assigns every failure in the files to a bucket, and returns the buckets in the order of their first reports.
/// `on_report` receives each report's id, with its assignment or the reason why it could not be read.
pub fn analyze(
    paths: &[PathBuf],
    Grouping { program, rules, packages }: &Grouping,
    symbolizer: &mut Symbolizer,
    mut on_report: impl FnMut(&str, Result<Assignment, String>) -> Result<()>,
) -> Result<Vec<Bucket>> {
    let (mut assigner, mut buckets) = (Buckets::new(rules, program), Vec::new());
    let mut positions = HashMap::<BucketId, usize>::new();
    for Failure { id, body, .. } in paths.iter().flat_map(|path| failures::read(path)) {
        let analysis = match body {
            Body::Dump(dump) => symbolizer.unwind(&id, &dump).map_err(|error| explain(&error)),
            Body::Trace(trace, _) => Ok(symbolizer.symbolize(*trace)),
            Body::Unreadable(cause, _) => Err(cause),
        };
        let Analysis { trace, missing, .. } = match analysis {
            Ok(analysis) => analysis,
            Err(cause) => {
                on_report(&id, Err(cause))?;
                continue;
            }
        };
        // The blamed frame may belong to a wrapping exception, whose frames this step appends.
        let trace = &*rules.complete(&trace, packages);
        // A server classifies a trace after it has removed secrets. The caller still gets the original frames.
        let mut scrubbed = trace.clone();
        inquest_ingest_engine::scrub::trace(&mut scrubbed);
        let classification = &rules.classify_in(&scrubbed, packages);
        let (bucket_id, near) = assigner.add(classification);
        let position = *positions.entry(bucket_id).or_insert(buckets.len());
        if position == buckets.len() {
            buckets.push(Bucket {
                id: bucket_id.to_string(),
                signature: classification.signature.clone(),
                explanation: classification.explanation.clone(),
                count: 0,
                first_reports: Vec::new(),
            });
        }
        let bucket = &mut buckets[position];
        bucket.count += 1;
        if bucket.count <= MAX_FIRST_REPORTS {
            bucket.first_reports.push(id.clone());
        }
        on_report(&id, Ok(Assignment { bucket, classification, near, trace, missing_symbols: &missing }))?;
    }
    Ok(buckets)
}

/// Reads a project's rules, and adds them to the built-in rules.
pub fn read_rules(path: &Path) -> Result<Rules> {
    Rules::extended(&files::read_text(path, MAX_RULES_BYTES)?).with_context(|| files::describe(path))
}

/// Finds the packages that the repository's HEAD defines, so that its own frames can be told from library frames.
pub fn own_packages(path: &Path) -> Result<OwnPackages> {
    let repository = Repository::open(path)?;
    Ok(OwnPackages(repository.own_packages(repository.resolve("HEAD")?)))
}
