//! The HTTP route for Alertmanager's webhook. It only calls the service through gRPC, so any process can serve it.

use std::collections::{BTreeMap, HashSet};

use axum::body::{Body, to_bytes};
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use inquest_platform::{Platform, bearer, ids, metrics};
use inquest_proto::Timestamp;
use inquest_proto::internal::v1::{
    ReceiveAlertsRequest, alert_intake_service_client::AlertIntakeServiceClient,
};
use inquest_proto::names::{ProgramName, ProjectName};
use inquest_proto::v1::token::Scope;
use inquest_proto::v1::{
    Alert, ListProgramsRequest, commit_search_service_client::CommitSearchServiceClient,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tonic::{Code, Status};

use super::ALERTS;
use super::tags::PROGRAM_TAGS;

const MAX_BODY_BYTES: usize = 4 << 20;
const MAX_ALERTS: usize = 1000;
/// The size limit for one alert's tags and annotations together.
const MAX_ALERT_BYTES: usize = 64 << 10;

/// The query parameters that override the names of the tags for the program and the ring.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TagNames {
    program_label: Option<String>,
    ring_label: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Notification {
    alerts: Vec<Firing>,
    /// The number of alerts that Alertmanager omitted because of its receiver's `max_alerts`.
    #[serde(default)]
    truncated_alerts: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Firing {
    #[serde(default)]
    status: String,
    labels: BTreeMap<String, String>,
    annotations: Option<BTreeMap<String, String>>,
    starts_at: Timestamp,
}

type Answer = (StatusCode, Json<Value>);

pub fn routes(platform: Platform) -> Router {
    Router::new().route("/api/{project}/alertmanager", post(notify)).with_state(platform)
}

async fn notify(
    State(platform): State<Platform>,
    Path(project): Path<String>,
    Query(tag_names): Query<TagNames>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    accept(&platform, &project, &tag_names, &headers, body).await.unwrap_or_else(|status| {
        let code = match status.code() {
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::InvalidArgument => StatusCode::BAD_REQUEST,
            Code::OutOfRange => StatusCode::PAYLOAD_TOO_LARGE,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        (code, Json(json!({ "error": status.message() })))
    })
}

async fn accept(
    platform: &Platform,
    project: &str,
    tag_names: &TagNames,
    headers: &HeaderMap,
    body: Body,
) -> Result<Answer, Status> {
    let token = bearer(headers)
        .ok_or_else(|| Status::unauthenticated("send a token as `Authorization: Bearer TOKEN`"))?;
    let project = ProjectName::new(project)?;
    platform.access().authenticate(token).await?.authorize(Scope::Write, &project)?;
    let body = to_bytes(body, MAX_BODY_BYTES)
        .await
        .map_err(|_| Status::out_of_range("the body is cut off, or larger than 4 MiB"))?;
    let Notification { alerts, truncated_alerts } = serde_json::from_str(&inquest_text::decode(&body))
        .map_err(|error| {
            Status::invalid_argument(format!("the body is not an Alertmanager notification: {error}"))
        })?;
    if alerts.len() > MAX_ALERTS {
        return Err(Status::out_of_range(format!(
            "there are more than {MAX_ALERTS} alerts; add labels to the route's group_by, so that each group is smaller"
        )));
    }
    if truncated_alerts > 0 {
        tracing::warn!(
            truncated_alerts,
            project = project.id(),
            "Alertmanager omitted some alerts, so they get no suspects"
        );
        metrics::DROPS.with_label_values(&["alertmanager", "truncated"]).inc_by(truncated_alerts);
    }

    let registered = registered(platform, &project).await?;
    let names = tag_names.program_label.as_deref().map_or(PROGRAM_TAGS.to_vec(), |name| vec![name]);
    let (mut answers, mut by_program) = (Vec::new(), BTreeMap::<ProgramName, Vec<(usize, Alert)>>::new());
    for firing in alerts.into_iter().filter(|firing| firing.status != "resolved") {
        let id = names.iter().filter_map(|name| firing.labels.get(*name)).find(|id| registered.contains(*id));
        let alert = match id.map(|id| project.program(id)).transpose()? {
            Some(program) => firing.into_alert(&program).map(|alert| (program, alert)),
            None => Err(format!("none of the labels {} names a registered program", names.join(", "))),
        };
        answers.push(match alert {
            Ok((program, alert)) => {
                let answer = json!({ "name": alert.name });
                by_program.entry(program).or_default().push((answers.len(), alert));
                answer
            }
            Err(error) => json!({ "error": error }),
        });
    }
    // Reject the request if no alert is usable. Alertmanager logs a rejection, and does not retry it immediately.
    let is_refused = !answers.is_empty() && by_program.is_empty();
    for (program, alerts) in by_program {
        let (positions, alerts): (Vec<usize>, _) = alerts.into_iter().unzip();
        let request = ReceiveAlertsRequest {
            parent: program.to_string(),
            alerts,
            ring_label: tag_names.ring_label.clone(),
        };
        let received = AlertIntakeServiceClient::new(platform.connection()).receive_alerts(request).await?;
        positions
            .into_iter()
            .zip(received.into_inner().news)
            .for_each(|(at, is_new)| answers[at]["new"] = is_new.into());
    }
    Ok((
        if is_refused { StatusCode::UNPROCESSABLE_ENTITY } else { StatusCode::OK },
        Json(json!({ "alerts": answers, "truncatedAlerts": truncated_alerts })),
    ))
}

async fn registered(platform: &Platform, project: &ProjectName) -> Result<HashSet<String>, Status> {
    let mut request =
        ListProgramsRequest { parent: project.to_string(), page_size: i32::MAX, page_token: String::new() };
    let mut ids = HashSet::new();
    loop {
        let page = CommitSearchServiceClient::new(platform.connection())
            .list_programs(request.clone())
            .await?
            .into_inner();
        ids.extend(page.programs.into_iter().map(|program| program.id));
        if page.next_page_token.is_empty() {
            return Ok(ids);
        }
        request.page_token = page.next_page_token;
    }
}

impl Firing {
    /// Converts the alert to the API's message. Its name stays the same for as long as it fires.
    fn into_alert(self, program: &ProgramName) -> Result<Alert, String> {
        let Firing { labels, annotations, starts_at, .. } = self;
        let annotations = annotations.unwrap_or_default();
        if labels.iter().chain(&annotations).map(|(name, value)| name.len() + value.len()).sum::<usize>()
            > MAX_ALERT_BYTES
        {
            return Err("its labels and annotations are larger than 64 KiB".to_owned());
        }
        let id =
            ids::derived(&[&program.to_string(), &json!(labels).to_string(), &starts_at.seconds.to_string()]);
        Ok(Alert {
            name: program.child(ALERTS, &id),
            start_time: Some(starts_at),
            labels,
            annotations,
            ..Alert::default()
        })
    }
}
