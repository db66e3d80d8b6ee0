//! Receives the alerts of a program that this replica owns, and determines their ring and build from their tags.

use inquest_platform::Caller;
use inquest_proto::internal::v1::alert_intake_service_server::AlertIntakeService;
use inquest_proto::internal::v1::{ReceiveAlertsRequest, ReceiveAlertsResponse};
use inquest_proto::names::{ProgramName, Programs, id_of};
use inquest_proto::time::now;
use inquest_proto::v1::Alert;
use tonic::{Request, Response, Status};

use super::tags::RING_TAGS;
use super::{delete_expired, receive};
use crate::lineage::Lineage;
use crate::{Service, catalog};

#[tonic::async_trait]
impl AlertIntakeService for Service {
    async fn receive_alerts(
        &self,
        request: Request<ReceiveAlertsRequest>,
    ) -> Result<Response<ReceiveAlertsResponse>, Status> {
        let (caller, ReceiveAlertsRequest { parent, alerts, ring_label }) = Caller::of(request)?;
        caller.require_service()?;
        let program = ProgramName::parse(&parent)?;
        let builds = catalog::builds(&self.store, &Programs::One(program.clone()))?;
        let (lineage, mut txn, mut news) =
            (Lineage { builds: &builds, ring: "" }, self.store.begin().await, Vec::new());
        for alert in alerts {
            let alert = with_ring_and_version(alert, lineage, ring_label.as_deref());
            news.push(receive(&mut txn, &program, &id_of(&alert.name), &alert)?);
        }
        delete_expired(&mut txn, &program)?;
        txn.commit().await?;
        Ok(Response::new(ReceiveAlertsResponse { news }))
    }
}

fn with_ring_and_version(alert: Alert, lineage: Lineage, ring_label: Option<&str>) -> Alert {
    let labels = &alert.labels;
    // A tag that can only mean a ring is used even if that ring is unknown, so that the user sees an error.
    let (certain, rings) = (labels.get(ring_label.unwrap_or("ring")), lineage.rings());
    let mut likely = RING_TAGS.iter().filter(|_| ring_label.is_none()).filter_map(|name| labels.get(*name));
    let ring = certain.or_else(|| likely.find(|ring| rings.contains(&ring.as_str())));
    Alert {
        title: labels.get("alertname").cloned().unwrap_or_default(),
        ring: ring.cloned().unwrap_or_default(),
        version: labels
            .get("version")
            .filter(|it| lineage.version(it).is_some())
            .cloned()
            .unwrap_or_default(),
        create_time: Some(now()),
        ..alert
    }
}
