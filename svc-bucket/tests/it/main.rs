//! Tests of the service on an embedded bus. The tests play the part of the other services.

mod alerts;
mod buckets;
mod crash_keys;
mod filters;
mod investigations;
mod notifications;
mod regrouping;
mod retention;
mod rules;
mod suggestions;
mod symbols;
mod triage;

use std::time::Duration;

use inquest_bucket::Config;
use inquest_platform::testing::{self, Events, TEST_TIMEOUT};
use inquest_platform::{Connection, Running, Server, ServerConfig, ids};
use inquest_proto::internal::v1::{AcceptedReport, Work};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::bucket_service_client::BucketServiceClient;
use inquest_proto::v1::investigation_service_client::InvestigationServiceClient;
use inquest_proto::v1::statistics_service_client::StatisticsServiceClient;
use inquest_proto::v1::{
    Bucket, BucketChanged, BucketFilter, Build, BuildRegistered, GetBucketRequest, Investigation, Label,
    ListBucketChangesRequest, ListBucketsRequest, ListProgramSummariesRequest, ListSamplesRequest,
    ListVariantsRequest, ProgramSummary, Report, Sample, Trace, Variant, event::Data,
};
use tempfile::TempDir;

const DAY: Duration = Duration::from_secs(24 * 3600);
const PROGRAM: &str = "projects/shop/programs/till";
const ALL_PROGRAMS: &str = "projects/shop/programs/-";

struct Service {
    running: Running,
    events: Events,
    directory: TempDir,
}

/// A report of `till` that crashed in this function, at a line that depends on the version.
fn report(function: &str, version: &str) -> Report {
    report_of(&[function, "main"], version)
}

/// Like [`report`], with a whole stack, innermost first. Each function is in a file of its own.
fn report_of(functions: &[&str], version: &str) -> Report {
    let frames = functions
        .iter()
        .enumerate()
        .map(|(depth, function)| format!("#{depth}  {function} () at {function}.c:{}\n", 10 + version.len()));
    let text = format!("Program received signal SIGSEGV, Fault.\n{}", frames.collect::<String>());
    Report {
        program: "till".into(),
        version: version.into(),
        content: Some(inquest_proto::v1::report::Content::Text(text.into())),
        ..Report::default()
    }
}

/// A report as ingest passes it on. Its user, if it has one, is a number.
fn accepted(mut report: Report) -> AcceptedReport {
    let trace = Trace::from(&inquest_stacktrace::parse(&inquest_text::decode(report.text())).unwrap());
    report.label = Some(Label::of(&report, &trace));
    AcceptedReport {
        project: "shop".into(),
        report_id: ids::random(),
        user_hash: report.user.parse().unwrap_or(0),
        report: Some(report),
        trace: Some(trace),
        ..AcceptedReport::default()
    }
}

/// Each bucket's blamed function and hits.
fn blamed_and_hits(buckets: &[Bucket]) -> Vec<(&str, u64)> {
    buckets.iter().map(|it| (it.signature.split(' ').nth(2).unwrap(), it.selected_count)).collect()
}

impl Service {
    async fn start(config: Config) -> Service {
        Service::start_in(tempfile::tempdir().unwrap(), config).await
    }

    async fn start_in(directory: TempDir, config: Config) -> Service {
        let mut server = Server::bind(ServerConfig::embedded(directory.path())).await.unwrap();
        inquest_bucket::start(&mut server, config).unwrap();
        let running = server.serve().await.unwrap();
        Service { events: Events::of(&running.platform, "shop").await, running, directory }
    }

    /// Restarts the service. Events are then read from the beginning again.
    async fn restart(self, config: Config) -> Service {
        drop(self.events);
        self.running.shutdown().await.unwrap();
        Service::start_in(self.directory, config).await
    }

    fn buckets(&self) -> BucketServiceClient<Connection> {
        BucketServiceClient::new(self.running.platform.connection())
    }

    fn investigations(&self) -> InvestigationServiceClient<Connection> {
        InvestigationServiceClient::new(self.running.platform.connection())
    }

    async fn queue(&self, work: impl Into<Work>) {
        let program = ProgramName::parse(PROGRAM).unwrap();
        self.running.platform.submit_work(&program, "", &work.into()).await.unwrap();
    }

    async fn submit(&self, report: Report) {
        self.queue(accepted(report)).await;
    }

    /// Submits a report from each of these users.
    async fn submit_from(&self, users: impl IntoIterator<Item = u64>, report: &Report) {
        let reports = users.into_iter().map(|user| Report { user: user.to_string(), ..report.clone() });
        futures_util::future::join_all(reports.map(|report| self.submit(report))).await;
    }

    /// Submits a report that starts a bucket. Once this returns, all earlier reports are counted too.
    async fn submit_new(&mut self, report: Report) -> Bucket {
        let function = inquest_stacktrace::parse(&inquest_text::decode(report.text()))
            .unwrap()
            .frames
            .remove(0)
            .function;
        self.submit(report).await;
        loop {
            if let Data::BucketCreated(event) = self.events.next("bucket.created").await
                && let Some(bucket) = event.bucket.filter(|bucket| bucket.signature.contains(&function))
            {
                return bucket;
            }
        }
    }

    async fn bucket(&self, name: &str) -> Bucket {
        self.buckets().get_bucket(GetBucketRequest { name: name.into() }).await.unwrap().into_inner()
    }

    /// Waits until everything that was submitted is counted. Work is handled in order, so a marker report shows that.
    async fn wait_until_counted(&self) {
        let program = ids::random();
        let marker = accepted(Report { program: program.clone(), ..report("mark", "") });
        self.queue(AcceptedReport { project: "marks".into(), ..marker }).await;
        let request =
            ListBucketsRequest { parent: format!("projects/marks/programs/{program}"), ..Default::default() };
        eventually(async || {
            self.buckets().list_buckets(request.clone()).await.unwrap().into_inner().buckets.pop()
        })
        .await;
    }

    /// The buckets that match a filter, most hits first, once everything that was submitted is counted.
    async fn filtered(&self, filter: BucketFilter) -> Vec<Bucket> {
        self.wait_until_counted().await;
        let request =
            ListBucketsRequest { parent: ALL_PROGRAMS.into(), filter: Some(filter), ..Default::default() };
        self.buckets().list_buckets(request).await.unwrap().into_inner().buckets
    }

    async fn all(&self) -> Vec<Bucket> {
        self.filtered(BucketFilter::default()).await
    }

    fn statistics(&self) -> StatisticsServiceClient<Connection> {
        StatisticsServiceClient::new(self.running.platform.connection())
    }

    async fn programs(&self) -> Vec<ProgramSummary> {
        let request = ListProgramSummariesRequest { parent: "projects/shop".into(), ..Default::default() };
        self.statistics().list_program_summaries(request).await.unwrap().into_inner().programs
    }

    async fn samples(&self, bucket: &str) -> Vec<Sample> {
        let request = ListSamplesRequest { parent: bucket.into(), ..Default::default() };
        self.buckets().list_samples(request).await.unwrap().into_inner().samples
    }

    async fn variants(&self, bucket: &str) -> Vec<Variant> {
        let request = ListVariantsRequest { parent: bucket.into(), ..Default::default() };
        self.buckets().list_variants(request).await.unwrap().into_inner().variants
    }

    /// The events in a bucket's history, without the `bucket.` prefix.
    async fn history(&self, bucket: &str) -> Vec<String> {
        let request = ListBucketChangesRequest { parent: bucket.into(), ..Default::default() };
        let changes = self.buckets().list_bucket_changes(request).await.unwrap().into_inner().changes;
        changes.iter().map(|change| change.event.replace("bucket.", "")).collect()
    }

    async fn next_change(&mut self, event: &str) -> BucketChanged {
        self.events.next(event).await.bucket_changed().unwrap().clone()
    }

    async fn publish(&self, data: Data) {
        testing::publish(&self.running.platform, data).await;
    }

    async fn register(&self, version: &str, build_ids: &[&str]) {
        let build = Build {
            name: format!("{PROGRAM}/builds/{version}"),
            version: version.into(),
            build_ids: build_ids.iter().map(|id| (*id).to_owned()).collect(),
            ..Build::default()
        };
        self.publish(Data::BuildRegistered(BuildRegistered { build: Some(build) })).await;
    }

    /// The investigation in the next event of this kind.
    async fn next(&mut self, event: &str) -> Investigation {
        self.events.next(event).await.investigation().unwrap().clone()
    }
}

/// Polls until `ask` returns a value. This is for changes that no event announces.
async fn eventually<T>(mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    let asking = async {
        loop {
            match ask().await {
                Some(answer) => return answer,
                None => tokio::time::sleep(std::time::Duration::from_millis(10)).await,
            }
        }
    };
    tokio::time::timeout(TEST_TIMEOUT, asking).await.expect("the change comes")
}
