//! The gRPC services that every process serves, because they need only the platform.

mod blobs;
mod events;

use inquest_proto::v1::{blob_service_server::BlobServiceServer, event_service_server::EventServiceServer};
use tonic::service::Routes;

use crate::Platform;

pub(crate) fn routes(platform: &Platform) -> Routes {
    Routes::new(BlobServiceServer::new(blobs::BlobApi(platform.blobs().clone())))
        .add_service(EventServiceServer::new(events::EventApi(platform.clone())))
}
