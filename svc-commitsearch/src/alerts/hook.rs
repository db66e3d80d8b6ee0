//! The route for Alertmanager's webhook.

use std::collections::{BTreeMap, HashSet};

use axum::body::{Body, to_bytes};
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use inquest_platform::{bearer, ids};
use inquest_proto::Timestamp;
use inquest_proto::names::{ProgramName, Programs, ProjectName};
use inquest_proto::time::now;
use inquest_proto::v1::token::Scope;
use inquest_proto::v1::{Alert, Build};
use serde::Deserialize;
use serde_json::{Value, json};
use tonic::{Code, Status};

use super::{ALERTS, forget_old, receive};
use crate::lineage::Lineage;
use crate::{Service, catalog};

const MAX_BODY_BYTES: usize = 4 << 20;
const MAX_ALERTS: usize = 1000;
/// Of one alert's labels and annotations together.
const MAX_ALERT_BYTES: usize = 64 << 10;
/// The first of these whose value is a registered program counts, and likewise for rings.
const PROGRAM_LABELS: [&str; 5] = ["program", "service", "app", "application", "job"];
const RING_LABELS: [&str; 4] = ["ring", "environment", "env", "stage"];
/// These say where an alert fired or how it is routed, and nothing of its cause.
const PLACE_LABELS: [&str; 9] =
    ["severity", "instance", "pod", "node", "namespace", "cluster", "team", "prometheus", "version"];

/// The URL's query, for labels with other names.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Mapping {
    program_label: Option<String>,
    ring_label: Option<String>,
}

#[derive(Deserialize)]
struct Notification {
    alerts: Vec<Firing>,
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

pub(super) fn routes(service: Service) -> Router {
    Router::new().route("/api/{project}/alertmanager", post(notify)).with_state(service)
}

/// The text to search for.
pub(super) fn symptom(alert: &Alert) -> String {
    let says_where = |name: &str| [&PROGRAM_LABELS[..], &RING_LABELS, &PLACE_LABELS].concat().contains(&name);
    let mut labels: Vec<_> =
        alert.labels.iter().filter(|(name, _)| !says_where(name) && *name != "alertname").collect();
    let mut annotations: Vec<_> =
        alert.annotations.iter().filter(|(name, _)| !name.to_lowercase().ends_with("url")).collect();
    labels.sort();
    annotations.sort_by_key(|(name, _)| (*name != "summary", *name));
    let values = annotations.into_iter().chain(labels).map(|(_, value)| value.as_str());
    [alert.title.as_str()].into_iter().chain(values).collect::<Vec<_>>().join("\n")
}

async fn notify(
    State(service): State<Service>,
    Path(project): Path<String>,
    Query(mapping): Query<Mapping>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    accept(&service, &project, &mapping, &headers, body).await.unwrap_or_else(|status| {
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
    service: &Service,
    project: &str,
    mapping: &Mapping,
    headers: &HeaderMap,
    body: Body,
) -> Result<Answer, Status> {
    let token = bearer(headers)
        .ok_or_else(|| Status::unauthenticated("send a token as `Authorization: Bearer TOKEN`"))?;
    let project = ProjectName::new(project)?;
    service.platform.access().authenticate(token).await?.may(Scope::Write, &project)?;
    let body = to_bytes(body, MAX_BODY_BYTES)
        .await
        .map_err(|_| Status::out_of_range("the body is cut off, or larger than 4 MiB"))?;
    let Notification { alerts } = serde_json::from_slice(
        body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body),
    )
    .map_err(|error| {
        Status::invalid_argument(format!("the body is no notification of Alertmanager's: {error}"))
    })?;
    if alerts.len() > MAX_ALERTS {
        return Err(Status::out_of_range(format!(
            "there are more than {MAX_ALERTS} alerts; set max_alerts in the receiver"
        )));
    }

    let registered: HashSet<String> = catalog::programs(&service.store, &Programs::All(project.clone()))?
        .into_iter()
        .map(|it| it.id)
        .collect();
    let (mut builds, mut mapped) = (BTreeMap::<String, Vec<Build>>::new(), Vec::new());
    for firing in alerts.into_iter().filter(|firing| firing.status != "resolved") {
        let names = mapping.program_label.as_deref().map_or(PROGRAM_LABELS.to_vec(), |name| vec![name]);
        let Some(id) =
            names.iter().filter_map(|name| firing.labels.get(*name)).find(|id| registered.contains(*id))
        else {
            mapped.push(Err(format!("none of the labels {} names a registered program", names.join(", "))));
            continue;
        };
        let program = project.program(id)?;
        if !builds.contains_key(id) {
            builds.insert(id.clone(), catalog::builds(&service.store, &Programs::One(program.clone()))?);
        }
        let lineage = Lineage { builds: &builds[id], ring: "" };
        mapped.push(firing.into_alert(&program, lineage, mapping).map(|(id, alert)| (program, id, alert)));
    }

    // Alertmanager logs a refusal, and does not repeat it at once.
    let is_refused = !mapped.is_empty() && mapped.iter().all(Result::is_err);
    let (mut txn, mut answers) = (service.store.begin().await, Vec::new());
    for alert in mapped {
        answers.push(match alert {
            Ok((program, id, alert)) => {
                json!({ "name": alert.name, "new": receive(&mut txn, &program, &id, &alert)? })
            }
            Err(error) => json!({ "error": error }),
        });
    }
    for program in builds.keys() {
        forget_old(&mut txn, &project.program(program)?)?;
    }
    txn.commit().await?;
    Ok((
        if is_refused { StatusCode::UNPROCESSABLE_ENTITY } else { StatusCode::OK },
        Json(json!({ "alerts": answers })),
    ))
}

impl Firing {
    /// The alert and its id, which is the same for as long as it fires.
    fn into_alert(
        self,
        program: &ProgramName,
        lineage: Lineage,
        mapping: &Mapping,
    ) -> Result<(String, Alert), String> {
        let Firing { labels, annotations, starts_at, .. } = self;
        let annotations = annotations.unwrap_or_default();
        if labels.iter().chain(&annotations).map(|(name, value)| name.len() + value.len()).sum::<usize>()
            > MAX_ALERT_BYTES
        {
            return Err("its labels and annotations are larger than 64 KiB".to_owned());
        }
        let id =
            ids::derived(&[&program.to_string(), &json!(labels).to_string(), &starts_at.seconds.to_string()]);
        // A label that can only mean a ring counts even if that ring is unknown, so that the mistake is told.
        let (certain, rings) = (labels.get(mapping.ring_label.as_deref().unwrap_or("ring")), lineage.rings());
        let mut likely =
            RING_LABELS.iter().filter(|_| mapping.ring_label.is_none()).filter_map(|name| labels.get(*name));
        let ring = certain.or_else(|| likely.find(|ring| rings.contains(&ring.as_str())));
        let alert = Alert {
            name: program.child(ALERTS, &id),
            title: labels.get("alertname").cloned().unwrap_or_default(),
            start_time: Some(starts_at),
            ring: ring.cloned().unwrap_or_default(),
            version: labels
                .get("version")
                .filter(|it| lineage.version(it).is_some())
                .cloned()
                .unwrap_or_default(),
            labels: labels.into_iter().collect(),
            annotations: annotations.into_iter().collect(),
            create_time: Some(now()),
            ..Alert::default()
        };
        Ok((id, alert))
    }
}
