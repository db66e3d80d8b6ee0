//! Serves `POST /api/PROJECT/report`, whose body is a stack trace in plain text. It is for clients without gRPC.

use axum::{Json, extract::Query};
use inquest_ingest_engine::limits;
use inquest_proto::v1::{Receipt, Report, ReportKind, refusal::Reason, report::Content};
use serde::Deserialize;

use super::request::HttpRequest;
use crate::{check::Submission, drops::Protocol, refusal::Refusal};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Parameters {
    program: String,
    version: String,
    build_id: String,
    kind: Option<String>,
    user: String,
    environment: String,
    request_id: String,
    #[serde(rename = "sentry_key")]
    _key: String,
}

pub(super) async fn submit(mut request: HttpRequest) -> Result<Json<Receipt>, Refusal> {
    accept(&mut request)
        .await
        .map(Json)
        .inspect_err(|refusal| request.intake.drops.refused(Protocol::Http, refusal))
}

async fn accept(request: &mut HttpRequest) -> Result<Receipt, Refusal> {
    let (sender, mut ticket) = request.admit().await?;
    let Query(Parameters { program, version, build_id, kind, user, environment, request_id, .. }) =
        Query::try_from_uri(&request.uri)
            .map_err(|rejection| Refusal::new(Reason::Malformed, rejection.body_text()))?;
    let kind = kind.map_or(Ok(ReportKind::Unspecified), |name| kind_named(&name))?.into();
    let text = request.body(limits::TEXT_BYTES, &mut ticket).await?;
    let (bytes, content) = (text.len(), Some(Content::Text(text.into())));
    let attributes =
        (!environment.is_empty()).then(|| ("environment".to_owned(), environment)).into_iter().collect();
    let report = Report { program, version, build_id, kind, user, content, attributes, ..Report::default() };
    let checked = request
        .intake
        .check(sender, Submission { report, request_id, ..Submission::default() }, bytes)
        .await?;
    let stored = request.intake.queue(checked).await?;
    request.intake.drops.skipped(Protocol::Http, &stored.skipped);
    Ok(stored.receipt)
}

fn kind_named(name: &str) -> Result<ReportKind, Refusal> {
    use inquest_stacktrace::ReportKind as Kind;
    let unknown =
        || Refusal::malformed("kind", format!("must be one of {}", Kind::ALL.map(Kind::name).join(", ")));
    Kind::from_name(name).map(Into::into).ok_or_else(unknown)
}
