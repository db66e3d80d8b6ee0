//! The service on an embedded bus, with this test in the place of the other services.

mod buckets;
mod investigations;

use inquest_bucket::Config;
use inquest_platform::testing::{self, Events, PATIENCE};
use inquest_platform::{Connection, Running, Server, ServerConfig, ids};
use inquest_proto::internal::v1::{AcceptedReport, Work};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::bucket_service_client::BucketServiceClient;
use inquest_proto::v1::investigation_service_client::InvestigationServiceClient;
use inquest_proto::v1::{
    Bucket, Build, BuildRegistered, GetBucketRequest, Investigation, Report, event::Data,
};
use tempfile::TempDir;

const PROGRAM: &str = "projects/shop/programs/till";
const ALL_PROGRAMS: &str = "projects/shop/programs/-";

struct Service {
    running: Running,
    events: Events,
    folder: TempDir,
}

/// A report of `till` that crashed in this function, at a line that depends on the version.
fn report(function: &str, version: &str) -> Report {
    let line = 10 + version.len();
    let text = format!(
        "Program received signal SIGSEGV, Fault.\n#0  {function} () at till.c:{line}\n#1  main () at till.c:3"
    );
    Report {
        program: "till".into(),
        version: version.into(),
        content: Some(inquest_proto::v1::report::Content::Text(text.into())),
        ..Report::default()
    }
}

impl Service {
    async fn start(config: Config) -> Service {
        Service::start_in(tempfile::tempdir().unwrap(), config).await
    }

    async fn start_in(folder: TempDir, config: Config) -> Service {
        let mut server = Server::bind(ServerConfig::embedded(folder.path())).await.unwrap();
        inquest_bucket::start(&mut server, config).unwrap();
        let running = server.serve().await.unwrap();
        Service { events: Events::of(&running.platform, "shop").await, running, folder }
    }

    /// Events are then read from the first again.
    async fn restart(self, config: Config) -> Service {
        drop(self.events);
        self.running.shutdown().await.unwrap();
        Service::start_in(self.folder, config).await
    }

    fn buckets(&self) -> BucketServiceClient<Connection> {
        BucketServiceClient::new(self.running.platform.connection())
    }

    fn investigations(&self) -> InvestigationServiceClient<Connection> {
        InvestigationServiceClient::new(self.running.platform.connection())
    }

    async fn submit(&self, report: Report) {
        let trace = inquest_stacktrace::parse(&inquest_stacktrace::decode(report.text())).unwrap();
        let accepted = AcceptedReport {
            project: "shop".into(),
            report_id: ids::random(),
            report: Some(report),
            trace: Some((&trace).into()),
            receive_time: Some(inquest_proto::time::now()),
            ..AcceptedReport::default()
        };
        self.running
            .platform
            .submit_work(&ProgramName::parse(PROGRAM).unwrap(), "", &Work::from(accepted))
            .await
            .unwrap();
    }

    /// Submits a report that starts a bucket. Once this returns, all earlier reports are counted too.
    async fn submit_new(&mut self, report: Report) -> Bucket {
        let function = inquest_stacktrace::parse(&inquest_stacktrace::decode(report.text()))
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

/// Asks until there is an answer, for changes that no event announces.
async fn eventually<T>(mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    let asking = async {
        loop {
            match ask().await {
                Some(answer) => return answer,
                None => tokio::time::sleep(std::time::Duration::from_millis(10)).await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, asking).await.expect("the change comes")
}
