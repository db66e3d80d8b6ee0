//! Sends a fleet's failures as a client would, and checks the server's counts.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use inquest_platform::Connection;
use inquest_proto::v1::bucket_service_client::BucketServiceClient;
use inquest_proto::v1::ingest_service_client::IngestServiceClient;
use inquest_proto::v1::statistics_service_client::StatisticsServiceClient;
use inquest_proto::v1::stream_reports_response::Outcome;
use inquest_proto::v1::{
    BatchSubmitLabelsRequest, ListBucketsRequest, ListProgramSummariesRequest, Report, SubmitReportRequest,
    answer::Action,
};
use tokio::time::Instant;
use tonic::Code;

use super::fleet::{self, Failure};

pub(crate) const PROJECT: &str = "projects/default";
pub(crate) const ALL_PROGRAMS: &str = "projects/default/programs/-";
const STREAMS: usize = 2;
const LABELS_PER_BATCH: usize = 500;
const BATCHES_AT_ONCE: usize = 4;
const RETRY_PAUSE: Duration = Duration::from_millis(200);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long the server may make no progress.
const STALL_TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) fn request(failure: Failure, report: fn(Failure) -> Report) -> SubmitReportRequest {
    SubmitReportRequest {
        parent: PROJECT.into(),
        report: Some(report(failure)),
        request_id: failure.request_id(),
    }
}

/// Sends the reports until each is acknowledged, and returns the number of retries.
pub(crate) async fn reports(
    connection: &Connection,
    mut failures: Vec<Failure>,
    report: fn(Failure) -> Report,
) -> Result<usize> {
    let (mut retries, mut last_progress) = (0, Instant::now());
    while !failures.is_empty() {
        let share = |stream: usize| failures.iter().copied().skip(stream).step_by(STREAMS).collect();
        let refused =
            try_join_all((0..STREAMS).map(|stream| stream_reports(connection, share(stream), report)))
                .await?
                .concat();
        if refused.len() < failures.len() {
            last_progress = Instant::now();
        }
        ensure!(last_progress.elapsed() < STALL_TIMEOUT, "the server accepts no more reports");
        (retries, failures) = (retries + refused.len(), refused);
        if !failures.is_empty() {
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
    Ok(retries)
}

/// Sends the reports on one stream, and returns the failures that must be retried.
pub(crate) async fn stream_reports(
    connection: &Connection,
    failures: Vec<Failure>,
    report: fn(Failure) -> Report,
) -> Result<Vec<Failure>> {
    let requests = stream::iter(failures.clone()).map(move |failure| request(failure, report));
    let mut answers =
        IngestServiceClient::new(connection.clone()).stream_reports(requests).await?.into_inner();
    let mut refused = Vec::new();
    for failure in failures {
        match answers.message().await?.and_then(|answer| answer.outcome).context("a report got no answer")? {
            Outcome::Receipt(_) => {}
            Outcome::Refusal(refusal) if refusal.retry_after.is_some() => refused.push(failure),
            Outcome::Refusal(refusal) => bail!("a report was refused: {}", refusal.message),
        }
    }
    Ok(refused)
}

/// Sends each failure's crash key, and its report if the server requests it. Returns the number of requested reports.
pub(crate) async fn labels(connection: &Connection, failures: &[Failure]) -> Result<usize> {
    let batches = stream::iter(failures.chunks(LABELS_PER_BATCH)).map(|batch| label_batch(connection, batch));
    let wanted: Vec<Failure> = batches.buffer_unordered(BATCHES_AT_ONCE).try_concat().await?;
    let count = wanted.len();
    reports(connection, wanted, Failure::labelled_report).await.map(|_| count)
}

pub(crate) async fn label_batch(connection: &Connection, failures: &[Failure]) -> Result<Vec<Failure>> {
    let started = Instant::now();
    let answers = loop {
        let (hits, request_id) =
            (failures.iter().map(|it| it.hit()).collect(), format!("from {}", failures[0].request_id()));
        let request = BatchSubmitLabelsRequest { parent: PROJECT.into(), hits, request_id };
        match IngestServiceClient::new(connection.clone()).batch_submit_labels(request).await {
            Err(status) if status.code() == Code::ResourceExhausted && started.elapsed() < STALL_TIMEOUT => {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            answered => break answered?.into_inner().answers,
        }
    };
    ensure!(answers.iter().all(|answer| answer.refusal.is_none()), "a crash key was refused");
    Ok(failures
        .iter()
        .zip(answers)
        .filter(|(_, answer)| answer.action() != Action::Counted)
        .map(|(it, _)| *it)
        .collect())
}

/// Waits until the server has counted this many hits.
pub(crate) async fn wait_until_counted(connection: &Connection, hits: usize) -> Result<()> {
    let (mut known, mut last_progress) = (0, Instant::now());
    loop {
        let request = ListProgramSummariesRequest { parent: PROJECT.into(), ..Default::default() };
        let programs =
            StatisticsServiceClient::new(connection.clone()).list_program_summaries(request).await?;
        let counted: u64 = programs.get_ref().programs.iter().map(|program| program.count).sum();
        if counted >= hits as u64 {
            return Ok(());
        } else if counted > known {
            (known, last_progress) = (counted, Instant::now());
        }
        ensure!(last_progress.elapsed() < STALL_TIMEOUT, "the server counted only {counted} of {hits} hits");
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Returns the number of hits of each bug, keyed by the function that its bucket blames.
pub(crate) fn expected_counts<'f>(failures: impl Iterator<Item = &'f Failure>) -> HashMap<String, u64> {
    let mut by_bug: HashMap<u64, u64> = HashMap::new();
    failures.for_each(|failure| *by_bug.entry(failure.bug).or_default() += 1);
    by_bug.into_iter().map(|(bug, count)| (fleet::function(bug), count)).collect()
}

/// Checks that each bug has exactly one bucket, with the right number of hits.
pub(crate) async fn check_counts(
    connection: &Connection,
    failures: impl Iterator<Item = &Failure>,
) -> Result<()> {
    let mut expected = expected_counts(failures);
    let mut request =
        ListBucketsRequest { parent: ALL_PROGRAMS.into(), page_size: 1000, ..Default::default() };
    loop {
        let page =
            BucketServiceClient::new(connection.clone()).list_buckets(request.clone()).await?.into_inner();
        for bucket in page.buckets {
            let count = bucket.signature.split([' ', '.']).find_map(|word| expected.remove(word));
            ensure!(
                count == Some(bucket.count),
                "{:?} has {} hits, and should have {count:?}",
                bucket.signature,
                bucket.count
            );
        }
        if page.next_page_token.is_empty() {
            ensure!(expected.is_empty(), "{} bugs have no bucket", expected.len());
            return Ok(());
        }
        request.page_token = page.next_page_token;
    }
}
