//! Waits for an erasure to end.

use std::time::Duration;

use anyhow::Result;
use inquest_proto::v1::{Erasure, GetErasureRequest, erasure_service_client::ErasureServiceClient};
use tonic::Code;

use crate::{Client, Progress};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Polls until the erasure has ended. An erasure survives a restart of the server, so connection errors are retried.
pub async fn wait(client: &Client, mut erasure: Erasure, progress: &dyn Progress) -> Result<Erasure> {
    let (mut api, mut reported) = (client.service(ErasureServiceClient::new), String::new());
    while erasure.end_time.is_none() {
        if erasure.waiting_for != reported && !erasure.waiting_for.is_empty() {
            progress.note(&format!(
                "Waiting: {}. The erasure continues if you stop this command.",
                erasure.waiting_for
            ));
            reported.clone_from(&erasure.waiting_for);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        match api.get_erasure(GetErasureRequest { name: erasure.name.clone() }).await {
            Ok(now) => erasure = now.into_inner(),
            // A connection that breaks during a call can produce any of these codes.
            Err(status) if [Code::Unavailable, Code::Unknown, Code::Cancelled].contains(&status.code()) => {
                erasure.waiting_for = "the server cannot be reached".into();
            }
            Err(status) => return Err(status.into()),
        }
    }
    Ok(erasure)
}
