//! Runs the service on a real bus, with the test acting as the bucket service.

mod crash_keys;
mod http;
mod losses;
mod otlp;
mod overload;
mod reports;

use std::{collections::BTreeMap, time::Duration};

use inquest_ingest::Config;
use inquest_platform::{
    Connection, Role, Running, Server, ServerConfig, Store, TokenRecord, connect, testing::TEST_TIMEOUT,
};
use inquest_proto::{
    internal::v1::{AcceptedReport, Work, work::Item},
    names::ProjectName,
    v1::{
        CreateProjectRequest, CreateTokenRequest, Quota, Report, SubmitReportRequest, Token,
        ingest_service_client::IngestServiceClient, project_service_client::ProjectServiceClient,
        report::Content, token::Scope,
    },
};
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::mpsc,
};

const PARENT: &str = "projects/shop";
const AUTH: &str = "X-Sentry-Auth: Sentry sentry_version=7, sentry_key=KEY, sentry_client=test/1";
const GZIP: &str = "Content-Encoding: gzip";
const ADMINISTRATOR: &str = "the-administrator";
const TRACE: &str =
    "Traceback (most recent call last):\n  File \"cart.py\", line 4, in total\nZeroDivisionError: by zero\n";

struct Service {
    running: Running,
    /// A token that may send reports to the project `shop`, whose number is 1.
    key: String,
    /// The store that the test uses in the role of the bucket service.
    store: Store,
    work: mpsc::UnboundedReceiver<Work>,
    directory: TempDir,
}

struct HttpResponse {
    status: u16,
    headers: BTreeMap<String, String>,
    body: Vec<u8>,
}

fn shop() -> ProjectName {
    ProjectName::parse(PARENT).unwrap()
}

fn request(text: &str, request_id: &str) -> SubmitReportRequest {
    let report =
        Report { program: "cart".into(), content: Some(Content::Text(text.into())), ..Report::default() };
    SubmitReportRequest { parent: PARENT.into(), report: Some(report), request_id: request_id.into() }
}

impl Service {
    async fn start(config: Config) -> Self {
        Self::start_in(tempfile::tempdir().unwrap(), config).await
    }

    async fn start_in(directory: TempDir, config: Config) -> Self {
        Self::start_on(None, directory, config).await
    }

    async fn start_on(nats: Option<String>, directory: TempDir, config: Config) -> Self {
        let server = ServerConfig { nats: nats.map(Into::into), ..ServerConfig::embedded(directory.path()) };
        Self::launch(server, directory, config).await
    }

    async fn start_with(set_up: impl FnOnce(&mut ServerConfig), config: Config) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let mut server = ServerConfig::embedded(directory.path());
        set_up(&mut server);
        Self::launch(server, directory, config).await
    }

    async fn launch(server: ServerConfig, directory: TempDir, config: Config) -> Self {
        let mut server = Server::bind(server).await.unwrap();
        inquest_ingest::start(&mut server, &config).unwrap();
        let (platform, (sender, work)) = (server.platform().clone(), mpsc::unbounded_channel());
        let store = server.host("test", 1).unwrap().unwrap();
        platform.consume_work(&store, move |txn, work: Work| {
            let sender = sender.clone();
            txn.on_apply(move || drop(sender.send(work)));
            Ok(())
        });
        platform
            .access()
            .install(ADMINISTRATOR, &TokenRecord::global("a", Role::Administrator))
            .await
            .unwrap();
        let mut service =
            Self { running: server.serve().await.unwrap(), key: String::new(), store, work, directory };
        let project =
            CreateProjectRequest { project_id: "shop".into(), request_id: "1".into(), project: None };
        service.projects().create_project(project).await.unwrap();
        service.key = service.token("").await.secret;
        service
    }

    async fn restart(self) -> Self {
        drop(self.store);
        self.running.shutdown().await.unwrap();
        Self::start_in(self.directory, Config::default()).await
    }

    fn projects(&self) -> ProjectServiceClient<Connection> {
        ProjectServiceClient::new(connect(&self.running.grpc.to_string(), ADMINISTRATOR).unwrap())
    }

    async fn token(&self, program: &str) -> Token {
        let token = Token { scopes: vec![Scope::Ingest.into()], program: program.into(), ..Token::default() };
        let request = CreateTokenRequest { parent: PARENT.into(), token: Some(token), ..Default::default() };
        self.projects().create_token(request).await.unwrap().into_inner()
    }

    /// Creates another project, and returns a key for it.
    async fn other_project(&self, id: &str) -> String {
        let project = CreateProjectRequest { project_id: id.into(), ..Default::default() };
        let parent = self.projects().create_project(project).await.unwrap().into_inner().name;
        let token = Some(Token { scopes: vec![Scope::Ingest.into()], ..Token::default() });
        let request = CreateTokenRequest { parent, token, ..Default::default() };
        self.projects().create_token(request).await.unwrap().into_inner().secret
    }

    async fn set_quota(&self, quota: Quota) {
        let set = |project: &mut inquest_proto::v1::Project| {
            project.quota = Some(quota);
            Ok(())
        };
        self.running.platform.projects().update(&shop(), set).await.unwrap();
    }

    fn client(&self) -> IngestServiceClient<Connection> {
        IngestServiceClient::new(connect(&self.running.grpc.to_string(), &self.key).unwrap())
    }

    /// Returns everything that was queued since the last call. One more report is sent to mark the end.
    async fn queued(&mut self) -> Vec<Item> {
        let end = self.client().submit_report(request(TRACE, "")).await.unwrap().into_inner().report_id;
        let mut items = Vec::new();
        loop {
            match tokio::time::timeout(TEST_TIMEOUT, self.work.recv()).await.unwrap().unwrap().item.unwrap() {
                Item::Report(report) if report.report_id == end => return items,
                item => items.push(item),
            }
        }
    }

    async fn reports(&mut self) -> Vec<AcceptedReport> {
        let report =
            |item| if let Item::Report(report) = item { report } else { panic!("{item:?} is no report") };
        self.queued().await.into_iter().map(report).collect()
    }

    /// Starts a request such as `POST /v1/logs`, and announces a body of `length` bytes.
    async fn open(&self, line: &str, headers: &[&str], length: usize) -> TcpStream {
        let mut stream = TcpStream::connect(self.running.http).await.unwrap();
        let headers: String = headers.iter().map(|line| line.replace("KEY", &self.key) + "\r\n").collect();
        let line = line.replace("KEY", &self.key);
        let head = format!(
            "{line} HTTP/1.1\r\nHost: x\r\nConnection: close\r\nContent-Length: {length}\r\n{headers}\r\n"
        );
        stream.write_all(head.as_bytes()).await.unwrap();
        stream
    }

    /// Sends a POST request. `KEY` in the path or in a header is replaced by the token.
    async fn post(&self, path: &str, headers: &[&str], body: impl AsRef<[u8]>) -> HttpResponse {
        let mut stream = self.open(&format!("POST {path}"), headers, body.as_ref().len()).await;
        stream.write_all(body.as_ref()).await.unwrap();
        HttpResponse::read(stream).await
    }
}

impl HttpResponse {
    async fn read(mut stream: TcpStream) -> Self {
        let mut bytes = Vec::new();
        while !bytes.ends_with(b"\r\n\r\n") {
            bytes.push(stream.read_u8().await.unwrap());
        }
        let head = String::from_utf8(bytes).unwrap();
        let headers: BTreeMap<String, String> = head
            .lines()
            .filter_map(|line| line.split_once(": "))
            .map(|(name, it)| (name.into(), it.into()))
            .collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        stream.read_exact(&mut body).await.unwrap();
        Self { status: head[9..12].parse().unwrap(), headers, body }
    }

    fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let started = std::time::Instant::now();
    while !holds().await {
        assert!(started.elapsed() < TEST_TIMEOUT, "the condition never became true");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}
