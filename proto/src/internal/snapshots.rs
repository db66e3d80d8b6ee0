//! Recreates a build's source snapshot after it has expired.

use tonic::{Status, body::Body, client::GrpcService, codegen::StdError};

use super::v1::{RestoreSnapshotRequest, snapshot_service_client::SnapshotServiceClient};
use crate::v1::{Blob, Build};

/// Asks the commitsearch service to recreate the snapshot of a build, and returns the snapshot.
pub async fn restore_snapshot<T>(connection: T, build: &Build) -> Result<Blob, Status>
where
    T: GrpcService<Body>,
    T::Error: Into<StdError>,
    T::ResponseBody: tonic::codegen::Body<Data = tonic::codegen::Bytes> + Send + 'static,
    <T::ResponseBody as tonic::codegen::Body>::Error: Into<StdError> + Send,
{
    let request = RestoreSnapshotRequest { name: build.name.clone() };
    match SnapshotServiceClient::new(connection).restore_snapshot(request).await {
        Ok(answer) => Ok(answer.into_inner().snapshot.unwrap_or_default()),
        Err(status) => {
            let message =
                format!("the source snapshot has expired, and cannot be recreated: {}", status.message());
            Err(Status::new(status.code(), message))
        }
    }
}
