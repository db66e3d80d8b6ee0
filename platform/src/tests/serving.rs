//! Tests tokens, event watches, and the forwarding of calls between processes.

use inquest_proto::{
    names::{ProgramName, id_of},
    v1::{
        self, Receipt, SubmitReportRequest, Token, WatchEventsRequest,
        event_service_client::EventServiceClient,
        ingest_service_client::IngestServiceClient,
        ingest_service_server::{IngestService, IngestServiceServer},
        token::Scope,
    },
};
use tonic::{Code, Request, Response, Status};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use super::{TestEnv, bucket_created, eventually, ledger, on_both_buses};
use crate::{Caller, Running, TokenRecord, connect, connection, testing::publish};

on_both_buses!(
    a_token_opens_its_own_project_and_scopes_only,
    a_watch_resumes_from_its_cursor,
    racing_updates_of_the_registry_all_count
);

fn token(name: &str, scope: Scope) -> TokenRecord {
    let token = Token { name: name.into(), scopes: vec![scope.into()], ..Token::default() };
    TokenRecord::of_project(token, ledger().project())
}

fn watch(project: &str) -> WatchEventsRequest {
    WatchEventsRequest {
        parent: format!("projects/{project}/programs/-"),
        from_oldest: true,
        ..Default::default()
    }
}

async fn code(running: &Running, secret: &str, project: &str) -> Code {
    let mut events = EventServiceClient::new(connect(&running.grpc.to_string(), secret).unwrap());
    events.watch_events(watch(project)).await.map_or_else(|status| status.code(), |_| Code::Ok)
}

async fn a_token_opens_its_own_project_and_scopes_only(env: TestEnv) {
    let (running, _) = env.start().await;
    let access = running.platform.access();
    access.install("reader", &token("r", Scope::Read)).await.unwrap();
    access.install("sender", &token("s", Scope::Ingest)).await.unwrap();
    assert_eq!(code(&running, "reader", "shop").await, Code::Ok);
    assert_eq!(code(&running, "reader", "other").await, Code::PermissionDenied);
    assert_eq!(code(&running, "sender", "shop").await, Code::PermissionDenied);
    assert_eq!(code(&running, "", "shop").await, Code::Unauthenticated);
    assert_eq!(code(&running, "guess", "shop").await, Code::Unauthenticated);

    access.install("rotated", &token("r", Scope::Read)).await.unwrap();
    assert_eq!(code(&running, "reader", "shop").await, Code::Unauthenticated);
    assert_eq!(code(&running, "rotated", "shop").await, Code::Ok);

    let mut health =
        HealthClient::new(connection::channel(&running.grpc.to_string(), &Default::default()).unwrap());
    assert_eq!(
        health.check(HealthCheckRequest::default()).await.unwrap().into_inner().status(),
        ServingStatus::Serving
    );
}

async fn a_watch_resumes_from_its_cursor(env: TestEnv) {
    let (running, _) = env.start().await;
    let elsewhere = ProgramName::parse("projects/shop2/programs/ledger").unwrap();
    for (program, id) in [(&elsewhere, "x"), (&ledger(), "a"), (&elsewhere, "y"), (&ledger(), "b")] {
        publish(&running.platform, bucket_created(program, id)).await;
    }
    let client = EventServiceClient::new(running.platform.connection());
    let first_from = async |cursor: &str| {
        let request = WatchEventsRequest { cursor: cursor.into(), ..watch("shop") };
        Ok::<_, Status>(client.clone().watch_events(request).await?.into_inner().message().await?.unwrap())
    };
    let first = first_from("").await.unwrap();
    assert_eq!(id_of(&first.subject), "a");
    assert_eq!(id_of(&first_from(&first.cursor).await.unwrap().subject), "b");
    assert_eq!(first_from("yesterday").await.unwrap_err().code(), Code::InvalidArgument);
    assert_eq!(first_from("1-1").await.unwrap_err().code(), Code::OutOfRange);
}

struct Echo;

#[tonic::async_trait]
impl IngestService for Echo {
    async fn submit_report(
        &self,
        request: Request<SubmitReportRequest>,
    ) -> Result<Response<Receipt>, Status> {
        let (caller, request) = Caller::of(request)?;
        caller.authorize(Scope::Ingest, ledger().project())?;
        Ok(Response::new(Receipt { report_id: request.request_id, ..Receipt::default() }))
    }

    type StreamReportsStream = crate::ResultStream<v1::StreamReportsResponse>;

    async fn stream_reports(
        &self,
        _: Request<tonic::Streaming<SubmitReportRequest>>,
    ) -> Result<Response<Self::StreamReportsStream>, Status> {
        Err(Status::unimplemented("only single reports are taken"))
    }

    async fn submit_label(&self, _: Request<v1::SubmitLabelRequest>) -> Result<Response<v1::Answer>, Status> {
        Err(Status::unimplemented("only single reports are taken"))
    }

    async fn batch_submit_labels(
        &self,
        _: Request<v1::BatchSubmitLabelsRequest>,
    ) -> Result<Response<v1::BatchSubmitLabelsResponse>, Status> {
        Err(Status::unimplemented("only single reports are taken"))
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn any_process_of_a_cluster_serves_every_call_with_the_same_tokens() {
    let env = TestEnv::on_nats();
    let front = env.bind("front").await.serve().await.unwrap();
    front.platform.access().install("sender", &token("s", Scope::Ingest)).await.unwrap();
    let call = async || {
        let mut client = IngestServiceClient::new(connect(&front.grpc.to_string(), "sender").unwrap());
        let request = SubmitReportRequest { request_id: "hello".into(), ..Default::default() };
        client
            .submit_report(request)
            .await
            .map(|receipt| receipt.into_inner().report_id)
            .map_err(|status| status.code())
    };
    assert_eq!(call().await, Err(Code::Unavailable));

    let mut back = env.bind("back").await;
    back.add_service(IngestServiceServer::new(Echo));
    let back = back.serve().await.unwrap();
    assert_eq!(call().await, Ok("hello".into()));

    back.platform.access().revoke("s").await.unwrap();
    eventually(async || code(&front, "sender", "shop").await == Code::Unauthenticated).await;
}

async fn racing_updates_of_the_registry_all_count(env: TestEnv) {
    let (running, _) = env.start().await;
    let registry = running.platform.registry();
    for _ in 0..2 {
        let updates = (0..10).map(|_| registry.update("counter", |count: &mut u32| *count += 1));
        futures_util::future::try_join_all(updates).await.unwrap();
        assert_eq!(registry.get::<u32>("counter").await.unwrap(), Some(10));
        registry.delete("counter").await.unwrap();
    }
}
