//! `POST /api/PROJECT/report`: a trace as the plain body, for senders that have a DSN and no gRPC.

use axum::{
    Json, Router,
    body::{Body, to_bytes},
    extract::{Path, Query, State, rejection::QueryRejection},
    http::{HeaderMap, HeaderValue, StatusCode, header::RETRY_AFTER},
    response::{IntoResponse, Response},
    routing::post,
};
use inquest_platform::bearer;
use inquest_proto::v1::{Receipt, Report, report::Content};
use inquest_stacktrace::MAX_TEXT_BYTES;
use serde::Deserialize;
use tonic::{Code, Status};

use crate::{intake::Intake, projects::Projects};

pub(crate) fn routes(intake: Intake) -> Router {
    Router::new().route("/api/{project}/report", post(submit)).with_state(intake)
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Parameters {
    program: String,
    version: String,
    build_id: String,
    request_id: String,
}

async fn submit(
    State(intake): State<Intake>,
    Path(project): Path<String>,
    parameters: Result<Query<Parameters>, QueryRejection>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Receipt>, Refusal> {
    let secret = bearer(&headers).ok_or_else(|| {
        Status::unauthenticated("send the DSN's key in the header `Authorization: Bearer KEY`")
    })?;
    let caller = intake.platform.access().authenticate(secret).await?;
    let project = Projects(intake.platform.clone()).by_number_or_id(&project).await?;
    let Query(Parameters { program, version, build_id, request_id }) =
        parameters.map_err(|rejection| Status::invalid_argument(rejection.body_text()))?;
    let text = to_bytes(body, MAX_TEXT_BYTES)
        .await
        .map_err(|_| Status::out_of_range("the body is cut short, or larger than the limit of 16 MiB"))?;
    let report =
        Report { program, version, build_id, content: Some(Content::Text(text.into())), ..Report::default() };
    Ok(Json(intake.accept(&caller, &project, report, &request_id).await?))
}

struct Refusal(Status);

impl From<Status> for Refusal {
    fn from(status: Status) -> Self {
        Self(status)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = match self.0.code() {
            Code::InvalidArgument => StatusCode::BAD_REQUEST,
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::OutOfRange => StatusCode::PAYLOAD_TOO_LARGE,
            Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let mut response = (status, Json(serde_json::json!({ "error": self.0.message() }))).into_response();
        if matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
            response
                .headers_mut()
                .insert(RETRY_AFTER, HeaderValue::from(inquest_platform::RETRY_AFTER.as_secs()));
        }
        response
    }
}
